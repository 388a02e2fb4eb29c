-- Sales per product, from a file of orders:
--   freshet run docs/examples/orders.sql

CREATE STREAM orders (
  id BIGINT KEY,
  product STRING,
  quantity INT,
  price DECIMAL(8, 2),
  status STRING,
  placed TIMESTAMP
) WITH (FILE='orders.jsonl', VALUE_FORMAT='JSON', TIMESTAMP='placed');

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

SELECT * FROM sales ORDER BY revenue DESC;
