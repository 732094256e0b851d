-- One row per tool call, whichever of the transcript, telemetry and a hook saw it. `time` is when
-- the model asked for it; `duration_ms` leaves out a wait for permission where a source knows it.
CREATE OR REPLACE VIEW merged_tool_calls AS
WITH
  toUnixTimestamp64Milli(ts) AS asked_ms,
  multiIf(t_span_ms >= 0, asked_ms + t_span_ms, toUnixTimestamp64Milli(o_ended) > 0, toUnixTimestamp64Milli(o_ended), NULL) AS ended_ms
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  session_id,
  host,
  call_hash,
  toString(f.tool) AS tool,
  CAST(f.agent_id AS String) AS agent_id,
  toString(f.decision) AS decision,
  toString(f.decided_by) AS decided_by,
  fromUnixTimestamp64Milli(ended_ms, 'UTC') AS ended_at,
  toUInt64(multiIf(
    o_duration_ms >= 0, o_duration_ms,
    f.decision = 'reject' OR ended_ms IS NULL, NULL,
    -- A hook that saw only the end.
    sources = 4 AND ended_ms = asked_ms, NULL,
    greatest(ended_ms - asked_ms - greatest(t_held_ms, 0), 0))) AS duration_ms,
  if(outcome = 0, NULL, toBool(outcome = 1)) AS success,
  toBool(f.is_test) AS is_test,
  arraySort(CAST(f.programs AS Array(String))) AS programs,
  if(file_hash = 0, '', concat('h-', leftPad(lower(hex(toUInt64(file_hash))), 16, '0'))) AS file_id,
  if(f.file_bytes >= 0, toUInt64(f.file_bytes), NULL) AS file_bytes,
  toUInt64(nullIf(if(t_result_bytes > 0 OR t_result_images > 0, t_result_bytes, o_result_bytes), 0)) AS result_bytes,
  toUInt64(t_result_images) AS result_images,
  toBool(bitTest(sources, 0)) AS in_transcript,
  toBool(bitTest(sources, 1)) AS in_otel,
  toBool(bitTest(sources, 2)) AS in_hook
FROM (
  SELECT session_id, call_hash, workspace, ts, sources, host, tool, agent_id, decision, decided_by, outcome, is_test,
    programs, file_hash, o_ended, o_duration_ms, t_span_ms, t_held_ms, file_bytes, t_result_bytes, t_result_images, o_result_bytes
  FROM tool_facts FINAL
  WHERE session_id GLOBAL NOT IN (SELECT arrayJoin([telemetry_id, transcript_id]) FROM resumed_sessions)
  UNION ALL
  -- A resumed session's calls are stored under both its ids, and merge as their table would have it.
  SELECT if(ifNull(transcript_id, '') = '', session_id, assumeNotNull(transcript_id)) AS its_session, call_hash, workspace,
    min(ts), groupBitOr(sources), min(host), max(tool), max(agent_id), max(decision), max(decided_by), max(outcome), max(is_test),
    groupUniqArrayArray(programs), max(file_hash), max(o_ended), max(o_duration_ms), max(t_span_ms), max(t_held_ms), max(file_bytes),
    max(t_result_bytes), max(t_result_images), max(o_result_bytes)
  FROM (SELECT * FROM tool_facts WHERE session_id GLOBAL IN (SELECT arrayJoin([telemetry_id, transcript_id]) FROM resumed_sessions)) AS t
  LEFT ANY JOIN resumed_sessions ON workspace = resumed_in AND session_id = telemetry_id
  GROUP BY its_session, call_hash, workspace
) AS f;

CREATE OR REPLACE VIEW tool_calls AS
SELECT
  time,
  t.workspace AS workspace,
  t.session_id AS session_id,
  if(host.1 = 0 OR s.machine = '', host.3, s.machine) AS machine,
  s.project AS project,
  call_hash,
  tool,
  agent_id,
  decision,
  decided_by,
  ended_at,
  duration_ms,
  success,
  is_test,
  programs,
  file_id,
  file_bytes,
  in_transcript,
  in_otel,
  in_hook,
  owner,
  team,
  result_bytes,
  result_images
FROM merged_tool_calls AS t
LEFT ANY JOIN session_owners ON t.workspace = owned_in AND t.session_id = owned_session
LEFT ANY JOIN merged_sessions AS s ON t.workspace = s.workspace AND t.session_id = s.session_id
SETTINGS join_use_nulls = 0;
