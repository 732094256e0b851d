-- Other agents' lines, and the events that could be their twins: those of a chosen row's size, up to
-- two days from one. The result is that of links::Twin.
,
  t_sender != '' AS is_line,
  if(is_line, (arraySum(line_prompt), t_counts.3), (arraySum(event_prompt), o_counts.1)) AS size,
  iteration = 0 AND (is_line OR bitTest(sources, 3)) AS is_candidate,
  if(is_line, toString(t_sender), o_attribution.2['sender']) AS sender,
  if(is_line, t_origin.3, CAST(o_session AS String)) AS session,
  -- Only Copilot's files have shares of a total, whose twins can be any events of their session.
  if(sender = 'copilot', [cityHash64(size), cityHash64(session)], [cityHash64(size)]) AS ties,
  wanted AS (
    SELECT workspace, arrayJoin(ties) FROM request_facts FINAL
    WHERE (day, request_id) GLOBAL IN (SELECT * FROM chosen) AND is_candidate
      AND if(sender = 'copilot', 0, cityHash64(size) % {parts:UInt64}) = {part:UInt64}),
  near AS (
    SELECT arrayJoin(keys)
    FROM (
      SELECT groupUniqArray((day, request_id)) AS keys
      FROM request_facts ARRAY JOIN ties AS tie
      WHERE toInt64(toUInt32(ts)) BETWEEN 900 * ({first:Int64} - 193) AND 900 * ({last:Int64} + 193)
        AND is_candidate AND (workspace, tie) GLOBAL IN (SELECT * FROM wanted)
      GROUP BY workspace, tie
      HAVING min(is_line) != max(is_line)))
SELECT
  workspace, day, request_id, toUnixTimestamp64Micro(written) AS written_micros, size,
  toBool(is_line) AS is_line_of_file,
  toBool(if(is_line, bitAnd(sources, 5) = 1, bitAnd(sources, 56) = 24)) AS is_counted,
  toBool(t_detail.4 = 'share_of_total') AS is_share,
  sender,
  session,
  t_agent.2 AS agent_id,
  toUnixTimestamp64Milli(ts) + greatest(t_to_end_ms, 0) AS ended,
  t_from_start_ms AS took_ms,
  (o_counts.1, 0, o_duration_ms, o_cost_nanos) AS event,
  toBool((day, request_id, workspace) GLOBAL IN (
    SELECT day, request_id, workspace FROM call_links FINAL
    WHERE (day, request_id) GLOBAL IN (SELECT * FROM near) AND is_live AND bitAnd(sources, 24) = 24)) AS is_linked
FROM request_facts FINAL
WHERE (day, request_id) GLOBAL IN (SELECT * FROM near) AND iteration = 0
