-- The sessions that have a report with no request id, or one that could be its twin, where one of the
-- two is chosen. It may find too many, but none that analysis/src/links could pair may be missing.
,
  without_ids AS (
    SELECT workspace, toUInt32(quarter + arrayJoin([-1, 0, 1]))
    FROM request_facts ARRAY JOIN quarters AS quarter
    WHERE day = 0 AND startsWith(request_id, '~') AND quarter BETWEEN {first:Int64} - 1 AND {last:Int64} + 1),
  near AS (
    SELECT day, request_id
    FROM request_facts ARRAY JOIN quarters AS quarter
    WHERE quarter BETWEEN {first:Int64} - 1 AND {last:Int64} + 1 AND (workspace, quarter) GLOBAL IN (SELECT * FROM without_ids)),
  -- (1 a line with no event, 2 an event with no line, 3 any line with no id; what twins have in common)
  arrayConcat(
    arrayFilter(tie -> tie.2 != 0, [
      (1, if(lines > events AND arraySum(line_prompt) > 0, cityHash64(t_model, line_prompt), 0)),
      (2, if(events > lines AND arraySum(event_prompt) > 0, cityHash64(o_model, event_prompt), 0)),
      (1, if(lines > events AND is_unfinished, cityHash64(t_model, line_hash), 0)),
      (2, if(events > lines AND (is_answer OR arraySum(event_prompt) = 0), cityHash64(o_model, event_hash), 0)),
      (1, if(lines > events AND is_folded AND arraySum(line_prompt) = 0, cityHash64(t_model), 0)),
      (2, if(events > lines AND is_answer, cityHash64(o_model), 0))]),
    arrayMap(message -> (3, if(message = xxh3(''), cityHash64(3, t_model, line_prompt), message)), mapKeys(t_calls))) AS ties
SELECT DISTINCT arrayJoin(sessions) AS session
FROM (
  SELECT groupUniqArray(its_session) AS sessions
  FROM (
    SELECT
      workspace, request_id, is_folded AS has_no_id, toBool($CHOSEN) AS is_chosen, arrayJoin(ties) AS tie,
      if(tie.1 = 2, event_hash, line_hash) AS its_session,
      -- Neighbouring quarter-hours meet in one of these.
      arrayJoin(arrayDistinct(arrayFlatten(arrayMap(quarter -> [toUInt64(quarter), quarter + 1], quarters)))) AS half_hour
    FROM request_facts FINAL
    WHERE (day, request_id) GLOBAL IN (SELECT * FROM near) AND iteration = 0 AND bitAnd(sources, 56) = 0)
  GROUP BY workspace, tie.2, half_hour
  HAVING groupBitOr(tie.1) = 3 AND min(request_id) != max(request_id) AND max(has_no_id) AND max(is_chosen))
