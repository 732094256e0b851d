-- The account's official meter, as each session's status line saw it: one row per change, and one
-- every few minutes while the session works and the figure stands still.
CREATE OR REPLACE VIEW meter_readings AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  host.3 AS machine,
  origin.3 AS session_id,
  labels['meter.window'] AS `window`,
  numbers['meter.used_percentage'] AS used_percentage,
  fromUnixTimestamp64Milli(toInt64(nullIf(numbers['meter.resets_at_ms'], 0)), 'UTC') AS resets_at
FROM event_facts FINAL
WHERE kind = 'meter_reading';
