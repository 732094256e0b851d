-- The windows of the official meter that were seen in [from_ms, to_ms), which a WITH has defined,
-- with what was seen of each. Resets within two minutes of the next are one window, as they are
-- for blocks.
--
-- An idle session repeats an old figure, so a session's sighting of a whole percentage counts from
-- the first time that it reported it. A sighting is (first time, percentage, last time), in Unix
-- milliseconds, and they are in order of time.
SELECT workspace, `window`, seen[-1].1 AS end_ms, arraySort(seen.2) AS sightings
FROM (
  SELECT workspace, `window`, arraySort(groupArray((reset_ms, sighting))) AS by_reset
  FROM (
    WITH {{READING_TERMS}}, toInt64(least(100, used_percentage + 1e-9)) AS percent
    SELECT toString(workspace) AS workspace, reading_window AS `window`, reading_reset_ms AS reset_ms, (min(ms), percent, max(ms)) AS sighting
    FROM limit_facts AS l
    PREWHERE kind = 'meter_reading' AND {{READING_IS_IN_RANGE}}
    WHERE reset_ms - ms BETWEEN 0 AND if(`window` = 'five_hour', 18120000, 604920000)
    GROUP BY workspace, `window`, origin.3, reset_ms, percent
  )
  GROUP BY workspace, `window`
)
ARRAY JOIN arraySplit((s, gap) -> gap > 120000, by_reset, arrayDifference(by_reset.1)) AS seen;
