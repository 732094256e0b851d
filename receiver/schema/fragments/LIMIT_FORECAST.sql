-- The rows of `meter_status` and `limit_status`. This continues a WITH that has defined
--   known_windows (workspace, kind, start_ms, end_ms, hit_ms): windows known without a reading
--   learned: an array of (workspace, median, samples, time of the last hit)
--
-- It is not a view with parameters, and has many thin layers, for one reason: ClickHouse plans
-- such a view again at each level, and copies an alias's whole expression to each use within one
-- SELECT. Either would take longer than reading the data. Times are in Unix milliseconds.
toInt64(now()) * 1000 AS now_ms,
604800000 AS week,
-- The moments of the last four weeks at which the tracked value is needed. A mark is (time, role,
-- end of its window, percentage, last time seen). Each window has a `rise` at 0% at its start,
-- and wherever it first entered a new band: ten points of the five-hour meter, or two of the weekly
-- one. The latest window also has its `start`, its current `reading`, where it stood an hour ago
-- (`recent`), and `now`. Where no week is open, one is taken to follow on from the last.
(
  -- A call at the very moment of a reading came before it, and one at a window's start after.
  SELECT groupArray((workspace, `window`, mark.1 + (mark.2 NOT IN ('start', 'recent')), mark))
  FROM (
    SELECT
      *,
      greatest(open_start, now_ms - 3600000) AS recent_ms,
      -- As in meter_history_between.
      arraySort(s -> (-s.2, s.1), arraySlice(seen, -greatest(4, toInt64(arrayCount(s -> s.1 >= seen[-1].1 - 600000, seen)))))[1] AS reading
    FROM (
      SELECT
        workspace, `window`, rises,
        if(`window` = 'seven_day' AND latest.2 <= now_ms, (intDiv(now_ms - latest.2, week) + 1) * week, 0) AS later,
        latest.1 + later AS open_start,
        latest.2 + later AS open_end,
        arraySort(open_sightings) AS seen
      FROM (
        SELECT
          workspace,
          `window`,
          groupArrayArray(arrayMap(s -> (s.1, 'rise', end_ms, s.2, toInt64(0)), arrayFilter(
            -- At 100% the meter stops while usage may go on.
            (s, rise) -> (rise > 0 OR s.3 = 0) AND s.2 < 100 AND s.1 >= now_ms - 4 * week,
            points,
            -- The running maximum is each figure plus how far it is below the highest before it.
            arrayDifference(bands + arrayCumSumNonNegative(arrayDifference(bands) * -1))))) AS rises,
          argMax((start_ms, end_ms), (end_ms > now_ms, notEmpty(points), end_ms)) AS latest,
          groupArrayArrayIf(sightings, end_ms > now_ms) AS open_sightings
        FROM (
          SELECT
            workspace, `window`, start_ms, end_ms, sightings,
            arrayPushFront(sightings, (start_ms, toInt64(0), toInt64(0))) AS points,
            arrayMap(s -> intDiv(s.2, if(`window` = 'five_hour', 10, 2)), points) AS bands
          FROM meter_sightings(since = now('UTC') - INTERVAL 28 DAY, until = now('UTC') + 300)
          UNION ALL
          SELECT workspace, kind, start_ms, end_ms, if(hit_ms > 0, [(hit_ms, toInt64(100), hit_ms)], []), [], []
          FROM known_windows
        )
        GROUP BY workspace, `window`
      )
    )
  )
  ARRAY JOIN arrayConcat(rises, CAST([
    (open_start, 'start', open_end, 0, 0),
    (reading.1, 'reading', open_end, reading.2, arrayMax(s -> if(s.2 = reading.2, s.3, 0), seen)),
    (recent_ms, 'recent', open_end, if(recent_ms = open_start, 0, greatest(seen[1].2, arrayMax(s -> if(s.1 < recent_ms, s.2, 0), seen))), 0),
    -- A machine's clock may be a little ahead.
    (now_ms + 300000, 'now', open_end, 0, 0)], 'Array(Tuple(Int64, String, Int64, Int64, Int64))')) AS mark
) AS marks,
arraySort(arrayDistinct(arrayPushFront(marks.3, 0))) AS cuts,
arrayMin(arrayPushBack(arrayFilter(m -> m.1 > 0 AND (m.2 = 'rise' OR m.3 > now_ms), marks.4).1, now_ms)) AS first_ms,
running AS (
  SELECT
    workspace, `window`, mark.1 AS ms, mark.2 AS role, mark.3 AS end, mark.4 AS percent, mark.5 AS seen_ms,
    sum(usd) OVER so_far AS usd_so_far,
    sum(doubt) OVER so_far AS doubt_so_far
  FROM (
    SELECT
      toString(workspace) AS workspace, '' AS `window`, roundDown(toUnixTimestamp64Milli(time), cuts) AS at,
      defaultValueOfTypeName('Tuple(Int64, String, Int64, Int64, Int64)') AS mark,
      ifNull(sum(value_usd), 0) AS usd,
      -- Above zero where over 2% of the tokens have no price.
      sum(toInt64(total_tokens) * if(value_usd IS NULL, 49, -1)) AS doubt
    FROM subscription_usage
    -- Only differences between marks are used, so what came before the first is not read.
    WHERE time >= fromUnixTimestamp64Milli(first_ms, 'UTC')
    GROUP BY workspace, at
    UNION ALL
    SELECT m.1, m.2, m.3 - 1, m.4, 0, 0 FROM (SELECT arrayJoin(marks) AS m)
  )
  WINDOW so_far AS (PARTITION BY workspace ORDER BY at)
),
gathered AS (
  WITH end > now_ms AND ms > 0 AS is_open
  SELECT
    workspace,
    `window`,
    anyIfOrNull(ms, role = 'start' AND is_open) AS start_ms,
    anyIfOrNull(end, role = 'start' AND is_open) AS end_ms,
    anyIfOrNull(toFloat64(percent), role = 'reading' AND is_open) AS official_percent,
    anyIfOrNull(seen_ms, role = 'reading' AND is_open) AS official_ms,
    official_percent - anyIf(percent, role = 'recent') AS last_hour_points,
    anyIfOrNull(usd_so_far, role = 'now' AND is_open) AS now_usd,
    now_usd - anyIf(usd_so_far, role = 'start') AS tracked_usd,
    now_usd - anyIf(usd_so_far, role = 'recent') AS last_hour_usd,
    now_usd - maxIf(usd_so_far, role IN ('start', 'reading')) AS unread_usd,
    arraySort(groupArrayIf((end, percent, usd_so_far, doubt_so_far, ms), role = 'rise')) AS rises
  FROM running
  WHERE `window` != ''
  GROUP BY workspace, `window`
),
-- A step is (points risen, value tracked, time), from one rise to the next in its window.
stepped AS (
  SELECT * EXCEPT (rises, now_usd), arrayFilter(
    (step, windows, doubt) -> windows = 0 AND doubt <= 0 AND step.1 > 0,
    arrayZip(arrayDifference(rises.2), arrayDifference(rises.3), rises.5), arrayDifference(rises.1), arrayDifference(rises.4)) AS steps
  FROM gathered
),
-- A sample is a step's value, scaled to 100%. Only the newest count, so that a change of plan shows
-- within days.
sampled AS (
  WITH arraySlice(arrayFilter(step -> step.2 > 1e-6 AND step.1 >= if(`window` = 'five_hour', 6, 2), steps), -60) AS newest
  SELECT
    * EXCEPT steps,
    arraySum(steps.1) AS risen_points,
    arraySum(steps.2) AS explained_usd,
    newest[-1].3 AS calibrated_ms,
    arraySort(arrayMap(step -> 100 * step.2 / step.1, newest)) AS samples
  FROM stepped
),
-- Untracked use makes a sample too low and never too high, while rounding and late readings
-- scatter it both ways. So the search starts at the 70th percentile, and twice takes the mean of
-- the samples near it. There is no limit unless enough of them are.
centred AS (
  SELECT
    * EXCEPT samples,
    length(samples) AS calibration_samples,
    arrayFold(
      (near, pass) -> arrayFilter(x -> x / arrayAvg(near) BETWEEN 0.8 AND 1.25, samples),
      [1, 2], arraySlice(samples, 1 + intDiv(7 * length(samples), 10), 1)) AS agreeing
  FROM sampled
),
calibrated AS (
  SELECT
    * EXCEPT agreeing,
    multiIf(calibration_samples < 8, 'too_few_samples', length(agreeing) < greatest(6, 0.3 * calibration_samples), 'unclear', 'calibrated') AS calibration,
    if(calibration = 'calibrated', arrayAvg(agreeing), NULL) AS calibrated_usd,
    arrayFirst(l -> l.1 = workspace AND `window` = 'five_hour', learned) AS from_hits
  FROM centred
),
sized AS (
  SELECT
    * EXCEPT (from_hits, calibrated_usd, calibrated_ms, risen_points, explained_usd),
    (now_ms - ifNull(start_ms, 0)) / 3600000 AS hours_used,
    multiIf(calibrated_usd IS NOT NULL, 'calibrated', from_hits.3 > 0, 'learned', 'none') AS limit_basis,
    ifNull(calibrated_usd, nullIf(from_hits.2, 0)) AS limit_usd,
    if(calibrated_usd IS NULL, from_hits.3, calibration_samples) AS limit_samples,
    if(calibrated_usd IS NULL, from_hits.4, calibrated_ms) AS limit_ms,
    if(calibrated_usd IS NULL, NULL, greatest(0, risen_points / 100 * calibrated_usd - explained_usd)) AS unseen_usd,
    unseen_usd / (unseen_usd + explained_usd) AS unseen_share,
    ifNull(100 * unread_usd / limit_usd, 0) AS unread_points
  FROM calibrated
),
-- The percentage is the official reading while less than a point has been tracked since. After
-- that it is the reading, if any, plus the points tracked since, and stops short of 100: only the
-- meter or a hit can say that nothing is left.
--
-- The five-hour pace is that of the last hour. The weekly pace is that of the week so far, since
-- nights and weekends belong to it.
paced AS (
  SELECT
    *,
    multiIf(start_ms IS NULL, 'none', official_percent IS NOT NULL AND (unread_points < 1 OR official_percent = 100), 'official', limit_basis) AS basis,
    multiIf(basis = 'none', NULL, basis = 'official', official_percent, least(99, ifNull(official_percent, 0) + unread_points)) AS used_percent,
    multiIf(
      basis = 'none', NULL,
      `window` = 'seven_day', used_percent / greatest(hours_used, 24),
      greatest(ifNull(last_hour_points, 0), ifNull(100 * last_hour_usd / limit_usd, 0)) / least(greatest(hours_used, 1 / 6), 1)) AS percent_per_hour
  FROM sized
)
SELECT
  workspace,
  `window`,
  fromUnixTimestamp64Milli(start_ms, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(end_ms, 'UTC') AS resets_at,
  used_percent,
  basis,
  multiIf(basis = 'official', official_time, basis = 'none', NULL, limit_time) AS basis_time,
  official_percent,
  fromUnixTimestamp64Milli(official_ms, 'UTC') AS official_time,
  tracked_usd,
  last_hour_usd,
  unread_usd,
  limit_usd,
  limit_basis,
  limit_samples,
  fromUnixTimestamp64Milli(nullIf(limit_ms, 0), 'UTC') AS limit_time,
  limit_usd * (100 - used_percent) / 100 AS left_usd,
  percent_per_hour,
  used_percent + percent_per_hour * (end_ms - now_ms) / 3600000 AS projected_percent,
  fromUnixTimestamp64Milli(if(used_percent < 100 AND projected_percent > 100,
    now_ms + 1000 * toInt64(3600 * (100 - used_percent) / greatest(percent_per_hour, 1e-6)), NULL), 'UTC') AS runs_out_at,
  calibration,
  calibration_samples,
  unseen_share,
  unseen_usd
FROM paced;
