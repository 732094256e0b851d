-- The hits and the readings of 100% whose windows end from `since` on, or else the lower readings.
-- An idle session repeats an old figure, so each run of one figure counts from its start.
SELECT workspace, account, kind, resets_at, run[1].2 AS percent, run[1].1 AS first, run[-1].1 AS last,
  toBool(sender = 'codex') AS is_codex
FROM (
  WITH
    toUnixTimestamp64Milli(time) AS ms,
    if(l.kind = 'limit_hit', 100, toInt64(least(100, used_percentage + 1e-9))) AS percent
  SELECT workspace, account, sender, limit_name AS kind, reset_ms AS resets_at, arraySort(groupArray((ms, percent))) AS marks
  FROM merged_limits AS l
  WHERE workspace IN {workspaces:Array(String)} AND time >= {earliest:DateTime('UTC')}
    AND (NOT {is_full:Bool} OR percent = 100 AND reset_ms >= {since:Int64})
  GROUP BY workspace, account, sender, limit_name, reset_ms, session_id, if(l.kind = 'limit_hit', ms, 0))
ARRAY JOIN arraySplit((mark, change) -> change != 0, marks, arrayDifference(marks.2)) AS run
WHERE (percent = 100) = {is_full:Bool}
