-- Internal: the first of three steps beneath limit_status. Times are in Unix milliseconds.
--
-- Planning these takes longer than reading their rows, so the calls are read once and few columns
-- pass between the layers. The layers keep expressions short, since ClickHouse names each by its
-- whole text.

-- One row: the moments at which the tracked value is needed, and so the calls that must be read.
-- A mark is (time, role, end of its window, percentage, last time seen).
--
-- Each window of the last four weeks has a `rise` at 0% at its start, and wherever it first entered
-- a new band: ten points of the five-hour meter, or two of the weekly one. The open window also has
-- its `start`, its current `reading`, and where it stood an hour ago (`recent`). Where no week is
-- open, one is taken to follow on from the last. Each five-hour `hit` and each block's `anchor` is
-- marked on `days`: today, the last five days in 90 that had a hit, and the day before each.
CREATE OR REPLACE VIEW limit_marks AS
WITH
  toInt64(now()) * 1000 AS now_ms,
  604800000 AS week,
  now_ms - 4 * week AS month_ago,
  -- The hits, as (workspace, window, its end or 0, time), and the oldest that named no possible
  -- reset. Only the newest weekly notice counts, so a mark made by hand can be corrected.
  (
    SELECT groupArray(hit), minIfOrNull(hit.4, hit.3 = 0 AND hit.4 > now_ms - 7776000000)
    FROM (
      WITH kind = 'five_hour' AS is_short, if(is_short, hit_ms, last_ms) AS at
      SELECT argMax((toString(workspace), kind, if(is_short, anchor_ms, reset_ms), at), at) AS hit
      FROM merged_hits
      WHERE is_short OR kind = 'seven_day' AND reset_ms - at BETWEEN 0 AND 608400000
      GROUP BY workspace, kind, if(is_short, (hit_ms, reset_ms), (0, 0)))
  ) AS found,
  -- Such a hit needs the readings around it, however old.
  least(month_ago, ifNull(found.2 - 172800000, month_ago)) AS from_ms,
  -- A machine's clock may be a little ahead.
  now_ms + 300000 AS to_ms,
  windows AS (
    SELECT *, false AS is_hit FROM ({{METER_SIGHTINGS}})
    UNION ALL
    SELECT h.1, h.2, h.3, [(h.4, 100, h.4)], true FROM (SELECT arrayJoin(found.1) AS h)
  ),
  limits AS (
    WITH
      `window` = 'five_hour' AS is_short,
      arrayPushFront(sightings, (end_ms - if(is_short, 18000000, week), 0, 0)) AS points,
      arrayMap(s -> intDiv(s.2, if(is_short, 10, 2)), points) AS bands,
      -- An open five-hour window that no reading named is a block, and is found later.
      argMaxIf(end_ms, (end_ms > now_ms, NOT is_hit, end_ms), NOT (is_hit AND is_short)) AS last_end
    SELECT
      workspace,
      `window`,
      groupArrayArrayIf(arrayMap(s -> (s.1, 'rise', end_ms, s.2, toInt64(0)), arrayFilter(
        -- At 100% the meter stops while usage may go on.
        (s, rise) -> (rise > 0 OR s.3 = 0) AND s.2 < 100 AND s.1 >= month_ago,
        points,
        -- The running maximum is each figure plus how far it is below the highest before it.
        arrayDifference(bands + arrayCumSumNonNegative(arrayDifference(bands) * -1)))), NOT is_hit) AS rises,
      if(is_short OR last_end > now_ms, last_end, now_ms + week - (now_ms - last_end) % week) AS open_end,
      arraySort(groupArrayArrayIf(sightings, end_ms > now_ms)) AS sighted,
      groupArrayIf((sightings[1], end_ms), is_hit AND is_short AND sightings[1].1 BETWEEN now_ms - 7776000000 AND to_ms) AS hits,
      arraySort(groupUniqArrayIf(end_ms, is_short AND end_ms > 0)) AS resets
    FROM windows
    GROUP BY workspace, `window`
  ),
  surroundings AS (
    WITH arraySlice(arraySort(arrayDistinct(arrayMap(ms -> intDiv(ms, 86400000), hits.1.1))), -5) || [intDiv(now_ms, 86400000)] AS hit_days
    SELECT
      workspace, `window`, rises, open_end, hits.1.1 AS hit_times,
      open_end - if(`window` = 'five_hour', 18000000, week) AS open_start,
      arraySort(sighted || arrayFilter(hit -> hit.2 = 0 AND hit.1.1 >= open_start, hits).1) AS seen,
      -- Each with the day before, which settles its blocks' edges.
      hit_days || arrayMap(day -> day - 1, hit_days) AS days,
      -- As in BLOCK_FOLD.
      arrayFilter((this, next) -> next = 0 OR next - this > 120000, resets, arrayShiftLeft(resets, 1)) AS ends
    FROM limits
  ),
  marked AS (
    WITH
      greatest(open_start, now_ms - 3600000) AS recent_ms,
      -- As in meter_history_between.
      arraySort(s -> (-s.2, s.1), arraySlice(seen, -greatest(4, toInt64(arrayCount(s -> s.1 >= seen[-1].1 - 600000, seen)))))[1] AS reading
    SELECT workspace, `window`, days, arrayConcat(
      rises,
      if(open_end > now_ms, [
        (open_start, 'start', open_end, 0, 0),
        (reading.1, 'reading', open_end, reading.2, arrayMax(s -> if(s.2 = reading.2, s.3, 0), seen)),
        (recent_ms, 'recent', open_end, if(recent_ms = open_start, 0, greatest(seen[1].2, arrayMax(s -> if(s.1 < recent_ms, s.2, 0), seen))), 0)], []),
      arrayFilter(mark -> has(days, intDiv(mark.1, 86400000)), arrayConcat(
        arrayMap(ms -> (ms, 'hit', 0, 0, 0), hit_times),
        arrayMap((end, before) -> (greatest(end - 18000000, before), 'anchor', end, 0, 0), ends, arrayShiftRight(ends, 1))))) AS list
    FROM surroundings
  )
SELECT
  -- A call at the very moment of a reading or a hit came before it, and one at a window's start after.
  groupArray((workspace, `window`, mark.1 + (mark.2 IN ('rise', 'reading', 'hit')) AS at, mark)) AS marks,
  arraySort(groupUniqArrayArray([at, if(mark.2 = 'anchor', mark.3, 0)]) || [0, now_ms - 3600000]) AS cuts,
  least(minIfOrNull(at, mark.2 IN ('rise', 'start')), (intDiv(now_ms, 86400000) - 1) * 86400000) AS first_ms,
  CAST(groupUniqArrayArray(days) AS Array(Date)) AS hit_days,
  now_ms
FROM marked
ARRAY JOIN list AS mark
WHERE mark.1 > 0;
