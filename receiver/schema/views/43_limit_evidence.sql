-- Internal. One row per limit that is open, learned, or was read in the last four weeks.
--   open: its open window, as (start, end, official percentage, its time, points risen in the last
--     hour, value tracked, value in the last hour, value since the reading). What is unknown is 0.
--   learned: from hits, (value of 100%, samples, time of the newest)
--   fit: from the meter, (outcome, the same three, value unexplained, its share). The rest mean
--     nothing unless the outcome is `calibrated`, but for the number of samples.
CREATE OR REPLACE VIEW limit_evidence AS
WITH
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
    FROM limit_tallies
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
