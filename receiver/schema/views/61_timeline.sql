-- Where the time of a session or run went. The budget and the phases are the receiver's settings,
-- unless `filters` has an entry for them. The stored budget is `run_budget_ms`: a stored `budget_ms`
-- can be a default that nobody chose.

-- Slice 0 is the whole wall clock, and slices 1 to 240 are its equal parts, for drawing.
--
-- Spans that overlap count once: a moment is the model's if any request was in flight, else a
-- tool's if any was running, else waiting, else other. Those four add up to the wall clock, and so
-- do subagent time and glue. What the harness cannot report is NULL, and its time is in `other_ms`.
CREATE OR REPLACE VIEW timeline_between AS
WITH
  mapUpdate((SELECT mapFromArrays(groupArray(name), groupArray(value)) FROM ledger_settings FINAL), {filters:Map(String, Array(String))}) AS options,
  -- In Unix milliseconds. The wait before a prompt starts where the session's work last stopped.
  all_spans AS (
    SELECT
      workspace, session_id, span.2 AS harness, span.3 AS in_transcript, span.4 AS is_hook,
      -- A request that is never answered has no span but its failed attempts.
      what IN ('retry', 'failure') AND before.1 = 'retry' AND began_ms - before.2 < 900000 AS is_retrying,
      multiIf(what = 'prompt', 'waiting', is_retrying, 'model', what) AS kind,
      multiIf(is_retrying, before.2, what = 'prompt', least(began_ms, coalesce(
        max(if(span.5, end_ms, NULL)) OVER earlier, min(toNullable(began_ms)) OVER earlier, began_ms)), began_ms) AS start_ms,
      end_ms
    FROM (
      SELECT workspace, session_id, span, (span.1).1 AS what,
        toUnixTimestamp64Milli(assumeNotNull((span.1).2)) AS began_ms, toUnixTimestamp64Milli(assumeNotNull((span.1).3)) AS end_ms,
        lagInFrame((what, began_ms)) OVER (PARTITION BY workspace, session_id, agent_id ORDER BY began_ms, end_ms, what) AS before
      FROM ledger.timeline_threads_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
      ARRAY JOIN arrayPushBack(spans, (('subagent', if(agent_id = '', NULL, started_at), ended_at), '', in_transcript, false, true)) AS span
      WHERE (span.1).2 IS NOT NULL)
    WINDOW earlier AS (
      PARTITION BY workspace, session_id ORDER BY began_ms, what != 'prompt', end_ms ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
  ),
  toInt64(intervalLengthSumIf(from_ms, to_ms, kind = 'model')) AS up_to_model,
  toInt64(intervalLengthSumIf(from_ms, to_ms, kind IN ('model', 'tool'))) AS up_to_tool,
  toInt64(intervalLengthSumIf(from_ms, to_ms, kind IN ('model', 'tool', 'waiting'))) AS up_to_waiting,
  groupUniqArrayIf(session_id, harness = 'claude-code' AND session_id != '') AS claude_sessions,
  groupUniqArrayIf(session_id, in_transcript) AS transcribed,
  countIf(is_hook) > 0 AS is_hooked,
  slice > 0 OR is_hooked OR notEmpty(transcribed) OR has(harnesses, 'claude-code') AS has_tools
SELECT
  workspace,
  slice,
  fromUnixTimestamp64Milli(any(opens_ms), 'UTC') AS started_at,
  fromUnixTimestamp64Milli(any(closes_ms), 'UTC') AS ended_at,
  any(closes_ms - opens_ms) AS wall_ms,
  toInt64OrNull(arrayConcat({filters:Map(String, Array(String))}['budget_ms'], options['run_budget_ms'])[1]) AS budget_ms,
  toBool(ifNull(wall_ms > budget_ms, false)) AS over_budget,
  if(slice > 0 OR countIf(kind = 'model') > 0, up_to_model, NULL) AS model_ms,
  if(has_tools, up_to_tool - up_to_model, NULL) AS tool_ms,
  if(slice > 0 OR countIf(kind = 'waiting') > 0, up_to_waiting - up_to_tool, NULL) AS waiting_ms,
  wall_ms - up_to_waiting AS other_ms,
  if(has_tools, toInt64(intervalLengthSumIf(from_ms, to_ms, kind = 'subagent')), NULL) AS subagent_ms,
  wall_ms - subagent_ms AS glue_ms,
  arraySort(groupUniqArrayIf(harness, harness != '')) AS harnesses,
  toBool(notEmpty(transcribed) OR is_hooked) AS has_commands,
  -- Codex reads files through its shell.
  toBool(has_commands AND harnesses != ['codex']) AS has_files,
  -- Only Claude Code is sure to write them: one for the session, and one for each subagent.
  arrayCount(id -> NOT has(transcribed, id), claude_sessions) + arrayCount(
    id -> has(claude_sessions, id), groupArrayIf(session_id, kind = 'subagent' AND NOT in_transcript)) AS missing_transcripts
FROM (
  SELECT workspace, session_id, harness, in_transcript, is_hook, kind, toInt64(nth) AS slice,
    first_ms + if(slice = 0, 0, intDiv((slice - 1) * length_ms, 240)) AS opens_ms,
    first_ms + if(slice = 0, length_ms, intDiv(slice * length_ms, 240)) AS closes_ms,
    least(greatest(start_ms, opens_ms), closes_ms) AS from_ms,
    least(greatest(end_ms, opens_ms), closes_ms) AS to_ms
  FROM (
    SELECT *, min(start_ms) OVER (PARTITION BY workspace) AS first_ms, max(end_ms) OVER (PARTITION BY workspace) - first_ms AS length_ms
    FROM all_spans)
  -- A span goes to each slice that it may touch. The first goes to all, so that none is missing.
  ARRAY JOIN arrayPushFront(if(start_ms = first_ms, range(1, 241), range(
    toUInt16(1 + intDiv((start_ms - first_ms) * 240, greatest(length_ms, 1))),
    toUInt16(least(241, 2 + intDiv((end_ms - first_ms) * 240, greatest(length_ms, 1)))))), 0) AS nth)
GROUP BY workspace, slice;

-- The hops with their names and phases. Of the phases' words that a type contains, the longest wins.
-- `phase_ms` is the time of the hop's whole phase, in which hops that overlap count once. `finished`
-- is NULL where no source could tell.
CREATE OR REPLACE VIEW timeline_hops_between AS
WITH
  mapUpdate((SELECT mapFromArrays(groupArray(name), groupArray(value)) FROM ledger_settings FINAL), {filters:Map(String, Array(String))}) AS words,
  ['other', 'plan', 'build', 'review'] AS phase_names,
  arrayMap(name -> arrayMax(word -> if(positionCaseInsensitiveUTF8(agent_type, word) > 0, length(word), 0), words[name]),
    phase_names) AS fits
SELECT
  workspace, session_id, agent_id, resumed, hop, agent_type,
  phase_names[indexOf(fits, arrayMax(fits))] AS phase,
  intervalLengthSum(toUnixTimestamp64Milli(started_at), toUnixTimestamp64Milli(ended_at))
    OVER (PARTITION BY workspace, phase) AS phase_ms,
  parent_agent_id, parent_hop, shape, started_at, ended_at, duration_ms, finished, in_transcript
FROM (
  -- Each hop is listed once more under its own id, where its children find it.
  SELECT *, as_parent, maxIf(hop, as_parent AND resumed = 0) OVER (
    PARTITION BY workspace, session_id, if(as_parent, agent_id, parent_agent_id)) AS parent_hop
  FROM (
    SELECT * EXCEPT spans, if(count() OVER (PARTITION BY workspace, agent_type) = 1, agent_type, concat(agent_type, ' #',
      toString(row_number() OVER (PARTITION BY workspace, agent_type ORDER BY started_at, agent_id, resumed)))) AS hop
    FROM ledger.timeline_threads_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
    WHERE agent_id != '')
  ARRAY JOIN [true, false] AS as_parent)
WHERE NOT as_parent;

-- Calls by `tool`, and among them the `test` runs and the calls of each named `program`.
CREATE OR REPLACE VIEW timeline_tools_between AS
SELECT
  workspace,
  class.1 AS kind,
  class.2 AS name,
  count() AS calls,
  -- A call that was refused failed, though telemetry gives it no result.
  sum(toUInt64(if(t.decision = 'reject', true, NOT t.success))) AS failures,
  countIf(t.ended_at IS NULL) AS unfinished,
  sum(t.duration_ms) AS duration_ms
FROM ledger.timeline_tool_calls_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS t
ARRAY JOIN arrayConcat(
  [('tool', tool)], arrayFilter(run -> is_test, [('test', 'tests')]), arrayMap(program -> ('program', program), programs)) AS class
GROUP BY workspace, kind, name;

-- `bytes` is that of the largest read. `tokens` estimates all the reads, at four bytes a token.
CREATE OR REPLACE VIEW timeline_files_between AS
SELECT workspace, file_id, count() AS reads, max(file_bytes) AS bytes, intDiv(sum(file_bytes) + 3, 4) AS tokens
FROM ledger.timeline_tool_calls_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
WHERE file_id != '' AND ifNull(success, true)
GROUP BY workspace, file_id;
