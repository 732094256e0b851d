-- Totals by day, session, model, project and machine. In each, `value_usd` leaves out the calls
-- that `unpriced_calls` counts, and is NULL if that is all of them.

CREATE OR REPLACE VIEW days_between AS
SELECT
  toDate(u.time, {timezone:String}) AS day,
  workspace,
  project,
  canonical_model AS model,
  {{AMOUNTS}}
FROM usage AS u
WHERE {{USAGE_IS_CHOSEN}}
GROUP BY day, workspace, project, canonical_model;

CREATE OR REPLACE VIEW sessions_between AS
SELECT s.*, t.title AS title
FROM (
  SELECT
    workspace,
    session_id,
    min(u.time) AS first_request,
    max(u.time) AS last_request,
    argMin(u.machine, (u.time, u.machine)) AS machine,
    argMin(u.project, (u.time, u.project)) AS project,
    argMax(u.branch, (u.time, u.branch)) AS branch,
    arraySort(groupUniqArray(toString(u.canonical_model))) AS models,
    {{AMOUNTS}},
    cache_read_tokens / nullIf(total_tokens - output_tokens, 0) AS cache_hit_rate,
    ifNull(sumIf(u.value_usd, u.is_subagent), 0) AS subagent_usd,
    maxIf(u.prompt_tokens, NOT u.is_subagent) AS peak_context_tokens
  FROM usage AS u
  WHERE {{USAGE_IS_CHOSEN}}
  GROUP BY workspace, session_id
) AS s
LEFT ANY JOIN session_titles AS t ON s.workspace = t.workspace AND s.session_id = t.session_id;

CREATE OR REPLACE VIEW sessions AS
SELECT * FROM sessions_between(since = '1970-01-01', until = '2100-01-01', filters = map());

CREATE OR REPLACE VIEW models_between AS
SELECT
  workspace,
  canonical_model AS model,
  {{AMOUNTS}},
  cache_read_tokens / nullIf(total_tokens - output_tokens, 0) AS cache_hit_rate,
  sum(u.cache_savings_usd) AS cache_savings_usd,
  value_usd * 1e6 / nullIf(sumIf(u.total_tokens, u.value_usd IS NOT NULL), 0) AS usd_per_million_tokens,
  quantileExactOrNull(0.5)(u.duration_ms) AS median_duration_ms,
  quantileExactOrNull(0.95)(u.duration_ms) AS p95_duration_ms
FROM usage AS u
WHERE {{USAGE_IS_CHOSEN}}
GROUP BY workspace, canonical_model;

CREATE OR REPLACE VIEW models AS
SELECT * FROM models_between(since = '1970-01-01', until = '2100-01-01', filters = map());

CREATE OR REPLACE VIEW projects_between AS
SELECT
  workspace,
  project,
  uniqExactIf(u.session_id, u.session_id != '') AS sessions,
  uniqExactIf(u.branch, u.branch != '') AS branches,
  {{AMOUNTS}},
  cache_read_tokens / nullIf(total_tokens - output_tokens, 0) AS cache_hit_rate,
  max(u.time) AS last_request
FROM usage AS u
WHERE {{USAGE_IS_CHOSEN}}
GROUP BY workspace, project;

CREATE OR REPLACE VIEW projects AS
SELECT * FROM projects_between(since = '1970-01-01', until = '2100-01-01', filters = map());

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
    {{AMOUNTS}},
    -- sumMap drops the keys whose sum is zero.
    sumMap([toString(u.canonical_model)], [ifNull(u.value_usd, 0) + 1e-12]) AS by_model,
    maxOrNull(u.time) AS last_request
  FROM usage AS u
  WHERE {{USAGE_IS_CHOSEN}}
  GROUP BY workspace, machine
) AS m
FULL JOIN (
  SELECT * FROM uploads
  WHERE (empty(wanted['workspace']) OR has(wanted['workspace'], workspace))
    AND (empty(wanted['machine']) OR has(wanted['machine'], machine))
) AS up USING (workspace, machine);

CREATE OR REPLACE VIEW machines AS
SELECT * FROM machines_between(since = '1970-01-01', until = '2100-01-01', filters = map());
