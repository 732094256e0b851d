-- Every sighting of a five-hour window's end, in a hit or in a reading of the meter.
CREATE OR REPLACE VIEW observed_resets AS
WITH toInt64(0) AS from_ms, 4102444800000 AS to_ms
SELECT DISTINCT workspace, fromUnixTimestamp64Milli(anchor_ms, 'UTC') AS reset_time
FROM ({{FIVE_HOUR_RESETS}})
WHERE anchor_ms > 0;
