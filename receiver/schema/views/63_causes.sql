-- Why a session or run was slow or dear.

-- Internal. One row per `request`, `tool` call, `prompt` and failed attempt (`error`). A `turn` is
-- what follows a prompt, and `is_waiting` marks a tool call that waits for the user or a subagent.
CREATE OR REPLACE VIEW timeline_steps_between AS
SELECT *, countIf(kind = 'prompt') OVER (
  PARTITION BY workspace, session_id ORDER BY started_at, kind != 'prompt' ROWS UNBOUNDED PRECEDING) AS turn
FROM (
  SELECT workspace, session_id, agent_id, agent_type, kind, name, time,
    if(kind = 'prompt', assumeNotNull(prompted), ifNull(began, time)) AS started_at,
    if(kind = 'prompt', started_at, ended) AS ended_at,
    if(kind = 'prompt' OR began IS NULL, NULL, toUInt64(greatest(dateDiff('millisecond', started_at, ended), 0))) AS duration_ms,
    attempt_ms, if(kind = 'prompt', NULL, usd) AS value_usd, if(kind = 'prompt', 0, unpriced) AS unpriced_calls, output_tokens,
    false AS failed, false AS is_waiting, false AS is_test, '' AS file_id, '' AS programs,
    CAST(NULL AS Nullable(UInt16)) AS status_code, false AS retried
  FROM (
    SELECT workspace, session_id, max(u.agent_id) AS agent_id, toString(max(subagent_type)) AS agent_type,
      toString(argMax(canonical_model, requests)) AS name, min(u.time) AS time,
      min(addMilliseconds(u.time, start_offset_ms)) AS began, max(addMilliseconds(u.time, end_offset_ms)) AS ended,
      min(addMilliseconds(u.time, prompt_offset_ms)) AS prompted, max(arrayElementOrNull(durations_ms, 1)) AS attempt_ms,
      sum(u.value_usd) AS usd, sum(u.unpriced_calls) AS unpriced, sum(u.output_tokens) AS output_tokens
    FROM ledger.timeline_calls_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
    -- As in timeline_records, the client's own small calls are no part of the work.
    WHERE NOT match(u.agent_id, '^(aside_question|acompact|aprompt_suggestion)')
      AND (in_transcript OR match(query_source, '^(repl_main_thread|sdk|agent:|$)'))
    GROUP BY workspace, session_id, request_id, toUInt32(ordinal))
  ARRAY JOIN if(prompted IS NULL, ['request'], ['request', 'prompt']) AS kind
  UNION ALL
  SELECT workspace, session_id, agent_id, '', 'tool', tool, time,
    greatest(time, subtractMilliseconds(ifNull(t.ended_at, time), ifNull(t.duration_ms, 0))), ifNull(t.ended_at, time), t.duration_ms,
    NULL, NULL, 0, 0, decision = 'reject' OR NOT ifNull(success, true), role != 'tool', t.is_test, t.file_id,
    arrayStringConcat(t.programs, ', '), NULL, false
  FROM ledger.timeline_tool_calls_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS t
  UNION ALL
  SELECT workspace, session_id, '', '', what, category, time, time, time, NULL, NULL, NULL, 0, 0, false, false, false, '', '', status, again
  FROM (
    WITH {filters:Map(String, Array(String))} AS allowed, arrayFilter(id -> id != '', allowed['id']) AS ids
    SELECT *
    FROM (
      SELECT workspace, session_id, time, 'error' AS what, category, status_code AS status, retried AS again FROM failed_attempts
      UNION ALL SELECT workspace, session_id, time, 'prompt', '', NULL, false FROM merged_session_marks WHERE mark = 'prompt')
    WHERE time >= greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AND time < {until:DateTime64(3, 'UTC')}
      AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace)) AND has(ids, session_id)));

-- One row per request that had failed attempts. An attempt does not name its request, so those that
-- follow one another are one request's, up to the next answer, final failure, prompt or long pause.
--
-- `duration_ms` runs from the first attempt to the start of the one that was answered, or to the last
-- failure. Only telemetry tells that start. Without it the time runs to the answer's first line, and
-- `is_upper_bound` is set.
CREATE OR REPLACE VIEW timeline_retries_between AS
WITH
  minIf(time, kind = 'error') AS first_failure,
  maxIf(time, kind = 'error') AS last_failure,
  maxIfOrNull(time, kind = 'request') AS answered_at,
  maxIf(subtractMilliseconds(s.ended_at, attempt_ms), kind = 'request') AS last_attempt
SELECT
  workspace,
  session_id,
  least(first_failure, ifNull(minIfOrNull(s.started_at, kind = 'request'), first_failure)) AS started_at,
  countIf(kind = 'error') AS failures,
  countIf(retried) AS retries,
  arraySort(groupUniqArrayIf(concat(replaceAll(name, '_', ' '), ifNull(concat(' (', toString(status_code), ')'), '')), kind = 'error')) AS causes,
  multiIf(answered_at IS NOT NULL, 'answered', failures > retries, 'failed', 'abandoned') AS outcome,
  toBool(answered_at IS NOT NULL AND NOT ifNull(last_attempt >= last_failure, false)) AS is_upper_bound,
  toUInt64(greatest(0, dateDiff('millisecond', started_at, assumeNotNull(
    multiIf(answered_at IS NULL, last_failure, is_upper_bound, answered_at, least(last_attempt, answered_at)))))) AS duration_ms
FROM (
  SELECT *, countIf(NOT goes_on) OVER (PARTITION BY workspace, session_id ORDER BY place ROWS UNBOUNDED PRECEDING) AS episode
  FROM (
    SELECT *, (if(kind = 'prompt', started_at, time), kind != 'error', NOT retried) AS place,
      kind != 'prompt' AND lagInFrame(retried) OVER thread
        AND (dateDiff('second', lagInFrame(time) OVER thread, time) < 900 OR started_at < lagInFrame(time) OVER thread) AS goes_on
    FROM ledger.timeline_steps_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
    WHERE kind != 'tool' AND agent_id = ''
    WINDOW thread AS (PARTITION BY workspace, session_id ORDER BY place))
) AS s
GROUP BY workspace, session_id, episode
HAVING failures > 0;

-- The `request`s and `tool` calls whose time is known. One that waits for someone else is left out.
CREATE OR REPLACE VIEW timeline_durations_between AS
SELECT workspace, session_id, agent_id, thread, kind, name, is_test, programs, started_at, duration_ms, failed, output_tokens, value_usd
FROM (
  SELECT *, if(agent_id = '', '', ifNull(nullIf(max(agent_type) OVER (PARTITION BY workspace, session_id, agent_id), ''), 'subagent')) AS thread
  FROM ledger.timeline_steps_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}))
WHERE kind IN ('request', 'tool') AND NOT is_waiting AND duration_ms IS NOT NULL;

-- One row per prompt that led to work. `duration_ms` is the time in which a request or a tool ran,
-- in any thread, so it leaves out waits for the user. A prompt that two sources saw counts once.
CREATE OR REPLACE VIEW timeline_turns_between AS
SELECT workspace, session_id, row_number() OVER (PARTITION BY workspace, session_id ORDER BY nth) AS turn,
  * EXCEPT (workspace, session_id, nth)
FROM (
  SELECT workspace, session_id, s.turn AS nth, min(s.started_at) AS started_at, max(s.ended_at) AS ended_at,
    toUInt64(intervalLengthSumIf(toUnixTimestamp64Milli(s.started_at), toUnixTimestamp64Milli(s.ended_at), NOT is_waiting)) AS duration_ms,
    countIf(kind = 'request') AS requests, countIf(kind = 'tool') AS tool_calls,
    sum(s.value_usd) AS value_usd, sum(s.unpriced_calls) AS unpriced_calls
  FROM ledger.timeline_steps_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS s
  WHERE s.turn > 0
  GROUP BY workspace, session_id, nth
  HAVING requests + tool_calls > 0);

-- One row per stretch in which a thread made one call, or a cycle of up to four, ten times or more
-- with no prompt between. Commands are not stored, and many different ones in a row are ordinary
-- work, so a stretch is listed only with one of the `sign`s below. Its value is that of the
-- requests that asked for its calls.
CREATE OR REPLACE VIEW timeline_loops_between AS
WITH
  arraySlice(stretch, 1, period) AS cycle,
  -- Each is (number, value, unpriced calls, output tokens).
  arrayFilter(request -> request.1 > 0, arrayCompact(request -> request.1, stretch.request)) AS asked_by
SELECT
  workspace, session_id, agent_id, thread,
  CAST(cycle.tool AS Array(String)) AS tools,
  arrayMap(call -> multiIf(call.is_test, 'tests', call.programs), cycle) AS programs,
  CAST(cycle.file_id AS Array(String)) AS file_ids,
  intDiv(length(stretch), period) AS rounds,
  length(stretch) AS calls,
  arrayCount(call -> call.failed, stretch) AS failures,
  length(asked_by) AS requests,
  multiIf(
    -- Many calls that were asked for at once are a fan-out.
    requests > 0 AND requests * 2 < rounds AND calls < 50, '',
    failures >= 0.8 * rounds, 'failing',
    arrayAll(call -> call.file_id != '' OR call.is_test, cycle), 'same_target',
    rounds >= 20 AND requests > 0 AND arrayUniq(asked_by.4) * 4 <= requests, 'same_length',
    calls >= 50, 'long',
    '') AS sign,
  stretch[1].time AS started_at,
  arrayMax(stretch.ended_at) AS ended_at,
  toUInt64(greatest(0, dateDiff('millisecond', started_at, ended_at))) AS duration_ms,
  if(arrayExists(request -> request.2 IS NOT NULL, asked_by), arraySum(request -> ifNull(request.2, 0), asked_by), NULL) AS value_usd,
  arraySum(asked_by.3) AS unpriced_calls
FROM (
  WITH
    arrayMap(call -> cityHash64(call.tool, call.file_id, call.programs, call.is_test), all_calls) AS kinds,
    -- Each starts at a call that is unlike the one `period` before it.
    arraySplit((place, kind, before) -> kind != before, arrayEnumerate(kinds), kinds, arrayShiftRight(kinds, period)) AS runs
  SELECT workspace, session_id, agent_id, thread, period,
    arraySlice(all_calls, run[1] - period + 1, length(run) + period - 1) AS stretch
  FROM (
    SELECT workspace, session_id, agent_id, if(agent_id = '', '', ifNull(nullIf(max(agent_type), ''), 'subagent')) AS thread,
      CAST(arraySort(call -> (call.1, call.2, call.3, call.4), groupArrayIf((time, ended_at, name, file_id, programs, is_test, failed, request), kind = 'tool'))
        AS Array(Tuple(time DateTime64(3, 'UTC'), ended_at DateTime64(3, 'UTC'), tool String, file_id String, programs String,
          is_test Bool, failed Bool, request Tuple(UInt64, Nullable(Float64), UInt64, UInt64)))) AS all_calls
    FROM (
      SELECT *, argMaxIf((nth, value_usd, unpriced_calls, output_tokens), nth, kind = 'request') OVER in_order AS request
      FROM (
        SELECT *, countIf(kind = 'request') OVER (
          PARTITION BY workspace, session_id, agent_id ORDER BY time, kind ROWS UNBOUNDED PRECEDING) AS nth
        FROM ledger.timeline_steps_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
        WHERE kind IN ('request', 'tool'))
      WINDOW in_order AS (PARTITION BY workspace, session_id, agent_id ORDER BY nth, kind ROWS UNBOUNDED PRECEDING))
    GROUP BY workspace, session_id, agent_id, if(agent_id = '', turn, 0)
    HAVING length(all_calls) >= 10)
  ARRAY JOIN [1, 2, 3, 4] AS period
  -- A cycle that repeats a shorter one is listed as that.
  ARRAY JOIN arrayFilter(run -> length(run) + period - 1 >= 10 * period
    AND (period = 1 OR arraySlice(kinds, run[1], 2) != arraySlice(kinds, run[1] + if(period = 4, 2, 1), 2)), runs) AS run)
WHERE sign != '';
