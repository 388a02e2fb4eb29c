-- Nexmark's queries, numbered as in the suite that Flink is measured by. Averages are whole numbers.

-- q0: every bid
SELECT auction, bidder, price, ts, extra FROM bid;

-- q1: prices in another currency
SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bid;

-- q2: the bids of some auctions
SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0;

-- q3: who sells in one category, in three states
SELECT p.name AS name, p.city AS city, p.state AS state, a.id AS id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND (p.state = 'OR' OR p.state = 'ID' OR p.state = 'CA');

-- q4: each category's average closing price
SELECT category, SUM(closing) / COUNT(*) AS average
FROM (
  SELECT MAX(b.price) AS closing, a.category AS category FROM auction a, bid b
  WHERE a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
  GROUP BY a.id, a.category) q
GROUP BY category;

-- q5: the auctions with the most bids in each hopping window
WITH counts AS (
  SELECT auction, COUNT(*) AS num, window_start AS since, window_end AS till
  FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY auction, window_start, window_end)
SELECT c.auction AS auction, c.num AS num
FROM counts c JOIN (SELECT MAX(num) AS most, since, till FROM counts GROUP BY since, till) m
  ON c.since = m.since AND c.till = m.till AND c.num >= m.most;

-- q6: the average of each seller's last ten closing prices
SELECT seller, SUM(price) / COUNT(*) AS average
FROM (
  SELECT seller, price, ROW_NUMBER() OVER (PARTITION BY seller ORDER BY ts DESC) AS age
  FROM (
    SELECT a.seller AS seller, b.price AS price, b.ts AS ts,
      ROW_NUMBER() OVER (PARTITION BY a.id, a.seller ORDER BY b.price DESC, b.ts) AS place
    FROM auction a, bid b WHERE a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires) ranked
  WHERE place <= 1) closed
WHERE age <= 10 GROUP BY seller;

-- q7: the highest bids of each window
SELECT b.auction AS auction, b.price AS price, b.bidder AS bidder, b.ts AS ts, b.extra AS extra
FROM bid b JOIN (
  SELECT MAX(price) AS highest, window_end AS till
  FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY window_start, window_end) m ON b.price = m.highest
WHERE b.ts BETWEEN m.till - INTERVAL '10' SECOND AND m.till;

-- q8: people who open an auction in the window in which they join
SELECT p.id AS id, p.name AS name, p.since AS since
FROM (
  SELECT id, name, window_start AS since, window_end AS till
  FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end) p
JOIN (
  SELECT seller, window_start AS since, window_end AS till
  FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end) a
ON p.id = a.seller AND p.since = a.since AND p.till = a.till;

-- q9: each auction's winning bid
SELECT id, item, description, initial_bid, reserve, ts, expires, seller, category, extra,
  auction, bidder, price, bid_ts, bid_extra
FROM (
  SELECT a.id AS id, item, description, initial_bid, reserve, a.ts AS ts, expires, seller, category,
    a.extra AS extra, auction, bidder, price, b.ts AS bid_ts, b.extra AS bid_extra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) AS place
  FROM auction a, bid b WHERE a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires) ranked
WHERE place <= 1;

-- q10: every bid, with the day and minute to file it under
SELECT auction, bidder, price, ts, extra,
  FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd') AS dt, FORMAT_TIMESTAMP(ts, 'HH:mm') AS hm
FROM bid;

-- q11: the bids in each of a bidder's sessions
SELECT bidder, COUNT(*) AS bids, window_start AS since, window_end AS till
FROM TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q12: a bidder's bids in each window, by event time and not the clock, so that results compare
SELECT bidder, COUNT(*) AS bids, window_start AS since, window_end AS till
FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q13: bids with a label from a fixed table
SELECT s.id AS id, auction, bidder, price, ts, label
FROM bid b JOIN side_input s ON MOD(b.auction, 10000) = s.id;

-- q14: calculations on each bid
SELECT auction, bidder, 0.908 * price AS price,
  CASE WHEN EXTRACT(HOUR FROM ts) BETWEEN 8 AND 18 THEN 'day'
    WHEN EXTRACT(HOUR FROM ts) <= 6 OR EXTRACT(HOUR FROM ts) >= 20 THEN 'night'
    ELSE 'other' END AS time_of_day,
  ts, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS c_count
FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;

-- q15: each day's bids, bidders and auctions, by price band
SELECT FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd') AS dt,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  COUNT(DISTINCT bidder) AS bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
  COUNT(DISTINCT auction) AS auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid GROUP BY FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd');

-- q16: the same for each channel
SELECT channel, FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd') AS dt, MAX(FORMAT_TIMESTAMP(ts, 'HH:mm')) AS hm,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  COUNT(DISTINCT bidder) AS bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
  COUNT(DISTINCT auction) AS auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid GROUP BY channel, FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd');

-- q17: each auction's bids of a day
SELECT auction, FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd') AS dt,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS mid_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  MIN(price) AS lowest, MAX(price) AS highest, SUM(price) / COUNT(*) AS average, SUM(price) AS total
FROM bid GROUP BY auction, FORMAT_TIMESTAMP(ts, 'yyyy-MM-dd');

-- q18: a bidder's last bid in each auction
SELECT auction, bidder, price, channel, url, ts, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS age FROM bid) b
WHERE age <= 1;

-- q19: each auction's ten highest bids
SELECT *
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, ts) AS place FROM bid) b
WHERE place <= 10;

-- q20: the bids of one category, with their auctions
SELECT auction, bidder, price, channel, url, b.ts AS ts, b.extra AS extra, item, description,
  initial_bid, reserve, a.ts AS opened, expires, seller, category, a.extra AS auction_extra
FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10;

-- q21: each bid's channel, by its name or its URL
SELECT auction, bidder, price, channel,
  CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2'
    WHEN 'baidu' THEN '3' ELSE REGEXP_EXTRACT('(&|^)channel_id=([^&]*)', url, 2) END AS channel_id
FROM bid
WHERE REGEXP_EXTRACT('(&|^)channel_id=([^&]*)', url, 2) IS NOT NULL
  OR LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu');

-- q22: the directories of each bid's URL
SELECT auction, bidder, price, channel,
  SPLIT_PART(url, '/', 4) AS dir1, SPLIT_PART(url, '/', 5) AS dir2, SPLIT_PART(url, '/', 6) AS dir3
FROM bid;
