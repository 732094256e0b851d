-- Internal. The windows of the official meter that were seen in [since, until), with what was seen
-- of each. Resets within two minutes of the next are one window, as they are for blocks.
--
-- An idle session repeats an old figure, so a session's sighting of a whole percentage counts from
-- the first time that it reported it. A sighting is (first time, percentage, last time), in Unix
-- milliseconds, and they are in order of time.
CREATE OR REPLACE VIEW meter_sightings AS
SELECT
  workspace,
  `window`,
  end_ms - if(`window` = 'five_hour', 18000000, 604800000) AS start_ms,
  seen[-1].1 AS end_ms,
  arraySort(seen.2) AS sightings
FROM (
  SELECT workspace, `window`, arraySort(groupArray((reset, (first_ms, percent, last_ms)))) AS by_reset
  FROM (
    SELECT
      toString(workspace) AS workspace,
      `window`,
      toUnixTimestamp64Milli(assumeNotNull(resets_at)) AS reset,
      toInt64(least(100, used_percentage + 1e-9)) AS percent,
      toUnixTimestamp64Milli(min(time)) AS first_ms,
      toUnixTimestamp64Milli(max(time)) AS last_ms
    FROM meter_readings_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})
    WHERE resets_at IS NOT NULL AND reset - toUnixTimestamp64Milli(time) BETWEEN 0 AND if(`window` = 'five_hour', 18120000, 604920000)
    GROUP BY workspace, `window`, session_id, reset, percent
  )
  GROUP BY workspace, `window`
)
ARRAY JOIN arraySplit((s, gap) -> gap > 120000, by_reset, arrayDifference(by_reset.1)) AS seen;

-- The official meter over time, less stale readings. The meter only rises within a window, unless
-- it is cleared early. So a figure counts as the highest of the last four sightings and of those
-- in the last ten minutes: a few stale ones cannot pull it down, and a real fall soon does.
CREATE OR REPLACE VIEW meter_history_between AS
SELECT
  fromUnixTimestamp64Milli(sighting.1, 'UTC') AS time,
  workspace,
  `window`,
  fromUnixTimestamp64Milli(start_ms, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(end_ms, 'UTC') AS resets_at,
  greatest(
    max(sighting.2) OVER (PARTITION BY workspace, `window`, end_ms ORDER BY sighting.1 ROWS 3 PRECEDING),
    max(sighting.2) OVER (PARTITION BY workspace, `window`, end_ms ORDER BY sighting.1 RANGE 600000 PRECEDING)) AS used_percent
FROM meter_sightings(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})
ARRAY JOIN sightings AS sighting;

-- What was tracked in each window that the meter was seen in. `share` is of the window's tracked
-- value in the range.
CREATE OR REPLACE VIEW meter_movers_between AS
SELECT
  u.workspace AS workspace,
  u.`window` AS `window`,
  fromUnixTimestamp64Milli(w.start_ms, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(w.end_ms, 'UTC') AS resets_at,
  w.peak_percent AS peak_percent,
  session_id,
  project,
  canonical_model AS model,
  sum(u.requests) AS requests,
  sum(u.value_usd) AS value_usd,
  value_usd / nullIf(sum(sum(u.value_usd)) OVER (PARTITION BY u.workspace, u.`window`, w.end_ms), 0) AS share
FROM (
  SELECT
    toString(workspace) AS workspace, arrayJoin(['five_hour', 'seven_day']) AS `window`,
    toUnixTimestamp64Milli(time) AS at, session_id, project, canonical_model, requests, value_usd
  FROM subscription_usage
  WHERE time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')}
) AS u
ASOF JOIN (
  SELECT workspace, `window`, start_ms, end_ms, arrayMax(sightings.2) AS peak_percent
  FROM meter_sightings(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})
) AS w ON u.workspace = w.workspace AND u.`window` = w.`window` AND u.at >= w.start_ms
WHERE u.at < w.end_ms
GROUP BY u.workspace, u.`window`, w.start_ms, w.end_ms, w.peak_percent, session_id, project, canonical_model;
