-- Sales per product, from the topic orders to the topics PAID_ORDERS and SALES:
--   freshet run docs/examples/orders-kafka.sql --kafka localhost:9092
-- With --follow it keeps reading. Without --kafka the topics are in the embedded log.

CREATE STREAM orders (
  id BIGINT KEY,
  product STRING,
  quantity INT,
  price DECIMAL(8, 2),
  status STRING,
  placed TIMESTAMP
) WITH (KAFKA_TOPIC='orders', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='placed');

-- A stream holds events. This one has an event for each order that was paid.
CREATE STREAM paid_orders AS
  SELECT id, product, quantity, quantity * price AS amount
  FROM orders
  WHERE status = 'paid';

-- A table holds one row for each key, kept up to date as events arrive.
CREATE TABLE sales AS
  SELECT product, COUNT(*) AS orders, SUM(quantity) AS units, SUM(amount) AS revenue
  FROM paid_orders
  GROUP BY product;

-- Any producer can write to the topic. So can SQL.
INSERT INTO orders VALUES
  (1, 'kettle', 1, 34.50, 'paid', '2026-03-02T09:05:00'),
  (2, 'mug', 4, 7.25, 'paid', '2026-03-02T09:10:00'),
  (3, 'teapot', 1, 22.00, 'cancelled', '2026-03-02T09:12:00'),
  (4, 'green tea', 3, 5.80, 'paid', '2026-03-02T09:17:00'),
  (5, 'mug', 2, 7.25, 'paid', '2026-03-02T09:22:00'),
  (6, 'kettle', 1, 34.50, 'pending', '2026-03-02T09:24:00'),
  (7, 'teapot', 2, 22.00, 'paid', '2026-03-02T09:29:00'),
  (8, 'green tea', 5, 5.80, 'paid', '2026-03-02T09:34:00'),
  (9, 'kettle', 2, 34.50, 'paid', '2026-03-02T09:36:00'),
  (10, 'mug', 6, 7.25, 'cancelled', '2026-03-02T09:41:00'),
  (11, 'green tea', 1, 5.80, 'paid', '2026-03-02T09:46:00'),
  (12, 'mug', 1, 7.25, 'paid', '2026-03-02T09:48:00');

SELECT * FROM sales ORDER BY revenue DESC;
