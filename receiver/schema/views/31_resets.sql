-- Internal. Every sighting of a five-hour window's end, in a hit or in a reading of the meter, in Unix
-- milliseconds. One that cannot belong to the window in which it was seen is left out, and such a
-- hit has 0. Readings are many, and a filter on `key`, which starts with their time, skips them unread.
CREATE OR REPLACE VIEW hit_resets AS
SELECT
  workspace,
  toUnixTimestamp64Milli(time) AS hit_ms,
  if(dateDiff('second', time, resets_at) BETWEEN -120 AND 18120, toUnixTimestamp64Milli(assumeNotNull(resets_at)), 0) AS reset_ms
FROM merged_hits
WHERE kind = 'five_hour';

-- Grouped, since FINAL takes several times as long to merge whole maps.
CREATE OR REPLACE VIEW meter_resets AS
SELECT workspace, key, toInt64(max(numbers['meter.resets_at_ms'])) AS reset_ms
FROM event_facts
WHERE kind = 'meter_reading' AND labels['meter.window'] = 'five_hour'
GROUP BY workspace, key
HAVING intDiv(reset_ms, 1000) - toInt64(min(ts)) BETWEEN -120 AND 18120;

CREATE OR REPLACE VIEW observed_resets AS
SELECT DISTINCT workspace, fromUnixTimestamp64Milli(reset_ms, 'UTC') AS reset_time
FROM (SELECT workspace, reset_ms FROM hit_resets UNION ALL SELECT workspace, reset_ms FROM meter_resets)
WHERE reset_ms > 0;
