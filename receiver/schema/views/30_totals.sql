-- Totals by day, session, model, project and machine. In each, `value_usd` leaves out the calls
-- that `unpriced_calls` counts, and is NULL if that is all of them.
--
-- A filter on a view's totals cannot reach the rows beneath them. So each is defined as
-- NAME_between, which takes a range and filters, and the plain NAME is that over all history.

CREATE OR REPLACE VIEW days_between AS
SELECT
  toDate(u.time, {timezone:String}) AS day,
  workspace,
  project,
  canonical_model AS model,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
  sender
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
GROUP BY day, workspace, project, canonical_model, sender;

-- Internal. The same in a zone that has no name: from each of `starts`, in Unix seconds, its clocks
-- are so many seconds ahead of UTC.
CREATE OR REPLACE VIEW offset_days_between AS
WITH transform(roundDown(toInt64(toUnixTimestamp(u.time)), {starts:Array(Int64)}), {starts:Array(Int64)}, {offsets:Array(Int64)}, toInt64(0)) AS ahead
SELECT
  toDate(addSeconds(u.time, ahead), 'UTC') AS day,
  workspace,
  project,
  canonical_model AS model,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
  sender
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
GROUP BY day, workspace, project, canonical_model, sender;

-- Calls that name no session are in no row here.
CREATE OR REPLACE VIEW sessions_between AS
SELECT s.* EXCEPT (owner, team, sender), t.title AS title, s.owner AS owner, s.team AS team, s.sender AS sender
FROM (
  SELECT
    workspace,
    session_id,
    min(u.time) AS first_request,
    max(u.last_time) AS last_request,
    argMin(u.machine, (u.time, u.machine)) AS machine,
    argMin(u.project, (u.time, u.project)) AS project,
    argMin(u.owner, (u.time, u.owner)) AS owner,
    argMin(u.team, (u.time, u.team)) AS team,
    argMin(u.sender, (u.time, u.sender)) AS sender,
    argMax(u.branch, (u.last_time, u.branch)) AS branch,
    arraySort(groupUniqArray(toString(u.canonical_model))) AS models,
    sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
    sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
    sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
    cache_read_tokens / nullIf(total_tokens - output_tokens, 0) AS cache_hit_rate,
    ifNull(sumIf(u.value_usd, u.is_subagent), 0) AS subagent_usd,
    maxIf(u.peak_prompt_tokens, NOT u.is_subagent) AS peak_context_tokens
  FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
  WHERE session_id != ''
  GROUP BY workspace, session_id
) AS s
LEFT ANY JOIN session_titles AS t ON s.workspace = t.workspace AND s.session_id = t.session_id
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW sessions AS
SELECT * FROM ledger.sessions_between(since = '1970-01-01', until = '2100-01-01', filters = map());

CREATE OR REPLACE VIEW models_between AS
SELECT
  workspace,
  canonical_model AS model,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
  cache_read_tokens / nullIf(total_tokens - output_tokens, 0) AS cache_hit_rate,
  sum(u.cache_savings_usd) AS cache_savings_usd,
  value_usd * 1e6 / nullIf(sumIf(u.total_tokens, u.value_usd IS NOT NULL), 0) AS usd_per_million_tokens,
  toUInt64(quantileExactOrNullArray(0.5)(u.durations_ms)) AS median_duration_ms,
  toUInt64(quantileExactOrNullArray(0.95)(u.durations_ms)) AS p95_duration_ms
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
GROUP BY workspace, canonical_model;

CREATE OR REPLACE VIEW models AS
SELECT * FROM ledger.models_between(since = '1970-01-01', until = '2100-01-01', filters = map());

CREATE OR REPLACE VIEW projects_between AS
SELECT
  workspace,
  project,
  uniqExactIf(u.session_id, u.session_id != '') AS sessions,
  uniqExactIf(u.branch, u.branch != '') AS branches,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
  cache_read_tokens / nullIf(total_tokens - output_tokens, 0) AS cache_hit_rate,
  max(u.last_time) AS last_request
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
GROUP BY workspace, project;

CREATE OR REPLACE VIEW projects AS
SELECT * FROM ledger.projects_between(since = '1970-01-01', until = '2100-01-01', filters = map());

-- A machine that has uploaded is listed even if it made no call in the range. `share` is of its
-- workspace's value, and `models` starts with the one worth most.
CREATE OR REPLACE VIEW machines_between AS
WITH {filters:Map(String, Array(String))} AS wanted
SELECT
  workspace,
  machine,
  sessions,
  requests,
  input_tokens,
  output_tokens,
  cache_read_tokens,
  cache_write_tokens,
  total_tokens,
  if(unpriced_calls = 0, ifNull(m.value_usd, 0), m.value_usd) AS value_usd,
  unpriced_calls,
  value_usd / nullIf(sum(m.value_usd) OVER (PARTITION BY workspace), 0) AS share,
  arrayReverseSort((model, usd) -> usd, by_model.1, by_model.2) AS models,
  last_request,
  greatest(last_transcript_upload, last_telemetry_upload) AS last_upload,
  multiIf(
    ifNull(is_silent, false), 'silent',
    ifNull(last_request > now() - INTERVAL 15 MINUTE, false), 'active',
    is_silent IS NULL, 'unwatched',
    'idle') AS state
FROM (
  SELECT
    workspace,
    machine,
    uniqExactIf(u.session_id, u.session_id != '') AS sessions,
    sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
    sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
    sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls,
    -- sumMap drops the keys whose sum is zero.
    sumMap([toString(u.canonical_model)], [ifNull(u.value_usd, 0) + 1e-12]) AS by_model,
    maxOrNull(u.last_time) AS last_request
  FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
  GROUP BY workspace, machine
) AS m
FULL JOIN (
  SELECT * FROM uploads
  WHERE (empty(wanted['workspace']) OR has(wanted['workspace'], workspace))
    AND (empty(wanted['machine']) OR has(wanted['machine'], machine))
) AS up USING (workspace, machine)
WHERE last_request IS NOT NULL OR empty(wanted['owner']) AND empty(wanted['team'])
SETTINGS join_use_nulls = 0;

CREATE OR REPLACE VIEW machines AS
SELECT * FROM ledger.machines_between(since = '1970-01-01', until = '2100-01-01', filters = map());

-- Work that was served while a plan was used up, by quarter-hour. `time` is that of its first call.
CREATE OR REPLACE VIEW beyond_plan_between AS
SELECT
  min(u.time) AS time,
  workspace,
  account,
  sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd, sum(u.unpriced_calls) AS unpriced_calls
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = map()) AS u
WHERE billing = 'beyond_plan'
GROUP BY workspace, account, toStartOfFifteenMinutes(u.time);

-- How complete and how certain the ledger is.
CREATE OR REPLACE VIEW quality_between AS
SELECT
  workspace,
  machine,
  canonical_model AS model,
  sum(u.requests) AS requests,
  sumIf(u.requests, in_transcript AND in_otel) AS in_both,
  sumIf(u.requests, NOT in_otel) AS transcript_only,
  sumIf(u.requests, NOT in_transcript) AS telemetry_only,
  sum(u.unpriced_calls) AS unpriced_calls,
  sumIf(u.total_tokens, u.value_usd IS NULL) AS unpriced_tokens,
  sumIf(calls, is_compared) AS compared_calls,
  sum(u.disagreeing_calls) AS disagreeing_calls,
  ifNull(sumIf(comparable_usd, is_compared), 0) AS compared_value_usd,
  ifNull(sumIf(reported_usd, is_compared), 0) AS compared_reported_usd,
  sender
FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}) AS u
GROUP BY workspace, machine, canonical_model, sender;

CREATE OR REPLACE VIEW quality AS
SELECT * FROM ledger.quality_between(since = '1970-01-01', until = '2100-01-01', filters = map());
