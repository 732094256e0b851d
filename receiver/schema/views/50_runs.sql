-- Each run with its `path`, the ids from its root down to itself, and when each of those began.
-- A run that is its own ancestor, or is over 64 levels down, counts as a root.
CREATE OR REPLACE VIEW merged_run_tree AS
WITH RECURSIVE descent AS (
  SELECT workspace, run_id, [run_id] AS path, [started] AS starts FROM merged_runs WHERE parent_run_id = ''
  UNION ALL
  SELECT child.workspace, child.run_id, arrayPushBack(parent.path, child.run_id), arrayPushBack(parent.starts, child.started)
  FROM merged_runs AS child
  JOIN descent AS parent ON child.workspace = parent.workspace AND child.parent_run_id = parent.run_id
  WHERE length(parent.path) < 64
)
SELECT r.*, if(empty(d.path), [r.run_id], d.path) AS path, if(empty(d.path), [r.started], d.starts) AS path_started
FROM merged_runs AS r
LEFT ANY JOIN descent AS d ON r.workspace = d.workspace AND r.run_id = d.run_id
SETTINGS join_use_nulls = 0;

-- The runs that began, or had calls at or below them, in the range. Amounts include those of the
-- runs below, so add up only rows of one depth, or `own_value_usd`.
CREATE OR REPLACE VIEW runs_between AS
WITH {filters:Map(String, Array(String))} AS allowed
SELECT
  r.*,
  r.path[1] AS root_run_id,
  length(r.path) - 1 AS depth,
  requests,
  total_tokens,
  if(calls = 0, 0, tree_usd) AS value_usd,
  if(own_calls = 0, 0, own_usd) AS own_value_usd,
  unpriced_calls
FROM merged_run_tree AS r
LEFT ANY JOIN (
  SELECT
    own.workspace AS tree_workspace,
    ancestor,
    sum(own.n) AS calls,
    sumIf(own.n, ancestor = own.run_id) AS own_calls,
    sum(own.n_requests) AS requests,
    sum(own.tokens) AS total_tokens,
    sum(own.usd) AS tree_usd,
    sumIf(own.usd, ancestor = own.run_id) AS own_usd,
    sum(own.unpriced) AS unpriced_calls
  FROM (
    SELECT workspace, run_id, sum(calls) AS n, sum(requests) AS n_requests, sum(total_tokens) AS tokens,
      sum(value_usd) AS usd, sum(unpriced_calls) AS unpriced
    FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
    WHERE run_id != ''
    GROUP BY workspace, run_id
  ) AS own
  JOIN (SELECT workspace, run_id, arrayJoin(path) AS ancestor FROM merged_run_tree) AS above
    ON own.workspace = above.workspace AND own.run_id = above.run_id
  GROUP BY tree_workspace, ancestor
) AS t ON r.workspace = t.tree_workspace AND r.run_id = t.ancestor
WHERE calls > 0 OR (
  started >= {since:DateTime64(3, 'UTC')} AND started < {until:DateTime64(3, 'UTC')}
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], r.workspace))
  AND (empty(allowed['machine']) OR has(allowed['machine'], r.machine))
  AND (empty(allowed['owner']) OR has(allowed['owner'], r.owner)) AND (empty(allowed['agent']) OR has(allowed['agent'], r.agent))
  AND NOT mapExists((key, names) -> key NOT IN ('workspace', 'machine', 'owner', 'agent') AND notEmpty(names), allowed))
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW runs AS
SELECT * FROM ledger.runs_between(since = '1970-01-01', until = '2100-01-01', filters = map());

-- `usage` with each call's outcome: its own if it had one, else its run's.
CREATE OR REPLACE VIEW agent_usage_between AS
SELECT u.*, if(u.call_outcome != '', u.call_outcome, r.run_outcome) AS outcome
FROM ledger.usage_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
LEFT ANY JOIN (SELECT workspace AS run_workspace, run_id AS run, outcome AS run_outcome FROM merged_runs) AS r
  ON u.workspace = r.run_workspace AND u.run_id = r.run
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW agent_rollups_between AS
SELECT u.*, if(u.call_outcome != '', u.call_outcome, r.run_outcome) AS outcome
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
LEFT ANY JOIN (SELECT workspace AS run_workspace, run_id AS run, outcome AS run_outcome FROM merged_runs) AS r
  ON u.workspace = r.run_workspace AND u.run_id = r.run
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW agent_usage AS
SELECT * FROM ledger.agent_usage_between(since = '1970-01-01', until = '2100-01-01', filters = map());

-- Internal. Rollups with their `name` in a dimension, or in a custom attribute given as `attr:KEY`.
CREATE OR REPLACE VIEW named_rollups_between AS
WITH {dimension:String} AS chosen
SELECT
  *,
  multiIf(
    chosen = 'agent', agent, chosen = 'task_type', task_type, chosen = 'run_type', run_type,
    chosen = 'ticket', ticket, chosen = 'pr', pr, chosen = 'owner', owner, chosen = 'outcome', outcome,
    chosen = 'run_id', run_id, chosen = 'parent_run_id', parent_run_id,
    chosen = 'query_source', query_source, chosen = 'billing', billing,
    chosen = 'team', team, chosen = 'project', project, chosen = 'branch', branch, chosen = 'machine', machine,
    chosen = 'model', canonical_model, chosen = 'account', account, chosen = 'session_id', session_id,
    chosen = 'sender', sender, chosen = 'provider', provider, chosen = 'workspace', workspace,
    chosen = 'skill', skill, chosen = 'plugin', plugin, chosen = 'mcp_server', mcp_server, chosen = 'effort', effort,
    chosen = 'subagent_type', subagent_type, chosen = 'thread', if(is_subagent, 'subagent', 'main'),
    attributes[substring(chosen, 6)]) AS name
FROM ledger.agent_rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))});

-- Totals for each of those names. The cost of a success includes that of the failures beside it.
CREATE OR REPLACE VIEW breakdown_between AS
SELECT
  workspace,
  name,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
  sum(if(billing = 'metered', u.value_usd, 0)) AS metered_usd,
  sum(if(billing = 'subscription', u.value_usd, 0)) AS subscription_usd,
  sum(if(billing = 'beyond_plan', u.value_usd, 0)) AS beyond_plan_usd,
  uniqExactIf(run_id, run_id != '') AS runs,
  uniqExactIf(run_id, run_id != '' AND outcome = 'success') AS successes,
  sumIf(u.value_usd, run_id != '') / nullIf(successes, 0) AS usd_per_success
FROM ledger.named_rollups_between(dimension = {dimension:String}, since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
GROUP BY workspace, name;
