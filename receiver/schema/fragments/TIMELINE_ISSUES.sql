-- The rows of timeline_issues_between. timeline_costs_between repeats them, since a view with
-- parameters is planned again for each such view above it.
WITH
  arraySort(groupArrayIf((ifNull(n.started_at, time), time, n.phase), type = 'phase')) AS steps,
  arrayPushBack(arrayPopFront(arrayMap(step -> toNullable(step.1), steps)), finished_at) AS step_ends
SELECT
  workspace,
  issues[1] AS issue,
  ifNull(nullIf(argMaxIf(n.size, (time, n.size), n.size != ''), ''), 'm') AS size,
  argMaxIf(n.status, (time, n.status), n.status != '') AS status,
  minIf(n.started_at, type = 'issue') AS started_at,
  if(ifNull(maxIf(n.started_at, type = 'issue') > max(n.finished_at), false), NULL, max(n.finished_at)) AS finished_at,
  toUInt64(dateDiff('millisecond', started_at, finished_at)) AS duration_ms,
  arrayMap(step -> step.3, steps) AS phases,
  arrayMap((step, until) -> if(until < step.1, 0, dateDiff('millisecond', step.1, until)),
    steps, arrayResize(step_ends, length(steps))) AS phase_ms
FROM notes AS n
WHERE type IN ('issue', 'phase') AND {{IN_SCOPE}}
GROUP BY workspace, issue;
