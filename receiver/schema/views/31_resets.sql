-- Every sighting of a five-hour window's end, in a hit or in a reading of the meter. One that
-- cannot belong to the window in which it was seen is left out. Readings are many, so the blocks
-- take the two kinds apart, and only the readings near their range.
CREATE OR REPLACE VIEW hit_resets AS
SELECT workspace, assumeNotNull(resets_at) AS reset_time
FROM limit_hits
WHERE kind = 'five_hour' AND dateDiff('second', time, resets_at) BETWEEN -120 AND 18120;

CREATE OR REPLACE VIEW meter_resets AS
SELECT DISTINCT workspace, assumeNotNull(resets_at) AS reset_time
FROM meter_readings_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})
WHERE `window` = 'five_hour' AND dateDiff('second', time, resets_at) BETWEEN -120 AND 18120;

CREATE OR REPLACE VIEW observed_resets AS
SELECT * FROM hit_resets
UNION DISTINCT
SELECT * FROM meter_resets(since = '1970-01-01', until = '2100-01-01');
