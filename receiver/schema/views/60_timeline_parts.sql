-- What a timeline is made of. Every timeline view takes the range and `filters`, whose `id` lists the
-- sessions and runs that it covers. Its figures depend on that choice, so none is stored.

-- One row per session, and per run together with the runs and sessions below it. `ids` is what the
-- other timeline views take as the filter `id`.
CREATE OR REPLACE VIEW timelines_between AS
WITH {filters:Map(String, Array(String))} AS allowed
SELECT
  workspace,
  subject.1 AS kind,
  subject.2 AS id,
  min(first) AS first_seen,
  max(last) AS last_seen,
  argMin(part_machine, (part_machine = '', first, part_machine)) AS machine,
  argMin(part_project, (part_project = '', first, part_project)) AS project,
  arraySort(groupUniqArrayIf(session_id, session_id != '' AND (kind = 'session' OR is_member))) AS session_ids,
  sum(part_notes) AS notes,
  arraySort(arrayDistinct(arrayConcat([id], session_ids, groupUniqArrayIf(run_id, kind = 'run')))) AS ids
FROM (
  SELECT p.workspace AS workspace, p.session_id AS session_id, p.run_id AS run_id, first, last, is_member, part_notes, is_chosen, is_by_agent,
    if(s.machine != '', s.machine, p.machine) AS part_machine, s.project AS part_project,
    if(empty(r.path), [p.run_id], r.path) AS path
  FROM (
    SELECT workspace, session_id, run_id, is_member, min(time) AS first, max(until) AS last, max(machine) AS machine,
      countIf(NOT is_member) AS part_notes, max(is_theirs) AS is_chosen,
      max((empty(allowed['sender']) OR has(allowed['sender'], its_sender))
        AND (empty(allowed['agent']) OR has(allowed['agent'], its_agent) OR has(allowed['agent'], its_sender))) AS is_by_agent
    FROM (
      SELECT workspace, session_id, run_id, true AS is_member, time, last_time AS until, machine,
        (empty(allowed['owner']) OR has(allowed['owner'], owner)) AND (empty(allowed['team']) OR has(allowed['team'], team)) AS is_theirs,
        toString(sender) AS its_sender, toString(agent) AS its_agent
      FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')},
        filters = map('copies', ['all'], 'workspace', {filters:Map(String, Array(String))}['workspace']))
      WHERE requests > 0
      UNION ALL SELECT workspace, session_id, run_id, true, time, time, machine, 0, NULL, NULL FROM merged_subagents
      UNION ALL SELECT workspace, session_id, run_id, true, time, time, machine, 0, harness, harness FROM merged_session_marks
      UNION ALL SELECT workspace, '', run_id, true, started, ifNull(finished, started), machine, 0, NULL, agent FROM merged_runs
      -- A session may have had no answer at all.
      UNION ALL SELECT workspace, session_id, '', true, time, time, host.3, 0, NULL, NULL FROM failed_attempts
      -- A session can start a run, and make notes for it, without being part of it.
      UNION ALL SELECT workspace, session_id, run_id, false, time, ifNull(finished_at, time), machine, 0, NULL, NULL FROM notes
      UNION ALL
      SELECT workspace, session_id, '', true, CAST(ts AS DateTime64(3, 'UTC')), CAST(ts AS DateTime64(3, 'UTC')), host.3, 0, NULL, NULL
      FROM tool_facts
      WHERE bitTest(sources, 2))
    WHERE time >= greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AND time < {until:DateTime64(3, 'UTC')}
      AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace))
    GROUP BY workspace, session_id, run_id, is_member
  ) AS p
  LEFT ANY JOIN merged_sessions AS s ON p.workspace = s.workspace AND p.session_id = s.session_id
  LEFT ANY JOIN merged_run_tree AS r ON p.workspace = r.workspace AND p.run_id = r.run_id
)
ARRAY JOIN arrayPushBack(arrayMap(run -> ('run', run), path), ('session', session_id)) AS subject
WHERE id != ''
GROUP BY workspace, kind, id
HAVING (empty(allowed['machine']) OR has(allowed['machine'], machine))
  AND (empty(allowed['project']) OR has(allowed['project'], project))
  AND (empty(allowed['owner']) AND empty(allowed['team']) OR max(is_chosen))
  AND max(is_by_agent)
SETTINGS join_use_nulls = 0;

-- Internal, as are the rest in this file.
CREATE OR REPLACE VIEW timeline_calls_between AS
WITH {filters:Map(String, Array(String))} AS allowed, arrayFilter(id -> id != '', allowed['id']) AS ids
SELECT * FROM priced_usage
WHERE time >= greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AND time < {until:DateTime64(3, 'UTC')}
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace)) AND (has(ids, session_id) OR has(ids, run_id)) AND grain = 'call';

-- Each with whose time it takes.
CREATE OR REPLACE VIEW timeline_tool_calls AS
SELECT *, multiIf(
  -- Their time is that of the subagent, which has its own spans.
  lower(tool) IN ('agent', 'task', 'taskoutput', 'subagent', 'invoke_agent', 'delegate_to_agent')
    OR match(lower(tool), '(spawn|wait)_agent$'), 'delegated',
  lower(tool) IN ('askuserquestion', 'ask_user_question', 'ask_user', 'question', 'request_user_input',
    'exitplanmode', 'exit_plan_mode'), 'waiting',
  'tool') AS role
FROM merged_tool_calls;

-- Tool calls belong to no run.
CREATE OR REPLACE VIEW timeline_tool_calls_between AS
WITH {filters:Map(String, Array(String))} AS allowed, arrayFilter(id -> id != '', allowed['id']) AS ids
SELECT * FROM timeline_tool_calls
WHERE time >= greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AND time < {until:DateTime64(3, 'UTC')}
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace)) AND has(ids, session_id);

CREATE OR REPLACE VIEW timeline_notes_between AS
WITH {filters:Map(String, Array(String))} AS allowed, arrayFilter(id -> id != '', allowed['id']) AS ids
SELECT * FROM notes
WHERE time >= greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AND time < {until:DateTime64(3, 'UTC')}
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace)) AND (has(ids, session_id) OR has(ids, run_id));

-- One row per record that bears on the clock. Each of its `spans` is (kind, start, end): a `model`,
-- `tool` or `waiting` span takes time, and any other only shows that the session was alive. The
-- columns from `agent_id` on say what it shows of a subagent.
CREATE OR REPLACE VIEW timeline_records AS
WITH
  -- The client's own small calls, as for a title or a side question, are no part of the work.
  match(u.agent_id, '^(aside_question|acompact|aprompt_suggestion)')
    OR (NOT in_transcript AND NOT match(query_source, '^(repl_main_thread|sdk|agent:|$)')) AS is_aside,
  addMilliseconds(time, start_offset_ms) AS started_at,
  addMilliseconds(time, prompt_offset_ms) AS prompted_at
SELECT
  workspace, session_id, run_id, time, if(sender = 'sdk', 'claude-code', toString(sender)) AS harness, in_transcript,
  false AS is_hook, NOT is_aside AS is_work,
  [(if(started_at IS NULL, 'untimed', 'model'), alive_from, alive_until), ('prompt', prompted_at, prompted_at)] AS spans,
  if(is_aside, '', u.agent_id) AS agent_id, toUInt32(0) AS stretch, 'call' AS seen_in, subagent_type AS type, '' AS parent,
  '' AS shape, '' AS call_id, ifNull(started_at, time) AS alive_from, addMilliseconds(time, end_offset_ms) AS alive_until,
  false AS is_finished, in_transcript AS from_transcript
FROM resolved_usage AS u FINAL
WHERE grain = 'call' AND is_live AND requests = 1
UNION ALL
WITH
  ifNull(ended_at, time) AS until,
  greatest(time, subtractMilliseconds(until, ifNull(duration_ms, 0))) AS began
SELECT
  -- These belong to no run. An empty run id here would keep the scope from using the table's key.
  workspace, session_id, session_id, time, '', in_transcript, in_hook, true,
  [
    -- Telemetry alone does not say when the question was put.
    (if(startsWith(decided_by, 'user') AND (in_transcript OR in_hook), 'waiting', 'queued'), time, began),
    (role, began, until)],
  agent_id, 0, 'call', '', '', '', '', time, until, false, false
FROM timeline_tool_calls
UNION ALL
SELECT workspace, session_id, run_id, time, harness, false, false, false, [],
  agent_id, stretch, seen_in, agent_type, parent, shape, call_id, time, last_seen, is_finished, false
FROM merged_subagents
UNION ALL
SELECT workspace, session_id, run_id, time, harness, false, is_hook, is_work, [(kind, began, ended)],
  '', 0, '', '', '', '', '', time, time, false, false
FROM (
  SELECT workspace, session_id, run_id, time, harness, true AS is_hook, mark IN ('prompt', 'stop') AS is_work,
    if(mark = 'prompt', 'prompt', 'mark') AS kind, time AS began, time AS ended
  FROM merged_session_marks
  UNION ALL
  SELECT workspace, '', run_id, started, '', false, false, 'mark', started, ifNull(finished, started) FROM merged_runs
  UNION ALL
  SELECT workspace, session_id, '', time, '', false, true, if(retried, 'retry', 'failure'), time, time FROM failed_attempts
  UNION ALL
  -- /compact is the user's word too, though no reply answers it. Its request is sent a moment
  -- before the time that the client measures.
  SELECT workspace, session_id, '', time, '', false, false, 'prompt', subtractMilliseconds(time, ifNull(duration_ms + 1000, 0)) AS began, began
  FROM merged_compactions
  WHERE trigger = 'manual');

-- One row per stretch of a subagent's work, and for each main thread, which has no `agent_id`. A
-- subagent's own transcript knows its span best; failing that, it runs from the first sign of life
-- to the last. Each of `spans` is (the record's span, harness, in a transcript, from a hook, is work).
CREATE OR REPLACE VIEW timeline_threads_between AS
WITH countIf(seen_in = 'transcript') > 0 AS has_own_lines
SELECT
  workspace,
  session_id,
  who AS agent_id,
  stretch AS resumed,
  -- Telemetry calls every custom agent "custom".
  coalesce(nullIf(maxIf(type, seen_in != 'call'), ''), nullIf(max(type), ''), 'subagent') AS agent_type,
  max(parent) AS parent_agent_id,
  max(r.shape) AS shape,
  if(has_own_lines, minIf(alive_from, seen_in = 'transcript'), min(alive_from)) AS started_at,
  if(has_own_lines, maxIf(alive_until, seen_in = 'transcript'), max(alive_until)) AS ended_at,
  multiIf(max(is_finished), true, countIf(seen_in IN ('transcript', 'hook')) > 0, false, NULL) AS finished,
  -- A launch in the background says nothing of how long the work took.
  if(finished IS NULL AND countIf(seen_in = 'call') = 0, NULL, toUInt64(dateDiff('millisecond', started_at, ended_at))) AS duration_ms,
  toBool(has_own_lines OR max(from_transcript)) AS in_transcript,
  groupArrayArray(arrayMap(span -> (span, harness, r.in_transcript, is_hook, is_work), r.spans)) AS spans
FROM (
  WITH {filters:Map(String, Array(String))} AS allowed, arrayFilter(id -> id != '', allowed['id']) AS ids
  -- A launch that does not name its agent shares a tool call with the agent's transcript.
  SELECT *, if(agent_id != '' OR call_id = '', agent_id,
    ifNull(nullIf(max(agent_id) OVER (PARTITION BY workspace, session_id, call_id), ''), call_id)) AS who
  FROM timeline_records
  WHERE time >= greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AND time < {until:DateTime64(3, 'UTC')}
    AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace)) AND (has(ids, session_id) OR has(ids, run_id))
) AS r
GROUP BY workspace, session_id, who, stretch;
