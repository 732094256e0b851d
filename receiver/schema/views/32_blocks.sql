-- Internal. The blocks that the calls in [since, until) would make if there were no others.
-- Unless `days` is empty, only the calls on those UTC days, numbered from 1970, count.
--
-- Calls are summed into slices, cut at every hour and every mark, so that none lies across a
-- block's edge or a hit. Slices and marks are then walked in order, carrying the end of the open
-- block: an anchor opens its own block, and calls past the end open one that lasts five hours
-- from their hour. Last, such a block gives up whatever overlaps its anchored neighbours.
CREATE OR REPLACE VIEW block_fold AS
WITH
  -- The anchored windows and the five-hour hits, in Unix milliseconds. Resets within two
  -- minutes of the next are one, at the latest of them. A window starts five hours before its
  -- reset, or at the reset before if that is later.
  block_marks AS (
    SELECT workspace, greatest(reset - 18000000, before) AS at, 'anchor' AS what, reset AS anchor_end
    FROM (
      SELECT
        workspace,
        arraySort(groupUniqArray(toUnixTimestamp64Milli(reset_time))) AS seen,
        arrayFilter((this, next) -> next = 0 OR next - this > 120000, seen, arrayShiftLeft(seen, 1)) AS resets
      FROM (
        SELECT * FROM hit_resets
        UNION ALL
        SELECT * FROM meter_resets(since = {since:DateTime64(3, 'UTC')} - INTERVAL 12 HOUR, until = {until:DateTime64(3, 'UTC')} + INTERVAL 12 HOUR)
      )
      GROUP BY workspace
    )
    ARRAY JOIN resets AS reset, arrayShiftRight(resets, 1) AS before
    UNION ALL
    SELECT workspace, toUnixTimestamp64Milli(time), 'hit', 0
    FROM limit_hits
    WHERE kind = 'five_hour'
  ),
  (SELECT groupArray((toString(workspace), at, what, anchor_end)) FROM block_marks) AS marks,
  -- A call at the very moment of a hit came before it.
  arraySort(arrayDistinct(arrayConcat(
    [toInt64(0)], arrayMap(m -> m.2 + (m.3 = 'hit'), marks), arrayMap(m -> m.4, marks)))) AS cuts,
  steps AS (
    SELECT
      toString(workspace) AS workspace,
      greatest(intDiv(toUnixTimestamp64Milli(time) AS ms, 3600000) * 3600000, roundDown(ms, cuts)) AS at,
      'calls' AS what,
      toInt64(0) AS anchor_end,
      (sum(requests), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
        sum(cache_write_5m_tokens + cache_write_1h_tokens), countIf(value_usd IS NULL)) AS counts,
      sum(value_usd) AS value,
      (min(time), max(time)) AS span,
      groupUniqArray(toString(canonical_model)) AS models
    FROM subscription_usage
    WHERE time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')}
      AND (empty({days:Array(UInt16)}) OR has(CAST({days:Array(UInt16)} AS Array(Date)), toDate(time)))
    GROUP BY workspace, at
    UNION ALL
    SELECT m.1, m.2, m.3, m.4, (0, 0, 0, 0, 0, 0), NULL, defaultValueOfTypeName('Tuple(DateTime64(3, \'UTC\'), DateTime64(3, \'UTC\'))'), []
    FROM (SELECT arrayJoin(marks) AS m)
  ),
  -- Nothing carries over a pause of six hours, and short walks are much quicker than one long one.
  walks AS (
    SELECT workspace, arrayJoin(arraySplit((s, pause) -> pause >= 21600000, sorted, arrayDifference(sorted.1))) AS walk
    FROM (
      SELECT workspace, arraySort(s -> (s.1, s.2), groupArray((at, what, anchor_end, counts, value, span, models))) AS sorted
      FROM steps
      GROUP BY workspace
    )
  ),
  untrimmed AS (
    SELECT
      workspace,
      end_ms,
      toBool(countIf(s.2 = 'anchor') > 0) AS anchored,
      if(anchored, min(s.1), end_ms - 18000000) AS start_ms,
      sum(s.4.1) AS requests,
      sum(s.4.2) AS input_tokens,
      sum(s.4.3) AS output_tokens,
      sum(s.4.4) AS cache_read_tokens,
      sum(s.4.5) AS cache_write_tokens,
      sum(s.4.6) AS unpriced_calls,
      if(unpriced_calls = 0, ifNull(sum(s.5), 0), sum(s.5)) AS value_usd,
      minIfOrNull(s.6.1, s.2 = 'calls') AS first_request,
      maxIfOrNull(s.6.2, s.2 = 'calls') AS last_request,
      arraySort(groupUniqArrayArray(s.7)) AS models,
      minIf(s.1, s.2 = 'hit') AS hit_ms,
      groupArray((s.1, ifNull(s.5, 0))) AS slice_values
    FROM walks
    ARRAY JOIN
      walk AS s,
      arrayFold(
        (ends, at, what, anchor_end) -> arrayPushBack(ends, multiIf(
          what = 'anchor', anchor_end,
          what = 'calls' AND at >= ends[-1], intDiv(at, 3600000) * 3600000 + 18000000,
          ends[-1])),
        walk.1, walk.2, walk.3, emptyArrayInt64()) AS end_ms
    WHERE s.1 < end_ms
    GROUP BY workspace, end_ms
  )
SELECT
  workspace,
  fromUnixTimestamp64Milli(if(anchored, start_ms, greatest(start_ms, lagInFrame(if(anchored, end_ms, 0)) OVER neighbours)), 'UTC') AS block_start,
  fromUnixTimestamp64Milli(least(end_ms, ifNull(leadInFrame(if(anchored, start_ms, NULL)) OVER neighbours, end_ms)), 'UTC') AS block_end,
  anchored,
  requests,
  input_tokens,
  output_tokens,
  cache_read_tokens,
  cache_write_tokens,
  input_tokens + output_tokens + cache_read_tokens + cache_write_tokens AS total_tokens,
  value_usd,
  unpriced_calls,
  models,
  first_request,
  last_request,
  toBool(hit_ms > 0) AS limit_hit,
  if(limit_hit, fromUnixTimestamp64Milli(hit_ms, 'UTC'), NULL) AS hit_time,
  if(limit_hit AND value_usd IS NOT NULL, arraySum(v -> if(v.1 <= hit_ms, v.2, 0), slice_values), NULL) AS value_at_hit_usd
FROM untrimmed
WINDOW neighbours AS (PARTITION BY workspace ORDER BY end_ms ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING);

CREATE OR REPLACE VIEW blocks AS
SELECT * FROM block_fold(since = '1970-01-01', until = '2100-01-01', days = []);

-- The rows of `blocks` that overlap the range. A block's edges depend on history only as far back
-- as the last long pause, so the week before is enough unless a workspace never paused in it.
CREATE OR REPLACE VIEW blocks_between AS
SELECT *
FROM block_fold(
  since = (
    WITH intDiv(toInt64({since:DateTime64(3, 'UTC')}), 3600) AS last_hour, last_hour - 168 AS first_hour
    SELECT fromUnixTimestamp64Milli(if(countIf(longest_pause < 6) = 0, first_hour * 3600000, 0), 'UTC')
    FROM (
      SELECT arrayMax(arrayDifference(arraySort(arrayConcat([first_hour, last_hour], groupUniqArray(intDiv(toInt64(time), 3600)))))) AS longest_pause
      FROM subscription_usage
      WHERE time >= fromUnixTimestamp64Milli(first_hour * 3600000, 'UTC') AND time < {since:DateTime64(3, 'UTC')}
      GROUP BY workspace
    )),
  until = {until:DateTime64(3, 'UTC')} + INTERVAL 5 HOUR,
  days = [])
WHERE block_end > {since:DateTime64(3, 'UTC')} AND block_start < {until:DateTime64(3, 'UTC')};

-- The block that is open now. Its pace is taken from its first request, and over no less than
-- ten minutes, so that one early request does not project a fortune.
CREATE OR REPLACE VIEW live_blocks AS
SELECT
  *,
  dateDiff('second', now(), block_end) AS seconds_left,
  greatest(600, dateDiff('second', ifNull(first_request, block_start), now())) AS seconds_used,
  value_usd * 3600 / seconds_used AS usd_per_hour,
  total_tokens * 60 / seconds_used AS tokens_per_minute,
  value_usd + usd_per_hour * seconds_left / 3600 AS projected_usd,
  toUInt64(total_tokens + tokens_per_minute * seconds_left / 60) AS projected_tokens
FROM blocks_between(since = now('UTC'), until = now('UTC') + 1)
WHERE block_start <= now();

-- A block gives one sample, at its first hit. A hit with nothing tracked before it says that the
-- usage was elsewhere, not that the limit is zero.
CREATE OR REPLACE VIEW learned_limits_between AS
SELECT
  workspace,
  quantileExactInclusive(0.5)(assumeNotNull(value_at_hit_usd)) AS median_usd,
  quantileExactInclusive(0.1)(assumeNotNull(value_at_hit_usd)) AS p10_usd,
  count() AS samples,
  max(assumeNotNull(hit_time)) AS last_hit
FROM blocks_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})
WHERE value_at_hit_usd > 0
GROUP BY workspace;

-- History before the first hit is not read, nor any if there was none.
CREATE OR REPLACE VIEW learned_limits AS
SELECT *
FROM learned_limits_between(
  since = (
    SELECT if(count() = 0, toDateTime64('2100-01-01', 3, 'UTC'), CAST(min(ts) AS DateTime64(3, 'UTC')))
    FROM event_facts
    WHERE kind = 'limit_hit'),
  until = '2100-01-01');
