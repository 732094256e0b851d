-- Adds up the calls of some quarter-hours. Their present rollups are read too, and count for
-- nothing, so that one whose calls have all gone is marked as empty.
INSERT INTO resolved_usage (
  workspace, session_id, machine, project, branch, model, canonical_model, price_class, is_fast, in_transcript, in_otel,
  effort, query_source, is_subagent, subagent_type, skill, plugin, mcp_server, sender, provider, billing, account, is_on_plan,
  agent, task_type, run_type, ticket, pr, owner, person, team, call_outcome, run_id, parent_run_id, attributes, earlier_workspaces,
  earlier_machines, ordinal, grain, version, is_live, time, span_ms, calls, requests, input_tokens, output_tokens,
  cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens, thinking_tokens, audio_input_tokens,
  audio_output_tokens, image_output_tokens, web_searches, web_fetches, reported_nanos, durations_ms, ttfts_ms,
  peak_prompt_tokens, disagreeing_calls, discount)
WITH
  grain = 'call' AS is_call,
  (workspace, session_id, machine, project, branch, model, canonical_model, price_class, is_fast, in_transcript, in_otel,
    effort, query_source, is_subagent, subagent_type, skill, plugin, mcp_server, sender, provider, billing, account, is_on_plan,
    agent, task_type, run_type, ticket, pr, owner, person, team, call_outcome, run_id, parent_run_id, attributes, earlier_workspaces,
    earlier_machines) AS dimensions,
  -- These tokens may have no price, which must not spread to other calls.
  (audio_input_tokens > 0, audio_output_tokens > 0, image_output_tokens > 0, reported_nanos IS NULL) AS kinds,
  if(countIf(is_call) > 0, minIf(time, is_call), min(time)) AS first_call
SELECT
  untuple(any(dimensions)),
  cityHash64(dimensions, kinds, discount) AS hash,
  'quarter',
  {version:UInt64},
  countIf(is_call) > 0,
  first_call,
  greatest(0, dateDiff('millisecond', first_call, maxIf(time, is_call))),
  countIf(is_call),
  sumIf(requests, is_call),
  sumIf(input_tokens, is_call),
  sumIf(output_tokens, is_call),
  sumIf(cache_read_tokens, is_call),
  sumIf(cache_write_5m_tokens, is_call),
  sumIf(cache_write_1h_tokens, is_call),
  sumIf(thinking_tokens, is_call),
  sumIf(audio_input_tokens, is_call),
  sumIf(audio_output_tokens, is_call),
  sumIf(image_output_tokens, is_call),
  sumIf(web_searches, is_call),
  sumIf(web_fetches, is_call),
  sumIf(reported_nanos, is_call),
  arraySort(groupArrayArrayIf(durations_ms, is_call)),
  arraySort(groupArrayArrayIf(ttfts_ms, is_call)),
  maxIf(peak_prompt_tokens, is_call),
  sumIf(disagreeing_calls, is_call),
  any(discount)
FROM priced_usage
WHERE toStartOfFifteenMinutes(time) IN {quarters:Array(DateTime('UTC'))}
  AND (empty({workspaces:Array(String)}) OR workspace IN {workspaces:Array(String)})
GROUP BY toStartOfFifteenMinutes(time), hash
