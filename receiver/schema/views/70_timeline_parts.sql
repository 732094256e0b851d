-- What a timeline is made of. Every timeline view takes the range and `filters`, whose `id` lists
-- the sessions and runs that it covers. {{SCOPE}} passes those three arguments on, and {{IN_SCOPE}}
-- applies them to `time`, `workspace`, `session_id` and `run_id`.

-- These leave out prices, which would take as long to plan as all the rest.
CREATE OR REPLACE VIEW merged_timeline_requests AS
SELECT
  workspace, session_id, attribution.2['run_id'] AS run_id, time, started_at, ended_at, prompted_at,
  subagent_type, in_transcript, machine,
  if(attribution.2['sender'] IN ('', 'sdk'), 'claude-code', attribution.2['sender']) AS harness,
  -- The client's own small calls, as for a title or a side question, are no part of the work.
  match(r.agent_id, '^(aside_question|acompact|aprompt_suggestion)')
    OR (NOT in_transcript AND NOT match(query_source, '^(repl_main_thread|sdk|agent:|$)')) AS is_aside,
  if(is_aside, '', r.agent_id) AS agent_id
FROM merged_requests AS r
WHERE iteration = 0;

CREATE OR REPLACE VIEW merged_timeline_events AS
SELECT workspace, session_id, run_id, time, 'subagent' AS kind, machine, CAST(NULL AS Nullable(DateTime64(3, 'UTC'))) AS finished FROM merged_subagents
UNION ALL SELECT workspace, session_id, run_id, time, 'session_mark', machine, NULL FROM merged_session_marks
UNION ALL SELECT workspace, session_id, run_id, time, 'note', machine, finished_at FROM notes
UNION ALL SELECT workspace, '', run_id, started, 'run', machine, finished FROM merged_runs;

CREATE OR REPLACE VIEW merged_timeline_tools AS
SELECT *, '' AS run_id FROM merged_tool_calls;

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
  SELECT p.workspace AS workspace, p.session_id AS session_id, p.run_id AS run_id, first, last, is_member, part_notes,
    if(s.machine != '', s.machine, p.machine) AS part_machine, s.project AS part_project,
    if(empty(r.path), [p.run_id], r.path) AS path
  FROM (
    SELECT workspace, session_id, run_id, is_member, min(time) AS first, max(until) AS last, max(machine) AS machine,
      countIf(NOT is_member) AS part_notes
    FROM (
      SELECT workspace, session_id, run_id, true AS is_member, time, time AS until, machine
      FROM merged_timeline_requests
      UNION ALL
      -- A session can start a run, and make notes for it, without being part of it.
      SELECT workspace, session_id, run_id, toBool(kind != 'note'), time,
        ifNull(finished, time), machine
      FROM merged_timeline_events
      UNION ALL
      SELECT workspace, session_id, '', true, CAST(ts AS DateTime64(3, 'UTC')), CAST(ts AS DateTime64(3, 'UTC')), host.3
      FROM tool_facts
      WHERE bitTest(sources, 2))
    WHERE time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')}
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
  AND (empty(allowed['project']) OR has(allowed['project'], project));

-- One row per record that bears on the clock. Each of its `spans` is (kind, start, end): a `model`,
-- `tool` or `waiting` span takes time, and any other only shows that the session was alive. The
-- columns from `agent_id` on say what it shows of a subagent.
CREATE OR REPLACE VIEW merged_timeline_records AS
SELECT
  workspace, session_id, run_id, time, harness, in_transcript, false AS is_hook, NOT is_aside AS is_work,
  [(if(started_at IS NULL, 'untimed', 'model'), ifNull(started_at, time), ended_at), ('prompt', prompted_at, prompted_at)] AS spans,
  agent_id, toUInt32(0) AS stretch, 'call' AS seen_in, subagent_type AS type, '' AS parent, '' AS seen_shape, '' AS call_id,
  ifNull(started_at, time) AS alive_from, ended_at AS alive_until, false AS is_finished, in_transcript AS from_transcript
FROM merged_timeline_requests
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
    (multiIf(
      -- Their time is that of the subagent, which has its own spans.
      tool IN ('Agent', 'Task', 'TaskOutput') OR match(tool, '(spawn|wait)_agent$'), 'delegated',
      tool IN ('AskUserQuestion', 'ExitPlanMode', 'request_user_input'), 'waiting',
      'tool'), began, until)],
  agent_id, 0, 'call', '', '', '', '', time, until, false, false
FROM merged_tool_calls
UNION ALL
SELECT
  workspace, session_id, run_id, time, harness, false, false, false, [],
  agent_id, stretch, seen_in, agent_type, parent, shape, call_id, time, last_seen, is_finished, false
FROM merged_subagents
UNION ALL
SELECT
  workspace, session_id, run_id, time, harness, false, true, mark IN ('prompt', 'stop'),
  [(if(mark = 'prompt', 'prompt', 'mark'), time, time)], '', 0, '', '', '', '', '', time, time, false, false
FROM merged_session_marks
UNION ALL
SELECT
  workspace, '', run_id, started, '', false, false, false,
  [('mark', started, ifNull(finished, started))], '', 0, '', '', '', '', '', started, started, false, false
FROM merged_runs
UNION ALL
-- /compact is the user's word too, though no reply answers it. Its request is sent a moment
-- before the time that the client measures.
WITH subtractMilliseconds(time, ifNull(duration_ms + 1000, 0)) AS began
SELECT
  workspace, session_id, '', time, '', false, false, false,
  [('prompt', began, began)], '', 0, '', '', '', '', '', time, time, false, false
FROM merged_compactions
WHERE trigger = 'manual';
