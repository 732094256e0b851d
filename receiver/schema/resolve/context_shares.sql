-- What filled the context of some sessions this week.
SELECT
  workspace, session_id, is_subagent, kind, name,
  sum(s.calls) AS calls,
  sum(s.repeats) AS repeats,
  sum(s.added_tokens) AS added_tokens,
  sum(s.prompt_tokens) AS prompt_tokens,
  ifNull(sum(value_usd), 0) AS usd,
  ifNull(sum(s.repeat_usd), 0) AS repeat_usd
FROM context_shares_between(
  since = {now:DateTime('UTC')} - 7 * 86400, until = '2100-01-01',
  filters = map('copies', ['all'], 'session_id', {sessions:Array(String)})) AS s
WHERE kind IN ('prefix', 'tool', 'mcp_server')
GROUP BY workspace, session_id, is_subagent, kind, name
