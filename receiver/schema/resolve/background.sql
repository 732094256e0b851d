-- For each workspace that has or had anything, what the insights need besides its calls.
WITH {now:DateTime('UTC')} AS now
SELECT
  workspace,
  toBool(ifNull(w.kind = 'team', false)) AS is_team,
  oldest_session, quiet_machines, long_prompts
FROM (
  SELECT DISTINCT toString(workspace) AS workspace
  FROM (
    SELECT workspace FROM limit_forecasts UNION ALL SELECT workspace FROM insight_lists
    UNION ALL SELECT workspace FROM workspaces UNION ALL SELECT workspace FROM machine_facts)
) AS known
LEFT JOIN workspaces AS w USING workspace
LEFT JOIN (
  SELECT workspace, toUnixTimestamp64Milli(minOrNull(CAST(ts AS DateTime64(3, 'UTC')))) AS oldest_session
  FROM session_facts
  WHERE session_id GLOBAL NOT IN (SELECT session_id FROM session_facts WHERE sender != '' OR arrayExists(id -> startsWith(id, 'c-'), mapKeys(accounts)))
  GROUP BY workspace
) AS s USING workspace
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
