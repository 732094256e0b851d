-- For each workspace that has or had anything, what the insights need besides its calls.
WITH {now:DateTime('UTC')} AS now
SELECT
  workspace,
  toBool(ifNull(w.kind = 'team', false)) AS is_team,
  w.plan_price_usd AS plan_price_usd,
  oldest_session, hits, early_hits, forecasts, quiet_machines, long_prompts
FROM (
  SELECT DISTINCT toString(workspace) AS workspace
  FROM (
    SELECT workspace FROM limit_forecasts UNION ALL SELECT workspace FROM insight_lists
    UNION ALL SELECT workspace FROM workspaces UNION ALL SELECT workspace FROM machine_facts)
) AS known
LEFT JOIN workspaces AS w USING workspace
LEFT JOIN (
  SELECT workspace, toUnixTimestamp64Milli(minOrNull(CAST(ts AS DateTime64(3, 'UTC')))) AS oldest_session FROM session_facts GROUP BY workspace
) AS s USING workspace
LEFT JOIN (
  SELECT
    workspace,
    groupArrayArray(arrayFilter((time, kind) -> time >= (toInt64(now) - 30 * 86400) * 1000 AND kind != 'overage', d.hits.time, d.hits.kind)) AS hits,
    groupArrayArray(arrayFilter(
      hit -> hit.3 IS NOT NULL AND hit.1 BETWEEN (toInt64(now) - 7 * 86400) * 1000 AND toInt64(now) * 1000 + 999,
      arrayZip(blocks.hit_time, blocks.value_at_hit_usd, blocks.ceiling_usd))) AS early_hits
  FROM limit_days AS d FINAL
  WHERE day >= intDiv(toInt64(now), 86400) - 31
  GROUP BY workspace
) AS h USING workspace
LEFT JOIN (SELECT workspace, forecasts FROM limit_forecasts FINAL) AS f USING workspace
LEFT JOIN (SELECT workspace, groupArray((machine, hours, is_overdue)) AS quiet_machines FROM quiet_machines GROUP BY workspace) AS q USING workspace
LEFT JOIN (
  SELECT workspace, groupArray((project, times)) AS long_prompts
  FROM (
    SELECT workspace, project, count() AS times FROM errors
    WHERE category = 'prompt_too_long' AND time >= now - 7 * 86400
    GROUP BY workspace, project)
  GROUP BY workspace
) AS e USING workspace
SETTINGS join_use_nulls = 0
