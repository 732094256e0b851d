-- The account's official meter, as each session's status line saw it: one row per change, and one
-- every few minutes while the session works and the figure stands still.
-- Grouped, since FINAL takes several times as long to merge whole maps.
CREATE OR REPLACE VIEW meter_readings_between AS
SELECT
  CAST(min(ts) AS DateTime64(3, 'UTC')) AS time,
  workspace,
  min(host).3 AS machine,
  min(origin).3 AS session_id,
  max(labels['meter.window']) AS `window`,
  max(numbers['meter.used_percentage']) AS used_percentage,
  fromUnixTimestamp64Milli(toInt64(nullIf(max(numbers['meter.resets_at_ms']), 0)), 'UTC') AS resets_at
FROM event_facts
WHERE kind = 'meter_reading' AND ts >= {since:DateTime64(3, 'UTC')} AND ts < {until:DateTime64(3, 'UTC')}
  -- A reading's key starts with its time, so this skips the older ones unread.
  AND key >= toString(greatest(toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}), 1000000000000))
GROUP BY workspace, key;

CREATE OR REPLACE VIEW meter_readings AS
SELECT * FROM meter_readings_between(since = '1970-01-01', until = '2100-01-01');
