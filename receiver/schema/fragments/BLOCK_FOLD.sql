-- The blocks that some calls would make if there were no others. This continues a WITH that has
-- defined which calls:
--   is_wanted: a condition on plan_calls
--   from_ms, to_ms: the range in which to look for resets, in Unix milliseconds. It must reach twelve
--     hours beyond those calls.
-- It is not a view with parameters, since ClickHouse works out a view's arguments again at each level.
-- The fragments that use it must sort before it by name, which is the order of substitution.
--
-- Calls are summed into slices, cut at every hour and every mark, so that none lies across a
-- block's edge or a hit. Slices and marks are then walked in order, carrying the end of the open
-- block: an anchor opens its own block, and calls past the end open one that lasts five hours
-- from their hour. Last, such a block gives up whatever overlaps its anchored neighbours.

-- The marks, (workspace, time, what, an anchor's end), and the cuts. Resets within two minutes of
-- the next are one, at the latest of them. A window starts five hours before its reset, or at the
-- reset before if that is later. A call at the very moment of a hit came before it.
(
  SELECT (groupArray((workspace, m.1, m.2, m.3)), arraySort(arrayPushFront(groupUniqArrayArray([m.1 + (m.2 = 'hit'), m.3]), 0)))
  FROM (
    SELECT workspace, hits, arrayFilter((this, next) -> next = 0 OR next - this > 120000, seen, arrayShiftLeft(seen, 1)) AS resets
    FROM (
      SELECT toString(workspace) AS workspace, arraySort(groupUniqArrayIf(anchor_ms, anchor_ms > 0)) AS seen, groupArrayIf(hit_ms, hit_ms > 0) AS hits
      FROM ({{FIVE_HOUR_RESETS}})
      GROUP BY workspace
    )
  )
  ARRAY JOIN arrayConcat(
    arrayMap((reset, before) -> (greatest(reset - 18000000, before), 'anchor', reset), resets, arrayShiftRight(resets, 1)),
    arrayMap(hit -> (hit, 'hit', toInt64(0)), hits)) AS m
) AS marks,
steps AS (
  SELECT
    toString(workspace) AS workspace,
    greatest(intDiv(toUnixTimestamp64Milli(time) AS ms, 3600000) * 3600000, roundDown(ms, marks.2)) AS at,
    'calls' AS what,
    toInt64(0) AS anchor_end,
    (sum(requests), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
      sum(cache_write_tokens), countIf(value_usd IS NULL)) AS counts,
    sum(value_usd) AS value,
    (min(time), max(time)) AS span,
    groupUniqArray(toString(canonical_model)) AS models
  FROM plan_calls
  WHERE is_wanted
  GROUP BY workspace, at
  UNION ALL
  SELECT m.1, m.2, m.3, m.4, (0, 0, 0, 0, 0, 0), NULL, defaultValueOfTypeName('Tuple(DateTime64(3, \'UTC\'), DateTime64(3, \'UTC\'))'), []
  FROM (SELECT arrayJoin(marks.1) AS m)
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
