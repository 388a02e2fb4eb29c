-- The workloads that DuckDB spells differently, mostly for want of windows in time.

-- q5: a bid is in five windows
WITH counts AS (
  SELECT auction, COUNT(*) AS num, time_bucket(INTERVAL 2 SECOND, ts) - to_seconds(2 * hop) AS since
  FROM bid, range(5) AS hops (hop) GROUP BY ALL)
SELECT auction, num FROM counts QUALIFY num = MAX(num) OVER (PARTITION BY since);

-- q7: windows are buckets
SELECT auction, price, bidder, ts, extra
FROM bid JOIN (
  SELECT MAX(price) AS highest, time_bucket(INTERVAL 10 SECOND, ts) AS since FROM bid GROUP BY ALL)
ON price = highest AND ts BETWEEN since AND since + INTERVAL 10 SECOND;

-- q8: windows are buckets
SELECT id, name, time_bucket(INTERVAL 10 SECOND, ts) AS since FROM person
WHERE (id, time_bucket(INTERVAL 10 SECOND, ts)) IN (
  SELECT seller, time_bucket(INTERVAL 10 SECOND, ts) FROM auction);

-- q11: a session is numbered by the long gaps before it
WITH gaps AS (SELECT bidder, ts, ts - LAG(ts) OVER (PARTITION BY bidder ORDER BY ts) AS gap FROM bid),
sessions AS (
  SELECT *, COUNT(*) FILTER (gap > INTERVAL 10 SECOND) OVER (PARTITION BY bidder ORDER BY ts) AS n
  FROM gaps)
SELECT bidder, COUNT(*) AS bids, MIN(ts) AS since, MAX(ts) + INTERVAL 10 SECOND AS till
FROM sessions GROUP BY bidder, n;

-- q12: windows are buckets
SELECT bidder, COUNT(*) AS bids, time_bucket(INTERVAL 10 SECOND, ts) AS since,
  since + INTERVAL 10 SECOND AS till
FROM bid GROUP BY bidder, since;

-- q21: the pattern follows the text, and no match is empty text
SELECT auction, bidder, price, channel,
  CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2'
    WHEN 'baidu' THEN '3' ELSE regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
FROM bid WHERE channel_id <> '';
