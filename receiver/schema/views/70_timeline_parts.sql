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
SELECT
  workspace, origin.3 AS session_id, if(kind = 'run', key, labels['run_id']) AS run_id,
  CAST(ts AS DateTime64(3, 'UTC')) AS time, kind, key, host.3 AS machine,
  CAST(numbers AS Map(String, Nullable(Float64))) AS numbers, CAST(labels AS Map(String, String)) AS labels
FROM event_facts FINAL
WHERE kind IN ('subagent', 'session_mark', 'note', 'compaction', 'run');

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
        ifNull(fromUnixTimestamp64Milli(toInt64(numbers['finished_ms']), 'UTC'), time), machine
      FROM merged_timeline_events
      WHERE kind != 'compaction'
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

-- One row per stretch of a subagent's work. Its own transcript knows the span best; failing that,
-- it runs from the first sign of life to the last. `finished` is NULL where no source could tell.
CREATE OR REPLACE VIEW merged_timeline_hops AS
SELECT
  workspace,
  session_id,
  who AS agent_id,
  resumed,
  -- Telemetry calls every custom agent "custom".
  coalesce(nullIf(maxIf(type, seen_in != 'call'), ''), nullIf(max(type), ''), 'subagent') AS agent_type,
  max(parent) AS parent_agent_id,
  max(seen_shape) AS shape,
  countIf(seen_in = 'transcript') > 0 AS has_own_lines,
  if(has_own_lines, minIf(time, seen_in = 'transcript'), min(time)) AS started_at,
  if(has_own_lines, maxIf(until, seen_in = 'transcript'), max(until)) AS ended_at,
  multiIf(max(is_finished), true, countIf(seen_in IN ('transcript', 'hook')) > 0, false, NULL) AS finished,
  -- A launch in the background says nothing of how long the work took.
  if(finished IS NULL AND countIf(seen_in = 'call') = 0, NULL, toUInt64(dateDiff('millisecond', started_at, ended_at))) AS duration_ms,
  toBool(has_own_lines OR max(from_transcript)) AS in_transcript
FROM (
  -- A launch that does not name its agent shares a tool call with the agent's transcript.
  SELECT *, if(agent_id != '', agent_id,
    ifNull(nullIf(max(agent_id) OVER (PARTITION BY workspace, session_id, call_id), ''), call_id)) AS who
  FROM (
    SELECT workspace, session_id, labels['agent_id'] AS agent_id, toUInt32OrZero(splitByChar('/', key)[-1]) AS resumed,
      labels['seen_in'] AS seen_in, labels['agent_type'] AS type, labels['parent'] AS parent,
      labels['shape'] AS seen_shape, labels['call_id'] AS call_id, time,
      fromUnixTimestamp64Milli(toInt64(assumeNotNull(numbers['at_ms'])), 'UTC') AS until,
      toUInt64(assumeNotNull(numbers['progress'])) % 2 = 1 AS is_finished, false AS from_transcript
    FROM merged_timeline_events
    WHERE kind = 'subagent' AND {{IN_SCOPE}}
    UNION ALL
    SELECT workspace, session_id, agent_id, 0, 'call', subagent_type, '', '', '', ifNull(started_at, time), ended_at, false, in_transcript
    FROM merged_timeline_requests
    WHERE agent_id != '' AND {{IN_SCOPE}}
    UNION ALL
    SELECT workspace, session_id, agent_id, 0, 'call', '', '', '', '', time, ifNull(ended_at, time), false, false
    FROM merged_timeline_tools
    WHERE agent_id != '' AND {{IN_SCOPE}}))
GROUP BY workspace, session_id, who, resumed;

-- Every span, in Unix milliseconds. A `model`, `tool`, `waiting` or `subagent` span takes time; any
-- other only shows that the session was alive. The wait before a prompt starts where the
-- session's work last stopped.
CREATE OR REPLACE VIEW merged_timeline_spans AS
WITH
  max(if(is_work, to_ms, NULL)) OVER earlier AS stopped_ms,
  min(toNullable(from_ms)) OVER earlier AS opened_ms
SELECT
  workspace, session_id, harness, in_transcript, is_hook,
  if(what = 'prompt', 'waiting', what) AS kind,
  if(what = 'prompt', least(from_ms, coalesce(stopped_ms, opened_ms, from_ms)), from_ms) AS start_ms,
  to_ms AS end_ms
FROM (
  SELECT workspace, session_id, harness, in_transcript, is_hook, span.1 AS what,
    toUnixTimestamp64Milli(assumeNotNull(span.2)) AS from_ms, toUnixTimestamp64Milli(assumeNotNull(span.3)) AS to_ms, is_work
  FROM (
    SELECT workspace, session_id, harness, in_transcript, false AS is_hook, NOT is_aside AS is_work, arrayJoin([
      (if(started_at IS NULL, 'untimed', 'model'), ifNull(started_at, time), ended_at),
      ('prompt', prompted_at, prompted_at)]) AS span
    FROM merged_timeline_requests
    WHERE {{IN_SCOPE}}
    UNION ALL
    WITH
      ifNull(ended_at, time) AS until,
      greatest(time, subtractMilliseconds(until, ifNull(duration_ms, 0))) AS began
    SELECT workspace, session_id, '', in_transcript, in_hook, true, arrayJoin([
      -- Telemetry alone does not say when the question was put.
      (if(startsWith(decided_by, 'user') AND (in_transcript OR in_hook), 'waiting', 'queued'), time, began),
      (multiIf(
        -- Their time is that of the subagent, which has its own spans.
        tool IN ('Agent', 'Task', 'TaskOutput') OR match(tool, '(spawn|wait)_agent$'), 'delegated',
        tool IN ('AskUserQuestion', 'ExitPlanMode', 'request_user_input'), 'waiting',
        'tool'), began, until)])
    FROM merged_timeline_tools
    WHERE {{IN_SCOPE}}
    UNION ALL
    SELECT workspace, session_id, '', in_transcript, false, true, ('subagent', started_at, ended_at)
    FROM merged_timeline_hops({{SCOPE}})
    UNION ALL
    -- /compact is the user's word too, though no reply answers it. Its request is sent a moment
    -- before the time that the client measures.
    WITH subtractMilliseconds(time, toUInt64(ifNull(numbers['duration_ms'] + 1000, 0))) AS began
    SELECT workspace, session_id, labels['harness'], false, kind = 'session_mark', labels['mark'] IN ('prompt', 'stop'), (
      if(kind = 'compaction' OR labels['mark'] = 'prompt', 'prompt', 'mark'), began,
      ifNull(fromUnixTimestamp64Milli(toInt64(numbers['finished_ms']), 'UTC'), began))
    FROM merged_timeline_events
    WHERE (kind IN ('session_mark', 'run') OR labels['trigger'] = 'manual') AND {{IN_SCOPE}})
  WHERE span.2 IS NOT NULL)
WINDOW earlier AS (
  PARTITION BY workspace, session_id ORDER BY from_ms, what != 'prompt', to_ms ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);
