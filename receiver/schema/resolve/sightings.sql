-- The meter's readings, by session and whole percentage.
SELECT
  workspace,
  account,
  `window` AS kind,
  reset_ms AS resets_at,
  toInt64(least(100, used_percentage + 1e-9)) AS percent,
  toUnixTimestamp64Milli(min(time)) AS first,
  toUnixTimestamp64Milli(max(time)) AS last
FROM merged_readings
WHERE workspace IN {workspaces:Array(String)} AND reset_ms > 0
  AND (kind = 'five_hour' AND time >= {short_since:DateTime('UTC')} OR kind = 'seven_day' AND time >= {long_since:DateTime('UTC')})
-- A reading from after its reset is kept apart, or it would prolong one from before.
GROUP BY workspace, account, kind, resets_at, percent, session_id, toUnixTimestamp64Milli(time) > reset_ms
