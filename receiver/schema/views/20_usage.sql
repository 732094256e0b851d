-- One row per billed call, priced at its own model and date. An unknown price is NaN until
-- the last step, and NULL from there. Planning costs a query more than a month of rows does, and
-- grows with each use of an alias, so the factor is applied once.
CREATE OR REPLACE VIEW usage AS
WITH
  if(in_otel, r.attribution.2, s.first_attribution.2) AS dimensions,
  -- LowCardinality has the pattern tried once for each branch, not for each row.
  CAST(upper(replaceRegexpOne(toLowCardinality(branch), {{TICKET_IN_BRANCH}}, '\\1\\2')) AS String) AS branch_ticket,
  p.long_prompt_above > 0 AND prompt_tokens > p.long_prompt_above AS long_prompt,
  multiIf(p.model = '', nan, bitTest(r.pricing, 0), p.fast_factor, bitTest(r.pricing, 2), p.batch_factor, 1)
    * if(bitTest(r.pricing, 1), p.us_factor, 1)
    * multiIf(r.endpoint = 'us-gov', p.government_factor, r.endpoint != '', p.regional_factor, 1)
    * if(p.off_peak_factor = 1 OR (bitTest(toUInt32(p.peak_hours_mask), toHour(r.time)) AND toDayOfWeek(r.time) < 6), 1, p.off_peak_factor)
    / 1e6 AS factor,
  if(long_prompt, p.long_input, p.input) AS input_rate,
  (input_tokens - audio_in) * input_rate + if(audio_in = 0, 0, audio_in * p.audio_input) AS input_listed,
  (output_tokens - audio_out - image_out) * if(long_prompt, p.long_output, p.output)
    + if(audio_out = 0, 0, audio_out * p.audio_output) + if(image_out = 0, 0, image_out * p.image_output) AS output_listed,
  cache_read_tokens * if(long_prompt, p.long_cache_read, p.cache_read) AS read_listed,
  cache_write_5m_tokens * if(long_prompt, p.long_cache_write_5m, p.cache_write_5m)
    + cache_write_1h_tokens * if(long_prompt, p.long_cache_write_1h, p.cache_write_1h) AS write_listed
SELECT
  r.time AS time,
  r.workspace AS workspace,
  r.request_id AS request_id,
  toUInt8(r.iteration = 0) AS requests,
  r.session_id AS session_id,
  if(s.machine != '' AND r.machine_rank > 0, s.machine, r.machine) AS machine,
  if(r.project != '', r.project, s.project) AS project,
  if(r.project != '', r.branch, s.branch) AS branch,
  r.model AS model,
  r.canonical_model AS canonical_model,
  input_tokens,
  output_tokens,
  cache_read_tokens,
  cache_write_5m_tokens,
  cache_write_1h_tokens,
  prompt_tokens,
  prompt_tokens + output_tokens AS total_tokens,
  thinking_tokens,
  token_details,
  web_searches,
  web_fetches,
  ifNotFinite(factor * (input_listed + output_listed + read_listed + write_listed) + web_searches * p.web_search, NULL) AS value_usd,
  ifNotFinite(factor * input_listed, NULL) AS input_usd,
  ifNotFinite(factor * output_listed, NULL) AS output_usd,
  ifNotFinite(factor * read_listed, NULL) AS cache_read_usd,
  ifNotFinite(factor * write_listed, NULL) AS cache_write_usd,
  -- What the same prompt would have been worth with no cache, less what it was worth.
  ifNotFinite(factor * ((prompt_tokens - input_tokens) * input_rate - read_listed - write_listed), NULL) AS cache_savings_usd,
  reported_usd,
  duration_ms,
  ttft_ms,
  started_at,
  ended_at,
  prompted_at,
  in_transcript,
  in_otel,
  iteration_kind,
  stop_reason,
  status,
  if(bitTest(r.pricing, 0), 'fast', 'standard') AS speed,
  region,
  service_tier,
  effort,
  entry_point,
  client_version,
  if(r.query_source != '', r.query_source, dimensions['query_source']) AS query_source,
  cache_miss_cause,
  is_subagent,
  agent_id,
  subagent_type,
  skill,
  plugin,
  mcp_server,
  if(dimensions['sender'] != '', dimensions['sender'], 'claude-code') AS sender,
  multiIf(
    mapContains(dimensions, 'provider'), dimensions['provider'],
    r.model LIKE '%anthropic.claude%', 'aws.bedrock',
    r.model LIKE 'claude%@%', 'gcp.vertex_ai',
    'anthropic') AS provider,
  multiIf(
    dimensions['billing'] != '', dimensions['billing'],
    provider != 'anthropic' OR r.workspace IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team'), 'metered',
    {{BILLING}}) AS billing,
  dimensions['agent'] AS agent,
  dimensions['task_type'] AS task_type,
  dimensions['run_type'] AS run_type,
  multiIf(
    dimensions['ticket'] != '', dimensions['ticket'],
    branch_ticket != '', branch_ticket,
    s.prompt_ticket) AS ticket,
  dimensions['pr'] AS pr,
  dimensions['owner'] AS owner,
  -- A run's outcome is known only once it ends; agent_usage has that.
  dimensions['outcome'] AS call_outcome,
  dimensions['run_id'] AS run_id,
  dimensions['parent_run_id'] AS parent_run_id,
  if(in_otel, r.attribution.3, s.first_attribution.3) AS attributes
FROM (
  SELECT
    *,
    input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt_tokens,
    token_details['audio_input'] AS audio_in,
    token_details['audio_output'] AS audio_out,
    token_details['image_output'] AS image_out,
    replaceRegexpOne(lower(model), {{MODEL_PATTERN}}, '\\1\\2') AS canonical_model,
    extract(lower(model), '^(us-gov|us|eu|apac|jp|au|ca)\\.anthropic\\.') AS endpoint
  FROM merged_requests
) AS r
LEFT ANY JOIN merged_sessions AS s ON r.workspace = s.workspace AND r.session_id = s.session_id
ASOF LEFT JOIN prices AS p ON r.canonical_model = p.model AND r.time >= p.valid_from;
