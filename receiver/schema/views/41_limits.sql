-- How each limit stands by the official meter alone. It is quick, since it folds no blocks.
CREATE OR REPLACE VIEW meter_status ({{LIMIT_COLUMNS}}) AS
WITH
  known_windows AS (SELECT '' AS workspace, '' AS kind, toInt64(0) AS start_ms, start_ms AS end_ms, start_ms AS hit_ms WHERE false),
  CAST([], 'Array(Tuple(String, Float64, UInt64, Int64))') AS learned,
{{LIMIT_FORECAST}};

-- The same, with what the blocks and the hits add: windows that no reading named, limits that
-- have been reached, and the limit learned from the last 90 days' hits.
CREATE OR REPLACE VIEW limit_status ({{LIMIT_COLUMNS}}) AS
WITH
  known_windows AS (
    SELECT
      workspace, 'five_hour' AS kind, toUnixTimestamp64Milli(block_start) AS start_ms,
      toUnixTimestamp64Milli(block_end) AS end_ms, ifNull(toUnixTimestamp64Milli(hit_time), 0) AS hit_ms
    FROM live_blocks
    UNION ALL
    -- A past window gives the week its rhythm, and a learned limit its row.
    SELECT
      workspace, kind, end_ms - if(kind = 'five_hour', 18000000, 604800000),
      if(kind = 'five_hour', 0, toUnixTimestamp64Milli(assumeNotNull(argMax(resets_at, time)))) AS end_ms,
      toUnixTimestamp64Milli(max(time))
    FROM limit_hits
    WHERE kind = 'five_hour' OR (kind = 'seven_day' AND dateDiff('hour', time, resets_at) BETWEEN 0 AND 169)
    GROUP BY workspace, kind
  ),
  (
    SELECT groupArray((workspace, median_usd, samples, toUnixTimestamp64Milli(last_hit)))
    FROM learned_limits_between(since = now('UTC') - INTERVAL 90 DAY, until = now('UTC') + 1)
  ) AS learned,
{{LIMIT_FORECAST}};

-- Five-hour hits that came with less than 60% of a conservative ceiling tracked: the 10th
-- percentile of the range's other hits, of which there must be two. The rest was used elsewhere.
CREATE OR REPLACE VIEW early_hits_between AS
WITH arrayFilter((usd, other) -> usd > 0 AND other != hit.1, hits.2, hits.1) AS others
SELECT
  workspace,
  hit.1 AS time,
  hit.2 AS tracked_usd,
  arrayReduce('quantileExactInclusive(0.1)', others) AS ceiling_usd,
  ceiling_usd - tracked_usd AS unseen_usd
FROM (
  SELECT workspace, groupArray((assumeNotNull(hit_time), assumeNotNull(value_at_hit_usd))) AS hits
  FROM blocks_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})
  WHERE value_at_hit_usd IS NOT NULL AND unpriced_calls * 50 <= requests
  GROUP BY workspace
)
ARRAY JOIN hits AS hit
WHERE length(others) >= 2 AND tracked_usd < 0.6 * ceiling_usd;
