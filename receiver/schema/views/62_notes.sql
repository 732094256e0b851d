-- What an orchestrator said with `tokenledger note`, and the value of the work it describes.

-- An issue runs from its first start to its last finish, and one started again is open again.
-- A phase lasts until the next one, or until the issue finishes.
CREATE OR REPLACE VIEW timeline_issues_between AS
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
FROM ledger.timeline_notes_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS n
WHERE type IN ('issue', 'phase')
GROUP BY workspace, issue;

-- A score is the median relative to m = 2. It needs two sizes, m among them, with two samples each.
CREATE OR REPLACE VIEW timeline_sizes_between AS
WITH
  maxIf(median_ms, size = 'm' AND samples >= 2) OVER (PARTITION BY workspace) AS medium_ms,
  countIf(samples >= 2) OVER (PARTITION BY workspace) AS sampled_sizes
SELECT workspace, size, samples, median_ms,
  if(sampled_sizes >= 2 AND medium_ms > 0 AND samples > 0, toUInt64(greatest(1, floor(2 * median_ms / greatest(medium_ms, 1) + 0.5))), NULL) AS score
FROM (
  SELECT workspace, size, count(duration_ms) AS samples, quantileExactInclusive(0.5)(duration_ms) AS median_ms
  FROM ledger.timeline_issues_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
  GROUP BY workspace, size);

-- `idle_ms` is how long the finished issues waited at the barrier: the wave's length less each one's.
CREATE OR REPLACE VIEW timeline_waves_between AS
WITH groupArray(i.duration_ms) AS durations
SELECT
  w.workspace AS workspace,
  wave,
  arraySort(groupArrayIf(member, member != '')) AS issues,
  coalesce(min(opened), min(i.started_at)) AS started_at,
  max(closed) AS finished_at,
  if(finished_at >= started_at, toUInt64(dateDiff('millisecond', started_at, finished_at)), NULL) AS wall_ms,
  if(empty(durations), '', argMin(member, (-toInt64(ifNull(i.duration_ms + 1, 0)), member))) AS slowest_issue,
  max(i.duration_ms) AS slowest_ms,
  if(wall_ms IS NULL OR empty(durations), NULL,
    toUInt64(arraySum(took -> greatest(toInt64(assumeNotNull(wall_ms)) - toInt64(took), 0), durations))) AS idle_ms,
  length(issues) - length(durations) AS untimed_issues
FROM (
  SELECT workspace, assumeNotNull(n.wave) AS wave, min(n.started_at) AS opened, max(n.finished_at) AS closed,
    arrayJoin(emptyArrayToSingle(groupUniqArrayArray(n.issues))) AS member
  FROM ledger.timeline_notes_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS n
  WHERE type = 'wave'
  GROUP BY workspace, wave
) AS w
LEFT ANY JOIN ledger.timeline_issues_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS i ON w.workspace = i.workspace AND member = i.issue
GROUP BY workspace, wave
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW timeline_fences_between AS
SELECT time, workspace, issues[1] AS issue, action, overlap
FROM ledger.timeline_notes_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
WHERE type = 'fence';

-- Tokens and value by `role`, `model`, `issue` and `size`, and in `total`. A call belongs to the
-- issue whose window, from its start up to its finish, holds it.
CREATE OR REPLACE VIEW timeline_costs_between AS
WITH
  (SELECT groupArray((workspace, issue, size, assumeNotNull(started_at), ifNull(finished_at, toDateTime64('2200-01-01', 3, 'UTC'))))
   FROM ledger.timeline_issues_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) WHERE started_at IS NOT NULL) AS windows,
  multiIf(empty(holders), '(outside issues)', length(holders) > 1, '(overlap)', '') AS unowned
SELECT
  workspace,
  part.1 AS dimension,
  part.2 AS name,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls
FROM ledger.timeline_calls_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
ARRAY JOIN [arrayFilter(w -> w.1 = u.workspace AND w.4 <= u.time AND u.time < w.5, windows)] AS holders
ARRAY JOIN [
  ('total', ''),
  ('role', multiIf(subagent_type != '', subagent_type, is_subagent, 'subagent', 'orchestrator')),
  ('model', toString(canonical_model)),
  ('issue', if(unowned = '', holders[1].2, unowned)),
  ('size', if(unowned = '', holders[1].3, unowned))] AS part
GROUP BY workspace, dimension, name;
