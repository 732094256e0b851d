-- The meter's readings, as each session's runs of one whole percentage. `model_window` names a limit
-- that some models have to themselves.
WITH
  toUnixTimestamp64Milli(run[1].1) AS first_ms,
  toUnixTimestamp64Milli(run[-1].1) AS last_ms
SELECT
  workspace, account, if(`window` = kind, '', `window`) AS model_window, kind, resets_at, session_id,
  run[1].2 AS percent,
  first_ms AS first,
  last_ms AS last,
  nullIf(least(last_ms, arrayMax(stretch -> if(stretch.1 <= last_ms, stretch.2, 0), worked)), 0) AS replied
FROM (
  SELECT
    toString(workspace) AS workspace, toString(account) AS account, `window`, left(`window`, 9) AS kind,
    reset_ms AS resets_at, session_id,
    arraySort(groupArray((time, toInt64(least(100, used_percentage + 1e-9))))) AS readings
  FROM merged_readings
  -- A reading from after its reset says nothing of the window.
  WHERE workspace IN {workspaces:Array(String)} AND reset_ms >= toUnixTimestamp64Milli(time)
    AND (kind = 'five_hour' AND time >= {short_since:DateTime('UTC')} OR kind = 'seven_day' AND time >= {long_since:DateTime('UTC')})
  GROUP BY workspace, account, `window`, resets_at, session_id
) AS r
LEFT ANY JOIN (
  SELECT
    toString(workspace) AS workspace, toString(account) AS account, session_id,
    groupUniqArray((toUnixTimestamp64Milli(time), toUnixTimestamp64Milli(time) + span_ms)) AS worked
  FROM resolved_usage AS u FINAL
  WHERE grain = 'quarter' AND is_live AND u.workspace IN {workspaces:Array(String)} AND time >= {long_since:DateTime('UTC')}
    AND (is_on_plan OR billing = 'beyond_plan') AND session_id != ''
  GROUP BY workspace, account, session_id
) AS w USING (workspace, account, session_id)
ARRAY JOIN arraySplit((reading, change) -> change != 0, readings, arrayDifference(readings.2)) AS run
SETTINGS join_use_nulls = 0
