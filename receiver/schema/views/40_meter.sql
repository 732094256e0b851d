-- The official meter over time, less stale readings. The meter only rises within a window, unless
-- it is cleared early. So a figure counts as the highest of the last four sightings and of those
-- in the last ten minutes: a few stale ones cannot pull it down, and a real fall soon does.
CREATE OR REPLACE VIEW meter_history_between AS
WITH {{RANGE_IN_MS}}
SELECT
  fromUnixTimestamp64Milli(sighting.1, 'UTC') AS time,
  workspace,
  `window`,
  fromUnixTimestamp64Milli(end_ms - if(`window` = 'five_hour', 18000000, 604800000), 'UTC') AS window_start,
  fromUnixTimestamp64Milli(end_ms, 'UTC') AS resets_at,
  greatest(
    max(sighting.2) OVER (PARTITION BY workspace, `window`, end_ms ORDER BY sighting.1 ROWS 3 PRECEDING),
    max(sighting.2) OVER (PARTITION BY workspace, `window`, end_ms ORDER BY sighting.1 RANGE 600000 PRECEDING)) AS used_percent
FROM ({{METER_SIGHTINGS}})
ARRAY JOIN sightings AS sighting;

-- Each window that the meter was seen in, with what was tracked in it from its start to `until`.
-- `projects`, `models` and `sessions` are the five worth most, each with its share of the value.
CREATE OR REPLACE VIEW meter_windows_between AS
WITH
  (
    WITH {{RANGE_IN_MS}}
    SELECT groupArray((workspace, `window`, end_ms - if(`window` = 'five_hour', 18000000, 604800000), end_ms, arrayMax(sightings.2)))
    FROM ({{METER_SIGHTINGS}})
  ) AS seen,
  arraySort(arrayDistinct(arrayConcat([toInt64(0)], seen.3, seen.4))) AS cuts,
  slices AS (
    SELECT c.workspace AS workspace, at, if(own_project != '', own_project, s.project) AS project, model, c.session_id AS session_id, calls, usd
    FROM (
      SELECT
        toString(workspace) AS workspace, roundDown(toUnixTimestamp64Milli(time), cuts) AS at,
        own_project, toString(canonical_model) AS model, session_id, sum(requests) AS calls, ifNull(sum(value_usd), 0) AS usd
      FROM plan_calls
      WHERE time >= fromUnixTimestamp64Milli(if(empty(seen), 4102444800000, cuts[2]), 'UTC') AND time < {until:DateTime64(3, 'UTC')}
      GROUP BY workspace, at, own_project, canonical_model, session_id
    ) AS c
    LEFT ANY JOIN merged_sessions AS s ON c.workspace = s.workspace AND c.session_id = s.session_id
    UNION ALL
    -- So that a window has its row even if nothing was tracked in it.
    SELECT w.1, w.3, '', '', '', 0, 0 FROM (SELECT arrayJoin(seen) AS w)
  ),
  totals AS (
    SELECT
      w, sum(calls) AS requests, sum(usd) AS value_usd,
      [sumMap([project], [usd]), sumMap([model], [usd]), sumMap([session_id], [usd])] AS sums
    FROM (SELECT workspace, at, groupArray((project, model, session_id, calls, usd)) AS parts FROM slices GROUP BY workspace, at)
    ARRAY JOIN arrayFilter(w -> w.1 = workspace AND at >= w.3 AND at < w.4, seen) AS w
    ARRAY JOIN parts.1 AS project, parts.2 AS model, parts.3 AS session_id, parts.4 AS calls, parts.5 AS usd
    GROUP BY w
  ),
  CAST(arrayMap(s -> arraySlice(arraySort(x -> (-x.2, x.1), arrayZip(s.1, s.2 / value_usd)), 1, 5), sums),
    'Array(Array(Tuple(name String, share Float64)))') AS leaders
SELECT
  w.1 AS workspace,
  w.2 AS `window`,
  fromUnixTimestamp64Milli(w.3, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(w.4, 'UTC') AS resets_at,
  w.5 AS peak_percent,
  requests,
  value_usd,
  leaders[1] AS projects,
  leaders[2] AS models,
  leaders[3] AS sessions
FROM totals;
