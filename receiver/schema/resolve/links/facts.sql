-- The chosen rows, as links::Fact.
SELECT
  workspace, day, request_id, sources, host.3 AS machine, toUnixTimestamp64Micro(written) AS written_micros,
  toUnixTimestamp64Milli(ts) AS time, quarters, t_calls, o_calls, call_ends,
  t_origin.3 AS line_session, t_model AS line_model, line_prompt, t_counts.3 AS line_output,
  time + greatest(t_to_end_ms, 0) AS line_end, t_origin.2 AS line_received, toBool(t_agent.1 = 1) AS line_is_subagents,
  toBool(t_origin.1 > 0) AS is_copy, is_unfinished,
  o_session AS event_session, o_model AS event_model, event_prompt, (o_counts.1, 0, o_duration_ms, o_cost_nanos) AS event,
  toBool(o_agent_id != '' OR o_agent_type != '') AS event_is_subagents, is_answer
FROM request_facts FINAL
WHERE (day, request_id) GLOBAL IN (SELECT * FROM chosen) AND iteration = 0 AND ($CHOSEN)
