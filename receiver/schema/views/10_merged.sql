-- The merge rules. Views named merged_* are internal: the public views build on them.

CREATE OR REPLACE VIEW merged_sessions AS
SELECT workspace, session_id, host.3 AS machine, place.3 AS project, place.4 AS branch,
  attribution.3 AS first_attribution, CAST(ticket AS String) AS prompt_ticket
FROM session_facts FINAL;

-- One row per call. Calls that had no request id share a row of request_facts when their
-- prompts were the same size; they are unfolded here, and the two sources' calls are paired in
-- order of output.
CREATE OR REPLACE VIEW merged_requests AS
WITH
  arrayReverseSort(arrayFilter(output -> output != 4294967295, mapValues(t_calls))) AS t_outputs,
  arrayReverseSort(o_calls) AS o_events,
  bitAnd(sources, 2) = 2 OR bitAnd(sources, 56) = 24 AS has_telemetry,
  notEmpty(t_calls) OR notEmpty(o_calls) AS folded,
  toBool(if(folded, nth <= length(t_outputs), bitAnd(sources, 5) = 1)) AS t,
  toBool(if(folded, nth <= length(o_calls), has_telemetry)) AS o,
  if(folded, t_outputs[nth], t_counts.3) AS t_output,
  if(folded, o_events[nth].1, o_counts.1) AS o_output,
  if(folded, o_events[nth].3, o_duration_ms) AS duration,
  if(folded, o_events[nth].4, o_cost_nanos) AS cost,
  addMilliseconds(time, greatest(t_to_end_ms, 0)) AS last_line
SELECT
  -- CAST, unlike toDateTime64, lets a filter on time reach the index.
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  if(nth = 1, f.request_id, concat(f.request_id, '#', toString(nth))) AS request_id,
  iteration,
  t AS in_transcript,
  o AS in_otel,
  if(o_session != '', CAST(o_session AS String), t_origin.3) AS session_id,
  t_origin.3 AS transcript_session,
  host.1 AS machine_rank,
  host.3 AS machine,
  if(t, t_origin.4, '') AS project,
  if(t, t_origin.5, '') AS branch,
  toLowCardinality(if(t, toString(t_model), toString(o_model))) AS model,
  toUInt64(if(t, t_counts.2, o_counts.5)) AS input_tokens,
  toUInt64(greatest(if(t, t_output, 0), o_output)) AS output_tokens,
  toUInt64(if(t, t_counts.4, o_counts.2)) AS cache_read_tokens,
  toUInt64(if(t, t_counts.5, o_counts.4)) AS cache_write_5m_tokens,
  toUInt64(if(t, t_counts.6, o_counts.3)) AS cache_write_1h_tokens,
  toUInt64(if(t AND nth = 1, t_counts.7, 0)) AS web_searches,
  if(t, t_counts.8, o_counts.6) AS pricing,
  toUInt64(if(t AND nth = 1, t_detail.2, o_token_details['reasoning'])) AS thinking_tokens,
  toUInt64(if(t AND nth = 1, t_detail.3, 0)) AS web_fetches,
  CAST(o_token_details AS Map(String, UInt32)) AS token_details,
  o_attribution AS attribution,
  if(t, t_detail.4, '') AS stop_reason,
  if(t, t_detail.5, '') AS region,
  if(t, t_detail.6, '') AS service_tier,
  t_detail.7 AS iteration_kind,
  if(o_agent_id != '' OR NOT t, CAST(o_agent_id AS String), t_agent.2) AS agent_id,
  -- Telemetry calls every custom agent "custom", so the transcript's name comes first.
  if(t AND t_agent.3 != '', t_agent.3, toString(o_agent_type)) AS subagent_type,
  toBool(o_agent_id != '' OR o_agent_type != '' OR (t AND t_agent.1 = 1)) AS is_subagent,
  if(t_skill != '', toString(t_skill), toString(o_skill)) AS skill,
  if(t_plugin != '', toString(t_plugin), toString(o_plugin)) AS plugin,
  if(t_mcp_server != '', toString(t_mcp_server), toString(o_mcp_server)) AS mcp_server,
  toString(effort) AS effort,
  toString(t_entry_point) AS entry_point,
  toString(client_version) AS client_version,
  toString(o_query_source) AS query_source,
  toString(o_status) AS status,
  toString(o_cache_miss_cause) AS cache_miss_cause,
  if(o AND duration >= 0, toUInt64(duration), NULL) AS duration_ms,
  subtractMilliseconds(last_line, coalesce(nullIf(toInt64(t_from_start_ms), -1), toInt64(duration_ms))) AS started_at,
  -- A stream stays open after its last block, which only telemetry sees.
  greatest(last_line, ifNull(addMilliseconds(started_at, duration_ms), last_line)) AS ended_at,
  subtractMilliseconds(last_line, nullIf(toInt64(t_from_prompt_ms), -1)) AS prompted_at,
  if(o AND o_ttft_ms >= 0, toUInt64(o_ttft_ms), NULL) AS ttft_ms,
  if(o AND cost >= 0, cost / 1e9, NULL) AS reported_usd
FROM request_facts AS f FINAL
ARRAY JOIN range(1, 1 + toUInt32(multiIf(
  folded, greatest(length(t_outputs), length(o_calls)),
  iteration > 0, bitAnd(sources, 5) = 1 AND t_counts.2 + t_counts.3 + t_counts.4 + t_counts.5 + t_counts.6 > 0,
  bitAnd(sources, 5) = 1 OR has_telemetry))) AS nth
SETTINGS use_skip_indexes_if_final = 1, use_skip_indexes_if_final_exact_mode = 1;
