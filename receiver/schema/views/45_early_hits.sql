-- Five-hour hits that came with less than 60% of a conservative ceiling tracked: the 10th
-- percentile of the five hits before, of which there must be two. The rest was used elsewhere.
--
-- Only some days are folded into blocks: those of the hits in the range and of each workspace's
-- last five in the 90 days before it, each with the day before to settle its edges.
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
  FROM (
    WITH
      (
        SELECT groupUniqArrayArray(arrayConcat(hit_days, arrayMap(day -> day - 1, hit_days)))
        FROM (
          WITH ts < {since:DateTime64(3, 'UTC')} AS is_before
          SELECT arrayConcat(arraySlice(arraySort(groupUniqArrayIf(toDate(ts, 'UTC'), is_before)), -5), groupUniqArrayIf(toDate(ts, 'UTC'), NOT is_before)) AS hit_days
          FROM limit_facts
          WHERE kind = 'limit_hit' AND limit_name = 'five_hour'
            AND ts BETWEEN {since:DateTime64(3, 'UTC')} - INTERVAL 90 DAY AND {until:DateTime64(3, 'UTC')}
          GROUP BY workspace)
      ) AS days,
      has(days, toDate(time)) AND time < {until:DateTime64(3, 'UTC')} AS is_wanted,
      toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')} + INTERVAL 1 DAY) AS to_ms,
      if(empty(days), to_ms, (toInt64(arrayReduce('min', days)) - 1) * 86400000) AS from_ms,
    {{BLOCK_FOLD}})
  WHERE value_at_hit_usd IS NOT NULL AND unpriced_calls * 50 <= requests
  GROUP BY workspace
)
ARRAY JOIN hits AS hit
WHERE time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')}
  AND length(others) >= 2 AND tracked_usd < 0.6 * ceiling_usd;
