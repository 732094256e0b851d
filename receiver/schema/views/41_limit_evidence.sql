-- Internal: what limit_status and unseen_insights rest on. Times are in Unix milliseconds.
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
  -- A hit that named no possible reset needs the readings around it, however old.
  (
    SELECT toInt64(minOrNull(ts)) * 1000 - 172800000 FROM event_facts
    WHERE kind = 'limit_hit' AND ts > now() - INTERVAL 90 DAY AND labels['limit.kind'] = 'five_hour'
      AND numbers['limit.resets_at_ms'] / 1000 - toInt64(ts) NOT BETWEEN -120 AND 18120
  ) AS bare_hit_ms,
  least(month_ago, ifNull(bare_hit_ms, month_ago)) AS from_ms,
  -- A machine's clock may be a little ahead.
  now_ms + 300000 AS to_ms,
  windows AS (
    SELECT *, false AS is_hit FROM ({{METER_SIGHTINGS}})
    UNION ALL
    SELECT workspace, 'five_hour', reset_ms, [(hit_ms, 100, hit_ms)], true FROM hit_resets
    UNION ALL
    -- Only the newest weekly notice counts, so a mark made by hand can be corrected.
    WITH toUnixTimestamp64Milli(ts) AS ms, toInt64(numbers['limit.resets_at_ms']) AS reset
    SELECT workspace, 'seven_day', argMax(reset, ms), [(max(ms), 100, max(ms))], true
    FROM event_facts
    WHERE kind = 'limit_hit' AND labels['limit.kind'] = 'seven_day' AND reset - ms BETWEEN 0 AND 608400000
    GROUP BY workspace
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

-- One row per limit that is open, learned, or was read in the last four weeks.
--   open: its open window, as (start, end, official percentage, its time, points risen in the last
--     hour, value tracked, value in the last hour, value since the reading). What is unknown is 0.
--   learned: from hits, (value of 100%, samples, time of the newest)
--   fit: from the meter, (outcome, the same three, value unexplained, its share). The rest mean
--     nothing unless the outcome is `calibrated`, but for the number of samples.
CREATE OR REPLACE VIEW limit_evidence AS
WITH
  (SELECT marks, cuts, first_ms, hit_days, now_ms FROM limit_marks) AS wanted,
  -- Calls are summed into slices, cut at every hour and every mark.
  running AS (
    SELECT workspace, `window`, mark, sum(usd) OVER later AS usd_since, sum(doubt) OVER later AS doubt_since
    FROM (
      SELECT
        toString(workspace) AS workspace,
        'five_hour' AS `window`,
        greatest(intDiv(toUnixTimestamp64Milli(time) AS ms, 3600000) * 3600000, roundDown(ms, wanted.2)) AS at,
        (at, 'calls', toInt64(0), toInt64(0), wanted.5) AS mark,
        ifNull(sum(value_usd), 0) AS usd,
        -- Above zero where over 2% of the tokens have no price.
        sum(total_tokens * if(value_usd IS NULL, 49, -1)) AS doubt
      FROM plan_calls
      WHERE (time >= fromUnixTimestamp64Milli(assumeNotNull(wanted.3), 'UTC') OR has(wanted.4, toDate(time))) AND time < now() + 300
      GROUP BY workspace, at
      UNION ALL
      SELECT m.1, m.2, m.3, m.4, 0, 0 FROM (SELECT arrayJoin(wanted.1) AS m)
    )
    WINDOW later AS (PARTITION BY workspace ORDER BY at DESC)
  ),
  gathered AS (
    WITH mark.1 AS ms, mark.2 AS role
    SELECT
      workspace,
      `window`,
      -- (the mark, value since)
      anyIf((mark, usd_since), role = 'start') AS start,
      anyIf((mark, usd_since), role = 'reading') AS reading,
      anyIf((mark, usd_since), role = 'recent') AS recent,
      maxIf(usd_since, role = 'calls' AND ms >= mark.5 - 3600000) AS hour_usd,
      arraySort(groupArrayIf((mark.3, mark.4, -usd_since, -doubt_since, ms), role = 'rise')) AS rises,
      arraySort(s -> (s.1, -s.2), groupArrayIf((ms, mark.3, usd_since), role IN ('calls', 'anchor'))) AS slices,
      arrayPushBack(arraySort(groupArrayIf((ms, usd_since), role = 'hit')), (toInt64(now()) * 1000 + 999, 0)) AS moments
    FROM running
    GROUP BY workspace, `window`
  ),
  stepped AS (
    SELECT
      workspace, `window`, start, reading, recent, hour_usd, moments, notEmpty(rises) AS is_metered,
      -- A step is (points risen, value tracked, time), from one rise to the next in its window.
      arrayFilter(
        (step, windows, doubt) -> windows = 0 AND doubt <= 0 AND step.1 > 0,
        arrayZip(arrayDifference(rises.2), arrayDifference(rises.3), rises.5), arrayDifference(rises.1), arrayDifference(rises.4)) AS steps,
      -- The last block opened by each hit and by now, as (start, end, value since): see BLOCK_FOLD.
      arrayMap(moment -> arrayFold(
        (block, s) -> multiIf(s.2 > 0, s, s.1 < block.2, block, (greatest(s.1 - s.1 % 3600000, block.2), s.1 - s.1 % 3600000 + 18000000, s.3)),
        arrayFilter(s -> s.1 BETWEEN moment - moment % 86400000 - 86400000 AND moment, slices),
        (toInt64(0), toInt64(0), 0.)), moments.1) AS blocks
    FROM gathered
  ),
  sampled AS (
    WITH
      -- Only the newest count, so that a change of plan shows within days.
      arraySlice(arrayFilter(step -> step.2 > 1e-6 AND step.1 >= if(`window` = 'five_hour', 6, 2), steps), -60) AS newest,
      blocks[-1] AS block,
      arrayFirst((moment, own) -> own.2 = block.2, arrayPopBack(moments), arrayPopBack(blocks)) AS hit
    SELECT
      workspace,
      `window`,
      multiIf(
        start.1.1 > 0, (start.1.1, start.1.3, reading.1.4, reading.1.5, greatest(0, reading.1.4 - recent.1.4), start.2, recent.2, if(reading.1.1 > 0, least(reading.2, start.2), start.2)),
        block.2 > moments[-1].1, (block.1, block.2, if(hit.1 > 0, 100, 0), hit.1, if(hit.1 > 0 AND block.1 > moments[-1].1 - 3600000, 100, 0), block.3, least(block.3, hour_usd), if(hit.1 > 0, hit.2, block.3)),
        (0, 0, 0, 0, 0, 0., 0., 0.)) AS open,
      -- A block gives one sample, at its first hit, unless nothing was tracked before that.
      arraySlice(arrayFilter(
        (sample, own, nth) -> nth = 1 AND sample.1 < own.2 AND sample.1 != moments[-1].1 AND sample.2 > 1e-6,
        arrayZip(moments.1, blocks.3 - moments.2), blocks, arrayEnumerateUniq(blocks.2)), -5) AS hits,
      (arraySum(steps.1), arraySum(steps.2), newest[-1].3, is_metered) AS totals,
      -- A sample is a step's value, scaled to 100%.
      arraySort(arrayMap(step -> 100 * step.2 / step.1, newest)) AS samples
    FROM stepped
  ),
  -- Untracked use makes a sample too low and never too high, while rounding and late readings
  -- scatter it both ways. So the search starts at the 70th percentile, and twice takes the mean of
  -- the samples near it. There is no limit unless enough of them are.
  centred AS (
    SELECT
      workspace, `window`, open, totals,
      (ifNotFinite(arrayReduce('quantileExactInclusive(0.5)', hits.2), 0), length(hits), hits[-1].1) AS learned,
      length(samples) AS sample_count,
      arrayFold(
        (near, pass) -> arrayFilter(x -> x / arrayAvg(near) BETWEEN 0.8 AND 1.25, samples),
        [1, 2], arraySlice(samples, 1 + intDiv(7 * sample_count, 10), 1)) AS agreeing
    FROM sampled
  )
SELECT
  workspace,
  `window`,
  open,
  learned,
  (multiIf(sample_count < 8, 'too_few_samples', length(agreeing) < greatest(6, 0.3 * sample_count), 'unclear', 'calibrated'),
    (arrayAvg(agreeing), sample_count, totals.3), greatest(0, totals.1 / 100 * arrayAvg(agreeing) - totals.2) AS unseen, unseen / (unseen + totals.2)) AS fit
FROM centred
WHERE open.1 > 0 OR learned.2 > 0 OR totals.4;
