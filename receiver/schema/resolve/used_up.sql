-- The hits and the readings of 100% whose windows end from `since` on, or else the lower readings.
-- An idle session repeats an old figure, so each counts from the first time that its session saw it.
WITH
  toUnixTimestamp64Milli(time) AS ms,
  if(l.kind = 'limit_hit', 100, toUInt8(used_percentage + 1e-9)) AS percent
SELECT workspace, account, limit_name AS kind, reset_ms AS resets_at, min(ms) AS first, max(ms) AS last
FROM merged_limits AS l
WHERE workspace IN {workspaces:Array(String)} AND time >= {earliest:DateTime('UTC')}
  AND if({is_full:Bool}, percent >= 100 AND reset_ms >= {since:Int64}, percent < 100)
GROUP BY workspace, account, limit_name, reset_ms, session_id, percent, if(l.kind = 'limit_hit', ms, 0)
