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
-- end of its window, percentage, last time seen). Each window has its `rise`s, from 0% at its
-- start. The latest also has its `start`, its current `reading`, where it stood an hour ago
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
            arrayDifference(points.2 + arrayCumSumNonNegative(arrayDifference(points.2) * -1))))) AS rises,
          argMax((start_ms, end_ms), (end_ms > now_ms, notEmpty(points), end_ms)) AS latest,
          groupArrayArrayIf(sightings, end_ms > now_ms) AS open_sightings
        FROM (
          SELECT workspace, `window`, start_ms, end_ms, sightings, arrayPushFront(sightings, (start_ms, toInt64(0), toInt64(0))) AS points
          FROM meter_sightings(since = now('UTC') - INTERVAL 28 DAY, until = now('UTC') + 300)
          UNION ALL
          SELECT workspace, kind, start_ms, end_ms, if(hit_ms > 0, [(hit_ms, toInt64(100), hit_ms)], []), []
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
    WHERE time >= now() - INTERVAL 28 DAY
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
    arraySort(groupArrayIf((end, percent, usd_so_far, doubt_so_far, ms, intDiv(percent, if(`window` = 'five_hour', 5, 2))), role = 'rise')) AS rises
  FROM running
  WHERE `window` != ''
  GROUP BY workspace, `window`
),
-- Every five points of the five-hour meter, or two of the weekly one, give a sample: the value
-- tracked meanwhile, scaled to 100%. An edge is the first rise into such a band of points.
banded AS (
  SELECT * EXCEPT rises, arrayFilter((rise, before) -> rise.1 != before.1 OR rise.6 != before.6, rises, arrayShiftRight(rises, 1)) AS edges
  FROM gathered
),
-- A step is (points risen, value tracked, time), from one edge to the next in its window.
stepped AS (
  SELECT * EXCEPT edges, arrayFilter(
    (step, edge, before) -> edge.1 = before.1 AND edge.4 <= before.4,
    arrayZip(arrayDifference(edges.2), arrayDifference(edges.3), edges.5), edges, arrayShiftRight(edges, 1)) AS steps
  FROM banded
),
-- Only the newest samples count, so that a change of plan shows within days.
sampled AS (
  SELECT
    * EXCEPT steps,
    arraySum(steps.1) AS risen_points,
    arraySum(steps.2) AS explained_usd,
    arraySlice(arrayReverse(arrayFilter(step -> step.2 > 1e-6 AND step.1 >= if(`window` = 'five_hour', 3, 2), steps)), 1, 120) AS newest,
    newest[1].3 AS calibrated_ms,
    arrayMap(step -> 100 * step.2 / step.1, newest) AS samples
  FROM stepped
),
-- Untracked use makes a sample too low and never too high, while rounding and late readings
-- scatter it both ways. So the limit is the centre of the highest dense cluster of samples, and
-- there is none unless enough of them agree.
counted AS (
  SELECT * EXCEPT newest, arrayMap(x -> arrayCount(y -> y BETWEEN x / 1.06 AND x * 1.06, samples), samples) AS neighbours
  FROM sampled
),
crested AS (
  SELECT * EXCEPT neighbours, arrayMax(arrayFilter((x, near) -> near >= 0.6 * arrayMax(neighbours), samples, neighbours)) AS crest
  FROM counted
),
centred AS (
  SELECT *, arrayReduce('medianExact', arrayFilter(x -> x BETWEEN crest / 1.12 AND crest * 1.12, samples)) AS centre
  FROM crested
),
agreed AS (
  SELECT * EXCEPT samples, length(samples) AS calibration_samples, arrayFilter(x -> x BETWEEN centre / 1.12 AND centre * 1.12, samples) AS agreeing
  FROM centred
),
calibrated AS (
  SELECT
    * EXCEPT (agreeing, crest, centre, now_usd),
    multiIf(calibration_samples < 8, 'too_few_samples', length(agreeing) < greatest(6, 0.3 * calibration_samples), 'unclear', 'calibrated') AS calibration,
    if(calibration = 'calibrated', arrayReduce('medianExact', agreeing), NULL) AS calibrated_usd,
    arrayFirst(l -> l.1 = workspace AND `window` = 'five_hour', learned) AS from_hits
  FROM agreed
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
  toDateTime64(if(used_percent < 100 AND projected_percent > 100,
    now_ms / 1000 + round(3600 * (100 - used_percent) / percent_per_hour), NULL), 3, 'UTC') AS runs_out_at,
  calibration,
  calibration_samples,
  unseen_share,
  unseen_usd
FROM paced;
