-- `usage` with each call's outcome: its own if it had one, else its run's.
CREATE OR REPLACE VIEW agent_usage_between AS
SELECT u.*, if(u.call_outcome != '', u.call_outcome, r.run_outcome) AS outcome
{{AGENT_CALLS}};

CREATE OR REPLACE VIEW agent_usage AS
SELECT * FROM agent_usage_between(since = '1970-01-01', until = '2100-01-01', filters = map());

-- Totals for each value of a dimension, or of a custom attribute given as `attr:KEY`. The cost of
-- a success includes that of the failures beside it.
CREATE OR REPLACE VIEW breakdown_between AS
WITH {dimension:String} AS chosen, if(u.call_outcome != '', u.call_outcome, r.run_outcome) AS outcome
SELECT
  workspace,
  multiIf(
    chosen = 'agent', agent, chosen = 'task_type', task_type, chosen = 'run_type', run_type,
    chosen = 'ticket', ticket, chosen = 'pr', pr, chosen = 'owner', owner, chosen = 'outcome', outcome,
    chosen = 'run_id', run_id, chosen = 'parent_run_id', parent_run_id,
    chosen = 'query_source', query_source, chosen = 'billing', billing,
    chosen = 'sender', sender, chosen = 'provider', provider,
    attributes[substring(chosen, 6)]) AS name,
  {{AMOUNTS}},
  sum(if(billing = 'metered', u.value_usd, 0)) AS metered_usd,
  sum(if(billing = 'metered', 0, u.value_usd)) AS subscription_usd,
  uniqExactIf(run_id, run_id != '') AS runs,
  uniqExactIf(run_id, run_id != '' AND outcome = 'success') AS successes,
  sumIf(u.value_usd, run_id != '') / nullIf(successes, 0) AS usd_per_success
{{AGENT_CALLS}}
GROUP BY workspace, name;

-- Calls that ended well but came with no token counts, from any of their reports. They are not
-- in `usage`.
CREATE OR REPLACE VIEW calls_without_usage AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  request_id,
  host.3 AS machine,
  toString(o_model) AS model,
  o_attribution.2['provider'] AS provider,
  o_attribution.2['agent'] AS agent,
  if(provider = 'anthropic' OR o_attribution.2['sender'] != 'sdk',
    'Read each stream to its end, and upgrade the instrumentation.',
    'Pass stream_options: {include_usage: true} with each streamed call, and read it to its end.') AS remedy
FROM request_facts FINAL
WHERE bitAnd(sources, 59) = 8 AND day > 0
SETTINGS use_skip_indexes_if_final = 1, use_skip_indexes_if_final_exact_mode = 1;
