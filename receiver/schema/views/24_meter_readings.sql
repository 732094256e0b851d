-- Internal. Readings are many, so they are grouped: FINAL takes several times as long to merge whole
-- maps. `key` is `Unix milliseconds/window/session`, and a filter on it skips readings unread.
CREATE OR REPLACE VIEW merged_readings AS
SELECT
  key,
  CAST(min(ts) AS DateTime64(3, 'UTC')) AS time,
  workspace,
  min(host).3 AS machine,
  substring(key, position(key, '/', 15) + 1) AS session_id,
  max(labels['meter.window']) AS `window`,
  max(numbers['meter.used_percentage']) AS used_percentage,
  toInt64(max(numbers['meter.resets_at_ms'])) AS reset_ms
FROM event_facts
WHERE kind = 'meter_reading'
GROUP BY workspace, key;

-- The account's official meter, as each session's status line saw it: one row per change, and one
-- every few minutes while the session works and the figure stands still.
CREATE OR REPLACE VIEW meter_readings_between AS
WITH {{RANGE_IN_MS}}
SELECT * EXCEPT (key, reset_ms), fromUnixTimestamp64Milli(nullIf(reset_ms, 0), 'UTC') AS resets_at
FROM merged_readings
WHERE {{READING_IS_IN_RANGE}};

CREATE OR REPLACE VIEW meter_readings AS
SELECT * FROM meter_readings_between(since = '1970-01-01', until = '2100-01-01');
