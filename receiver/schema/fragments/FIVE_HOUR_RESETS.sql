-- Each five-hour hit, and each reading of that meter in [from_ms, to_ms), which a WITH has defined,
-- with the reset that it named. One that cannot belong to the window in which it was seen is left
-- out, and such a hit has 0.
SELECT workspace, hit_ms, anchor_ms FROM merged_hits WHERE kind = 'five_hour'
UNION ALL
WITH {{READING_TERMS}}
SELECT workspace, 0, reading_reset_ms
FROM limit_facts AS l
PREWHERE kind = 'meter_reading' AND {{READING_IS_IN_RANGE}}
WHERE reading_window = 'five_hour' AND intDiv(reading_reset_ms, 1000) - intDiv(ms, 1000) BETWEEN -120 AND 18120;
