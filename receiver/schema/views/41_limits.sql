-- How each limit stands by the official meter alone. It is quick, since it folds no blocks.
CREATE OR REPLACE VIEW meter_status ({{LIMIT_COLUMNS}}) AS
WITH
  known_windows AS (SELECT '' AS workspace, '' AS kind, toInt64(0) AS start_ms, start_ms AS end_ms, start_ms AS hit_ms WHERE false),
  CAST([], 'Array(Tuple(String, Float64, UInt64, Int64))') AS learned,
{{LIMIT_FORECAST}};

-- Internal.
CREATE OR REPLACE VIEW block_history AS
{{BLOCKS_OF_HITS}};

-- The same as meter_status, with what the blocks and the hits add: windows that no reading named,
-- limits that have been reached, and the limit learned from the last five hits.
CREATE OR REPLACE VIEW limit_status ({{LIMIT_COLUMNS}}) AS
WITH
  (
    SELECT groupArray((workspace, latest, hits))
    FROM (
      SELECT
        workspace,
        max((toUnixTimestamp64Milli(block_start), toUnixTimestamp64Milli(block_end), ifNull(toUnixTimestamp64Milli(hit_time), 0))) AS latest,
        arraySlice(arraySort(groupArrayIf(
          (toUnixTimestamp64Milli(assumeNotNull(hit_time)), assumeNotNull(value_at_hit_usd)),
          value_at_hit_usd > 0 AND hit_time >= now() - INTERVAL 90 DAY)), -5) AS hits
      FROM block_history(since = now('UTC'), until = now('UTC') + 300)
      WHERE block_start <= now() AND (block_end > now() OR limit_hit)
      GROUP BY workspace)
  ) AS folded,
  known_windows AS (
    SELECT f.1 AS workspace, 'five_hour' AS kind, f.2.1 AS start_ms, f.2.2 AS end_ms, f.2.3 AS hit_ms
    FROM (SELECT arrayJoin(folded) AS f)
    UNION ALL
    -- A past window gives the week its rhythm.
    SELECT
      workspace, 'seven_day', end_ms - 604800000,
      toInt64(assumeNotNull(argMax(numbers['limit.resets_at_ms'], ts))) AS end_ms, toUnixTimestamp64Milli(max(ts))
    FROM event_facts
    WHERE kind = 'limit_hit' AND labels['limit.kind'] = 'seven_day'
      AND numbers['limit.resets_at_ms'] - toUnixTimestamp64Milli(ts) BETWEEN 0 AND 608400000
    GROUP BY workspace
  ),
  arrayMap(f -> (f.1, ifNotFinite(arrayReduce('quantileExactInclusive(0.5)', f.3.2), 0), length(f.3), f.3[-1].1), folded) AS learned,
{{LIMIT_FORECAST}};

-- Five-hour hits that came with less than 60% of a conservative ceiling tracked: the 10th
-- percentile of the five hits before, of which there must be two. The rest was used elsewhere.
CREATE OR REPLACE VIEW early_hits_between AS
WITH arraySlice(arrayFilter((usd, other) -> usd > 0 AND other < hit.1 AND other >= hit.1 - INTERVAL 90 DAY, hits.2, hits.1), -5) AS others
SELECT
  workspace,
  hit.1 AS time,
  hit.2 AS tracked_usd,
  arrayReduce('quantileExactInclusive(0.1)', others) AS ceiling_usd,
  ceiling_usd - tracked_usd AS unseen_usd
FROM (
  SELECT workspace, arraySort(groupArray((assumeNotNull(hit_time), assumeNotNull(value_at_hit_usd)))) AS hits
  FROM ({{BLOCKS_OF_HITS}})
  WHERE value_at_hit_usd IS NOT NULL AND unpriced_calls * 50 <= requests
  GROUP BY workspace
)
ARRAY JOIN hits AS hit
WHERE time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')}
  AND length(others) >= 2 AND tracked_usd < 0.6 * ceiling_usd;
