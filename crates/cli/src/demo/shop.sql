CREATE TABLE users (id INT PRIMARY KEY, name STRING, region STRING)
  WITH (KAFKA_TOPIC='users', VALUE_FORMAT='JSON', PARTITIONS=1);

CREATE STREAM orders (id BIGINT, user_id INT, product STRING, quantity INT, price DECIMAL(6, 2))
  WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', PARTITIONS=1);

CREATE STREAM clicks (user_id INT, page STRING)
  WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON', PARTITIONS=1);

CREATE STREAM sales AS
  SELECT o.user_id, o.id AS id, u.name AS customer, u.region, o.product, o.quantity * o.price AS amount
  FROM orders o JOIN users u ON o.user_id = u.id;

CREATE MATERIALIZED VIEW by_region AS
  SELECT region, SUM(amount) AS revenue FROM sales GROUP BY region;

CREATE MATERIALIZED VIEW by_product AS
  SELECT product, SUM(amount) AS revenue, COUNT(*) AS orders FROM sales GROUP BY product;

CREATE MATERIALIZED VIEW totals AS
  SELECT SUM(revenue) AS revenue, SUM(orders) AS orders FROM by_product;

CREATE MATERIALIZED VIEW recent_revenue AS
  SELECT WINDOWEND, SUM(amount) AS revenue
  FROM sales
  WINDOW TUMBLING (SIZE 2 SECONDS, RETENTION 10 MINUTES, GRACE PERIOD 0 SECONDS)
  EMIT FINAL;

CREATE MATERIALIZED VIEW recent_clicks AS
  SELECT WINDOWEND, page, COUNT(*) AS clicks
  FROM clicks
  WINDOW TUMBLING (SIZE 2 SECONDS, RETENTION 10 MINUTES, GRACE PERIOD 0 SECONDS)
  GROUP BY page
  EMIT FINAL;

CREATE DASHBOARD shop AS
  PANEL 'Revenue' (SELECT revenue FROM totals),
  PANEL 'Orders' (SELECT orders FROM totals),
  PANEL 'Average order' (SELECT CAST(revenue / orders AS DECIMAL(10, 2)) AS average FROM totals),
  PANEL 'Records set aside' (SELECT COUNT(*) AS records FROM ksql_processing_log),
  PANEL 'Revenue, every 2 seconds' (SELECT * FROM recent_revenue ORDER BY WINDOWEND DESC LIMIT 90),
  PANEL 'Clicks by page' (SELECT * FROM recent_clicks ORDER BY WINDOWEND DESC LIMIT 270),
  PANEL 'Revenue by region' (SELECT * FROM by_region ORDER BY revenue DESC),
  PANEL 'Best sellers' (SELECT product, orders FROM by_product ORDER BY orders DESC LIMIT 7),
  PANEL 'Latest orders' (SELECT customer, product, amount FROM sales ORDER BY id DESC LIMIT 7);
