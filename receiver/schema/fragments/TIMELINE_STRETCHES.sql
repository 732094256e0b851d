-- The records in scope, grouped by each stretch of a subagent's work. The main thread's have no `who`.
-- A launch that does not name its agent shares a tool call with the agent's transcript.
FROM (
  SELECT *, if(agent_id != '' OR call_id = '', agent_id,
    ifNull(nullIf(max(agent_id) OVER (PARTITION BY workspace, session_id, call_id), ''), call_id)) AS who
  FROM merged_timeline_records
  WHERE {{IN_SCOPE}})
GROUP BY workspace, session_id, who, stretch;
