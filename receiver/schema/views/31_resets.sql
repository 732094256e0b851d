-- Internal. Every sighting of a five-hour window's end, in a hit or in a reading of the meter, in Unix
-- milliseconds. One that cannot belong to the window in which it was seen is left out, and such a
-- hit has 0.
CREATE OR REPLACE VIEW hit_resets AS
SELECT
  workspace,
  toUnixTimestamp64Milli(time) AS hit_ms,
  if(dateDiff('second', time, resets_at) BETWEEN -120 AND 18120, toUnixTimestamp64Milli(assumeNotNull(resets_at)), 0) AS reset_ms
FROM merged_hits
WHERE kind = 'five_hour';

CREATE OR REPLACE VIEW meter_resets AS
SELECT workspace, key, reset_ms
FROM merged_readings
WHERE `window` = 'five_hour' AND intDiv(reset_ms, 1000) - toInt64(time) BETWEEN -120 AND 18120;

CREATE OR REPLACE VIEW observed_resets AS
SELECT DISTINCT workspace, fromUnixTimestamp64Milli(reset_ms, 'UTC') AS reset_time
FROM (SELECT workspace, reset_ms FROM hit_resets UNION ALL SELECT workspace, reset_ms FROM meter_resets)
WHERE reset_ms > 0;
