-- Other coding agents' files. Each column is empty for Claude Code's.

-- The agent whose file reported the request, and who that file says served it.
ALTER TABLE request_facts
  ADD COLUMN IF NOT EXISTS t_sender SimpleAggregateFunction(max, LowCardinality(String)),
  ADD COLUMN IF NOT EXISTS t_provider SimpleAggregateFunction(max, LowCardinality(String));

-- The agent whose files reported anything of the session.
ALTER TABLE session_facts ADD COLUMN IF NOT EXISTS sender SimpleAggregateFunction(max, LowCardinality(String));
