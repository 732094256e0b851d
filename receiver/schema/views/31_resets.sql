-- Every sighting of a five-hour window's end. One that cannot belong to the window in which it
-- was seen is left out.
CREATE OR REPLACE VIEW observed_resets AS
SELECT workspace, assumeNotNull(resets_at) AS reset_time
FROM limit_hits
WHERE kind = 'five_hour' AND dateDiff('second', time, resets_at) BETWEEN -120 AND 18120;
