CREATE OR REPLACE VIEW workspaces AS
SELECT workspace, kind, plan_name, plan_price AS plan_price_usd, renewal_day, timezone
FROM workspace_settings FINAL
WHERE NOT deleted;

-- The calls that a Claude subscription pays for. Blocks, limits and plan value count no others.
CREATE OR REPLACE VIEW subscription_usage AS
SELECT * FROM usage
WHERE billing = 'subscription' AND provider = 'anthropic' AND sender IN ('claude-code', 'sdk');

-- Internal. The same calls with little but their amounts, which are quicker to read: it spells out
-- no payer, and joins only the sessions that have an attribution to lend. Only a call that telemetry
-- missed borrows one, so the transcript's session serves.
CREATE OR REPLACE VIEW plan_calls AS
WITH
  {{PRICE_TERMS}},
  if(in_otel, r.attribution.2, s.lent) AS dimensions,
  NOT match(r.model, 'anthropic\\.claude|^claude.*@') AS is_direct,
  {{BILLING}} = 'subscription' AND r.workspace NOT IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team') AS has_plan
SELECT
  r.time AS time,
  r.workspace AS workspace,
  r.session_id AS session_id,
  r.project AS own_project,
  r.iteration = 0 AS requests,
  canonical_model,
  input_tokens,
  output_tokens,
  cache_read_tokens,
  cache_write_5m_tokens + cache_write_1h_tokens AS cache_write_tokens,
  prompt_tokens + output_tokens AS total_tokens,
  value_usd
FROM ({{merged_requests}}) AS r
LEFT ANY JOIN (
  SELECT workspace, session_id, min(attribution).3.2 AS lent FROM session_facts WHERE attribution.1 = 0 GROUP BY workspace, session_id
) AS s ON r.workspace = s.workspace AND r.transcript_session = s.session_id
ASOF LEFT JOIN ({{prices}}) AS p ON canonical_model = p.model AND r.time >= p.valid_from
WHERE if(empty(dimensions), is_direct AND has_plan,
  dimensions['sender'] IN ('', 'claude-code', 'sdk')
    AND if(mapContains(dimensions, 'provider'), dimensions['provider'] = 'anthropic', is_direct)
    AND if(dimensions['billing'] = '', has_plan, dimensions['billing'] = 'subscription'));

-- A filter on a view's totals cannot reach the rows beneath them. So each view of totals is
-- defined as NAME_between, which takes the range [since, until) and filters as parameters, and
-- the plain NAME is that over all history. An argument reaches its view as text, without its
-- time zone, so times must be given in UTC.
--
-- `filters` maps a column to the values that it may have. No entry, or no values, allows any.
CREATE OR REPLACE VIEW usage_between AS
SELECT * FROM usage AS u WHERE {{USAGE_IS_CHOSEN}};
