-- Internal. One row per limit: its marks, each with the value tracked from then until now.
CREATE OR REPLACE VIEW limit_tallies AS
WITH
  (SELECT marks, cuts, first_ms, hit_days, now_ms FROM limit_marks) AS wanted,
  -- Calls are summed into slices, cut at every hour and every mark.
  running AS (
    SELECT workspace, `window`, mark, sum(usd) OVER later AS usd_since, sum(doubt) OVER later AS doubt_since
    FROM (
      SELECT
        toString(workspace) AS workspace,
        'five_hour' AS `window`,
        greatest(intDiv(toUnixTimestamp64Milli(time) AS ms, 3600000) * 3600000, roundDown(ms, wanted.2)) AS at,
        (at, 'calls', toInt64(0), toInt64(0), wanted.5) AS mark,
        ifNull(sum(value_usd), 0) AS usd,
        -- Above zero where over 2% of the tokens have no price.
        sum(total_tokens * if(value_usd IS NULL, 49, -1)) AS doubt
      FROM plan_calls
      WHERE (time >= fromUnixTimestamp64Milli(assumeNotNull(wanted.3), 'UTC') OR has(wanted.4, toDate(time))) AND time < now() + 300
      GROUP BY workspace, at
      UNION ALL
      SELECT m.1, m.2, m.3, m.4, 0, 0 FROM (SELECT arrayJoin(wanted.1) AS m)
    )
    WINDOW later AS (PARTITION BY workspace ORDER BY at DESC)
  )
SELECT
  workspace,
  `window`,
  -- (the mark, value since)
  anyIf((mark, usd_since), mark.2 = 'start') AS start,
  anyIf((mark, usd_since), mark.2 = 'reading') AS reading,
  anyIf((mark, usd_since), mark.2 = 'recent') AS recent,
  maxIf(usd_since, mark.2 = 'calls' AND mark.1 >= mark.5 - 3600000) AS hour_usd,
  arraySort(groupArrayIf((mark.3, mark.4, -usd_since, -doubt_since, mark.1), mark.2 = 'rise')) AS rises,
  arraySort(s -> (s.1, -s.2), groupArrayIf((mark.1, mark.3, usd_since), mark.2 IN ('calls', 'anchor'))) AS slices,
  arrayPushBack(arraySort(groupArrayIf((mark.1, usd_since), mark.2 = 'hit')), (toInt64(now()) * 1000 + 999, 0)) AS moments
FROM running
GROUP BY workspace, `window`;
