-- Begins each query of this folder that reads request_facts. A line is a transcript's report of a
-- call, and an event is telemetry's. $CHOSEN stands for a condition on the rows to start from.
WITH
  notEmpty(t_calls) OR notEmpty(o_calls) AS is_folded,
  if(is_folded, arrayCount(output -> output != 4294967295, mapValues(t_calls)), bitAnd(sources, 5) = 1) AS lines,
  if(is_folded, length(o_calls), bitTest(sources, 1)) AS events,
  -- As Fact::sessions has them, and 0 for none.
  if(t_origin.3 != '', xxh3(concat(workspace, '/', t_origin.3)), 0) AS line_hash,
  if(bitTest(sources, 1) AND (o_session != '' OR notEmpty(o_calls)), xxh3(concat(workspace, '/', o_session)), 0) AS event_hash,
  [toUInt64(t_counts.2), t_counts.4, t_counts.5 + t_counts.6] AS line_prompt,
  [toUInt64(o_counts.5), o_counts.2, o_counts.3 + o_counts.4] AS event_prompt,
  toBool(t_detail.4 = '' OR arraySum(line_prompt) = 0) AS is_unfinished,
  toBool(o_status = '' AND match(o_query_source, '^(repl_main_thread|sdk|agent:|compact|$)')) AS is_answer,
  chosen AS (SELECT day, request_id FROM request_facts WHERE $CHOSEN)
