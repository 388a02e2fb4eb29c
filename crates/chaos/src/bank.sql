CREATE STREAM named WITH (PARTITIONS=2) AS
  SELECT t.payer, t.id, t.amount, a.region FROM transfers t JOIN accounts a ON t.payer = a.id;

CREATE STREAM settled WITH (PARTITIONS=2) AS
  SELECT t.id, t.amount, r.ts - t.ts AS took
  FROM transfers t LEFT JOIN receipts r WITHIN 1 SECOND GRACE PERIOD 5 SECONDS ON t.id = r.id;

CREATE STREAM legs WITH (PARTITIONS=2) AS
  SELECT id, EXPLODE(ARRAY[payer, payee]) AS account, EXPLODE(ARRAY[-amount, amount]) AS amount
  FROM transfers;

CREATE TABLE balances WITH (PARTITIONS=2) AS
  SELECT account, SUM(amount) AS balance, COUNT(*) AS version, COUNT(DISTINCT amount) AS amounts
  FROM legs GROUP BY account;

CREATE TABLE turnover WITH (PARTITIONS=2) AS
  SELECT payer, SUM(amount) AS paid, COUNT(*) AS payments
  FROM transfers WINDOW HOPPING (SIZE 2 SECONDS, ADVANCE BY 1 SECOND, GRACE PERIOD 5 SECONDS)
  GROUP BY payer EMIT FINAL;

CREATE TABLE sprees WITH (PARTITIONS=2) AS
  SELECT payee, SUM(amount) AS received
  FROM transfers WINDOW SESSION (500 MILLISECONDS, GRACE PERIOD 5 SECONDS)
  GROUP BY payee EMIT FINAL;

CREATE MATERIALIZED VIEW regions AS
  SELECT a.region, SUM(b.balance) AS balance, MIN(b.balance) AS lowest, COUNT(*) AS accounts
  FROM balances b JOIN accounts a ON b.account = a.id GROUP BY a.region;

CREATE MATERIALIZED VIEW richest AS
  SELECT account, balance FROM balances ORDER BY balance DESC, account LIMIT 5;

-- Empty but for the last transfers, unless a timer was lost.
CREATE MATERIALIZED VIEW recent WITH (STATE_TTL='3 SECONDS') AS
  SELECT amount, COUNT(*) AS payments FROM transfers GROUP BY amount;
