-- The calls in [since, until) that `filters` allows: whole quarter-hours as their rollups, and the
-- rest one by one. `filters` maps a column to the values that it may have; no entry, or no values,
-- allows any. `agent` allows a sender too, and `attr` lists custom attributes as `KEY=VALUE`, of which
-- a call must have one for each key. The entries `grain`, `copies` and `on_plan` are for the views below.
CREATE OR REPLACE VIEW rollups_between AS
WITH
  {filters:Map(String, Array(String))} AS allowed,
  ['branch', 'skill', 'plugin', 'mcp_server', 'subagent_type', 'thread', 'billing', 'provider',
    'effort', 'query_source', 'task_type', 'run_type', 'ticket', 'pr', 'run_id', 'parent_run_id'] AS rarer,
  -- No call is outside these, and a shard cannot read a time that is far from them.
  greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')) AS range_start,
  least({until:DateTime64(3, 'UTC')}, toDateTime64(4102444800, 3, 'UTC')) AS range_end,
  toStartOfFifteenMinutes(if(empty(allowed['grain']), addMilliseconds(range_start, 899999), range_end)) AS first_whole,
  toStartOfFifteenMinutes(range_end) AS after_whole
SELECT *
FROM priced_usage
WHERE (grain = 'quarter' AND time >= first_whole AND time < after_whole
    OR grain = 'call' AND time >= range_start AND time < range_end AND (time < first_whole OR time >= after_whole))
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], workspace))
  AND (empty(allowed['machine']) OR has(allowed['machine'], machine))
  AND (empty(allowed['project']) OR has(allowed['project'], project))
  AND (empty(allowed['account']) OR has(allowed['account'], account))
  AND (empty(allowed['owner']) OR has(allowed['owner'], owner))
  AND (empty(allowed['team']) OR has(allowed['team'], team))
  AND (empty(allowed['session_id']) OR has(allowed['session_id'], session_id))
  AND (empty(allowed['model']) OR has(allowed['model'], canonical_model) OR has(allowed['model'], model))
  AND (empty(allowed['sender']) OR has(allowed['sender'], sender))
  AND (empty(allowed['agent']) OR has(allowed['agent'], agent) OR has(allowed['agent'], sender))
  -- These are one condition, since each more adds to the time that every query takes to plan.
  AND (NOT hasAny(mapKeys(allowed), rarer) OR arrayAll((key, name) -> empty(allowed[key]) OR has(allowed[key], name), rarer,
    [branch, skill, plugin, mcp_server, subagent_type, if(is_subagent, 'subagent', 'main'), billing, provider,
      effort, query_source, task_type, run_type, ticket, pr, run_id, parent_run_id]))
  AND (empty(allowed['attr']) OR arrayAll(
    key -> has(allowed['attr'], concat(key, '=', attributes[key])), arrayMap(pair -> substringIndex(pair, '=', 1), allowed['attr'])))
  AND (empty(allowed['on_plan']) OR is_on_plan AND sender != 'codex')
  -- Of the copies of one transcript that are chosen, and that the reader may see, the first counts.
  AND NOT (
    empty(allowed['copies']) AND hasAny(earlier_workspaces, (
      SELECT groupArray(cityHash64(workspace)) FROM workspace_settings
      WHERE empty(allowed['workspace']) OR has(allowed['workspace'], workspace)))
    AND (empty(allowed['machine']) OR hasAny(earlier_machines, arrayMap(name -> cityHash64(name), allowed['machine']))));

-- What drop-downs list. It is quick, since it prices nothing.
CREATE OR REPLACE VIEW usage_names AS
SELECT time, addMilliseconds(time, span_ms) AS last_time, workspace, machine, project, session_id,
  canonical_model AS model, attributes, account, owner, team, sender, agent,
  branch, skill, plugin, mcp_server, subagent_type, if(is_subagent, 'subagent', 'main') AS thread, billing, provider, effort,
  query_source, task_type, run_type, ticket, pr, run_id, parent_run_id
FROM resolved_usage FINAL
WHERE grain = 'quarter' AND is_live;

-- One row per billed call.
CREATE OR REPLACE VIEW usage_between AS
SELECT
  time, workspace,
  -- The exporter puts a tilde after an id that it has had to retract from another call.
  if(toUInt32(ordinal) = 1, trimRight(u.request_id, '~'), concat(u.request_id, '#', toString(toUInt32(ordinal)))) AS request_id,
  toUInt8(u.requests) AS requests,
  session_id, machine, project, branch, model, canonical_model,
  input_tokens, output_tokens, cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens,
  prompt_tokens, total_tokens, thinking_tokens, token_details, web_searches, web_fetches,
  value_usd, input_usd, output_usd, cache_read_usd, cache_write_usd, cache_savings_usd, reported_usd,
  list_value_usd, discount,
  toUInt64(arrayElementOrNull(durations_ms, 1)) AS duration_ms,
  toUInt64(arrayElementOrNull(ttfts_ms, 1)) AS ttft_ms,
  addMilliseconds(time, start_offset_ms) AS started_at,
  addMilliseconds(time, end_offset_ms) AS ended_at,
  addMilliseconds(time, prompt_offset_ms) AS prompted_at,
  in_transcript, in_otel, iteration_kind, stop_reason, status,
  if(is_fast, 'fast', 'standard') AS speed,
  region, service_tier, effort, entry_point, client_version, query_source, cache_miss_cause,
  is_subagent, agent_id, subagent_type, skill, plugin, mcp_server, sender, provider, billing,
  agent, task_type, run_type, ticket, pr, owner, call_outcome, run_id, parent_run_id, attributes, account, team
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = mapUpdate({filters:Map(String, Array(String))}, map('grain', ['call']))) AS u;

-- A WHERE here may pick any one workspace, so each keeps its copy of a transcript.
CREATE OR REPLACE VIEW usage AS
SELECT * FROM ledger.usage_between(since = '1970-01-01', until = '2100-01-01', filters = map('copies', ['all']));

-- The calls that a Claude subscription pays for. Its blocks, limits and plan value count no others.
CREATE OR REPLACE VIEW subscription_usage AS
SELECT * FROM ledger.usage_between(since = '1970-01-01', until = '2100-01-01', filters = map('copies', ['all'], 'on_plan', ['yes']));

-- The accounts that have used a plan.
CREATE OR REPLACE VIEW accounts AS
SELECT workspace, account, arraySort(groupUniqArrayIf(toString(machine), machine != '')) AS machines,
  arrayFilter(name -> name != '', topKWeighted(3)(toString(project), calls)) AS projects, sum(u.requests) AS requests,
  min(time) AS first_request, max(addMilliseconds(time, span_ms)) AS last_request,
  if(max(u.sender = 'codex'), 'codex', 'claude-code') AS sender
FROM resolved_usage AS u FINAL
WHERE grain = 'quarter' AND is_live AND billing != 'metered' AND (is_on_plan OR account != '')
GROUP BY workspace, account;

CREATE OR REPLACE VIEW billing_corrections AS
SELECT workspace, id, fromUnixTimestamp64Milli(since_ms, 'UTC') AS since, fromUnixTimestamp64Milli(until_ms, 'UTC') AS until,
  machine, session_id, billing
FROM corrected_ranges FINAL
WHERE billing != '';

-- Calls that ended well but came with no token counts, from any of their reports.
CREATE OR REPLACE VIEW calls_without_usage AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  request_id,
  host.3 AS machine,
  toString(o_model) AS model,
  o_attribution.2['provider'] AS provider,
  o_attribution.2['agent'] AS agent,
  if(provider = 'anthropic' OR sender != 'sdk',
    'Read each stream to its end, and upgrade the instrumentation.',
    'Pass stream_options: {include_usage: true} with each streamed call, and read it to its end.') AS remedy,
  o_attribution.2['sender'] AS sender
FROM request_facts FINAL
WHERE bitAnd(sources, 59) = 8
  AND (day, request_id) GLOBAL IN (SELECT day, request_id FROM request_facts WHERE bitAnd(sources, 59) = 8 AND day > 0);
