-- The account's official meter, as each session's status line saw it: one row per change, and one
-- every few minutes while the session works and the figure stands still.
CREATE OR REPLACE VIEW meter_readings_between AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  host.3 AS machine,
  origin.3 AS session_id,
  labels['meter.window'] AS `window`,
  numbers['meter.used_percentage'] AS used_percentage,
  fromUnixTimestamp64Milli(toInt64(nullIf(numbers['meter.resets_at_ms'], 0)), 'UTC') AS resets_at
FROM event_facts FINAL
WHERE kind = 'meter_reading' AND time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')}
  -- A reading's key starts with its time, so this skips the older ones unread.
  AND key >= toString(greatest(toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}), 1000000000000));

CREATE OR REPLACE VIEW meter_readings AS
SELECT * FROM meter_readings_between(since = '1970-01-01', until = '2100-01-01');
