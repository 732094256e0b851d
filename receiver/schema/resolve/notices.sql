-- The notices that a limit was reached. A transcript that is read again may give one of them a
-- more exact kind, and then only that one counts.
SELECT
  workspace,
  account,
  if(n.kind = 'seven_day_overage_included', 'seven_day_fable', n.kind) AS kind,
  nullIf(reset_ms, 0) AS resets_at,
  toUnixTimestamp64Milli(n.time) AS time,
  session_id, machine_rank, machine_received, machine, manual
FROM (
  SELECT *, indexOf(['seven_day_overage_included', 'overage', 'unknown'], kind) AS vagueness
  FROM limit_notices
  WHERE workspace IN {workspaces:Array(String)}
  WINDOW alike AS (PARTITION BY workspace, time, session_id, manual)
  QUALIFY manual OR if(kind = 'seven_day',
    NOT max(startsWith(kind, 'seven_day_')) OVER alike,
    vagueness = min(vagueness) OVER alike)
) AS n
