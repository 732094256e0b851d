-- What the crate tokenledger-analysis found and the resolve step stored.

CREATE OR REPLACE VIEW limit_hits AS
SELECT
  fromUnixTimestamp64Milli(h.time, 'UTC') AS time,
  d.workspace AS workspace,
  d.account AS account,
  h.kind AS kind,
  fromUnixTimestamp64Milli(h.resets_at, 'UTC') AS resets_at,
  h.session_id AS session_id,
  if(h.is_copy AND s.machine != '', s.machine, h.machine) AS machine,
  s.project AS project,
  h.manual AS manual,
  h.notices AS notices,
  owner,
  team,
  if((d.workspace, d.account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (SELECT workspace, account, arrayJoin(hits) AS h FROM limit_days FINAL) AS d
LEFT ANY JOIN (
  SELECT * FROM merged_sessions WHERE session_id GLOBAL IN (SELECT arrayJoin(hits.session_id) FROM limit_days)
) AS s ON d.workspace = s.workspace AND h.session_id = s.session_id
LEFT ANY JOIN account_owners AS o ON d.workspace = o.workspace AND d.account = o.account
SETTINGS join_use_nulls = 0;

-- Every sighting of a five-hour window's end, in a hit or in a reading of the meter.
CREATE OR REPLACE VIEW observed_resets AS
SELECT workspace, account, fromUnixTimestamp64Milli(arrayJoin(resets), 'UTC') AS reset_time FROM limit_days FINAL;

CREATE OR REPLACE VIEW blocks_between AS
WITH toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}) AS from_ms, toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) AS to_ms
SELECT
  workspace,
  account,
  fromUnixTimestamp64Milli(b.start, 'UTC') AS block_start,
  fromUnixTimestamp64Milli(b.end, 'UTC') AS block_end,
  b.anchored AS anchored,
  b.requests AS requests,
  b.input_tokens AS input_tokens,
  b.output_tokens AS output_tokens,
  b.cache_read_tokens AS cache_read_tokens,
  b.cache_write_tokens AS cache_write_tokens,
  input_tokens + output_tokens + cache_read_tokens + cache_write_tokens AS total_tokens,
  b.value_usd AS value_usd,
  b.unpriced_calls AS unpriced_calls,
  b.models AS models,
  fromUnixTimestamp64Milli(b.first_request, 'UTC') AS first_request,
  fromUnixTimestamp64Milli(b.last_request, 'UTC') AS last_request,
  toBool(b.hit_time IS NOT NULL) AS limit_hit,
  fromUnixTimestamp64Milli(b.hit_time, 'UTC') AS hit_time,
  b.value_at_hit_usd AS value_at_hit_usd,
  if((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (SELECT workspace, account, arrayJoin(blocks) AS b FROM limit_days FINAL WHERE day BETWEEN intDiv(from_ms, 86400000) - 1 AND intDiv(to_ms, 86400000))
WHERE b.end > from_ms AND b.start < to_ms;

CREATE OR REPLACE VIEW blocks AS
SELECT * FROM ledger.blocks_between(since = '1970-01-01', until = '2100-01-01');

-- A hit with nothing tracked before it says that the usage was elsewhere, not that the limit is zero.
CREATE OR REPLACE VIEW learned_limits_between AS
SELECT
  workspace,
  account,
  quantileExactInclusive(0.5)(assumeNotNull(value_at_hit_usd)) AS median_usd,
  quantileExactInclusive(0.1)(assumeNotNull(value_at_hit_usd)) AS p10_usd,
  count() AS samples,
  max(assumeNotNull(hit_time)) AS last_hit,
  any(b.sender) AS sender
FROM ledger.blocks_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}) AS b
LEFT ANY JOIN (SELECT workspace AS plan_workspace, account AS plan_account, plan_since FROM limit_forecasts FINAL) AS f
  ON b.workspace = plan_workspace AND b.account = plan_account
WHERE value_at_hit_usd > 0
  -- A range that reaches into the present plan leaves out the hits of earlier ones.
  AND (toUnixTimestamp64Milli(hit_time) >= ifNull(plan_since, 0) OR toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) <= plan_since)
GROUP BY workspace, account;

CREATE OR REPLACE VIEW learned_limits AS
SELECT * FROM ledger.learned_limits_between(since = '1970-01-01', until = '2100-01-01');

CREATE OR REPLACE VIEW early_hits_between AS
WITH toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}) AS from_ms, toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) AS to_ms
SELECT
  workspace,
  account,
  fromUnixTimestamp64Milli(assumeNotNull(b.hit_time), 'UTC') AS time,
  assumeNotNull(b.value_at_hit_usd) AS tracked_usd,
  assumeNotNull(b.ceiling_usd) AS ceiling_usd,
  ceiling_usd - tracked_usd AS unseen_usd,
  if((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (SELECT workspace, account, arrayJoin(blocks) AS b FROM limit_days FINAL WHERE day BETWEEN intDiv(from_ms, 86400000) - 1 AND intDiv(to_ms, 86400000))
WHERE b.ceiling_usd IS NOT NULL AND b.hit_time >= from_ms AND b.hit_time < to_ms;

-- A window is stored under the day of its end, up to a week after what was seen of it.
CREATE OR REPLACE VIEW meter_history_between AS
WITH toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}) AS from_ms, toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) AS to_ms
SELECT
  fromUnixTimestamp64Milli(h.time, 'UTC') AS time,
  workspace,
  account,
  h.kind AS `window`,
  fromUnixTimestamp64Milli(h.start, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(h.end, 'UTC') AS resets_at,
  h.used_percent AS used_percent,
  if((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (SELECT workspace, account, arrayJoin(history) AS h FROM limit_days FINAL WHERE day BETWEEN intDiv(from_ms, 86400000) - 1 AND intDiv(to_ms, 86400000) + 8)
WHERE h.time >= from_ms AND h.time < to_ms;

CREATE OR REPLACE VIEW meter_windows_between AS
WITH toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}) AS from_ms, toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) AS to_ms
SELECT
  workspace,
  account,
  w.kind AS `window`,
  fromUnixTimestamp64Milli(w.start, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(w.end, 'UTC') AS resets_at,
  w.peak_percent AS peak_percent,
  w.requests AS requests,
  w.value_usd AS value_usd,
  w.projects AS projects,
  w.models AS models,
  w.sessions AS sessions,
  if((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (SELECT workspace, account, arrayJoin(windows) AS w FROM limit_days FINAL WHERE day BETWEEN intDiv(from_ms, 86400000) - 1 AND intDiv(to_ms, 86400000) + 8)
WHERE w.last_seen >= from_ms AND w.first_seen < to_ms;

-- Where no receiver has run to renew a forecast, it is left out once its window has ended.
CREATE OR REPLACE VIEW limit_status AS
SELECT
  l.workspace AS workspace,
  l.account AS account,
  f.kind AS `window`,
  fromUnixTimestamp64Milli(f.window_start, 'UTC') AS window_start,
  fromUnixTimestamp64Milli(f.resets_at, 'UTC') AS resets_at,
  f.used_percent AS used_percent,
  f.basis AS basis,
  fromUnixTimestamp64Milli(f.basis_time, 'UTC') AS basis_time,
  f.official_percent AS official_percent,
  fromUnixTimestamp64Milli(f.official_time, 'UTC') AS official_time,
  f.tracked_usd AS tracked_usd,
  f.last_hour_usd AS last_hour_usd,
  f.unread_usd AS unread_usd,
  f.limit_usd AS limit_usd,
  f.limit_basis AS limit_basis,
  f.limit_samples AS limit_samples,
  fromUnixTimestamp64Milli(f.limit_time, 'UTC') AS limit_time,
  f.left_usd AS left_usd,
  f.percent_per_hour AS percent_per_hour,
  f.projected_percent AS projected_percent,
  fromUnixTimestamp64Milli(f.runs_out_at, 'UTC') AS runs_out_at,
  f.calibration AS calibration,
  f.calibration_samples AS calibration_samples,
  f.unseen_share AS unseen_share,
  f.unseen_usd AS unseen_usd,
  f.usd_per_hour AS usd_per_hour,
  ifNull(o.owner, '') AS owner,
  ifNull(o.team, '') AS team,
  if((l.workspace, l.account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (SELECT workspace, account, arrayJoin(forecasts) AS f FROM limit_forecasts FINAL) AS l
LEFT ANY JOIN account_owners AS o ON l.workspace = o.workspace AND l.account = o.account
WHERE ifNull(resets_at > now() - 60, true);

-- The block that is open now, at the pace of its forecast. Tokens with no price have no such pace, so
-- theirs is taken from the first request, and over no less than ten minutes.
CREATE OR REPLACE VIEW live_blocks AS
SELECT
  b.* EXCEPT sender,
  dateDiff('second', now(), block_end) AS seconds_left,
  greatest(600, dateDiff('second', ifNull(first_request, block_start), now())) AS seconds_used,
  if(value_usd IS NULL, NULL, ifNull(forecast_usd_per_hour, 0)) AS usd_per_hour,
  ifNull(total_tokens * usd_per_hour / 60 / nullIf(value_usd, 0), total_tokens * 60 / seconds_used) AS tokens_per_minute,
  value_usd + usd_per_hour * seconds_left / 3600 AS projected_usd,
  toUInt64(total_tokens + tokens_per_minute * seconds_left / 60) AS projected_tokens,
  b.sender AS sender
FROM ledger.blocks_between(since = now('UTC'), until = now('UTC') + 1) AS b
LEFT ANY JOIN (
  SELECT workspace AS forecast_workspace, account AS forecast_account, usd_per_hour AS forecast_usd_per_hour
  FROM limit_status WHERE `window` = 'five_hour'
) AS f ON b.workspace = forecast_workspace AND b.account = forecast_account
-- A Codex plan may have no five-hour limit, and then nothing is open.
WHERE block_start <= now() AND (b.sender != 'codex' OR ifNull(forecast_account, '') != '');

-- Internal.
CREATE OR REPLACE VIEW topical_insights AS
SELECT
  CAST(l.workspace AS String) AS workspace, i.account AS account, i.topic AS topic, i.rule AS rule, i.subject AS subject, i.severity AS severity,
  i.evidence AS evidence, i.value_usd AS value_usd, i.action AS action
FROM (SELECT workspace, arrayJoin(insights) AS i FROM insight_lists FINAL) AS l;

CREATE OR REPLACE VIEW insights AS SELECT * EXCEPT topic FROM topical_insights;
CREATE OR REPLACE VIEW usage_insights AS SELECT * EXCEPT topic FROM topical_insights WHERE topic = 'usage';
CREATE OR REPLACE VIEW data_insights AS SELECT * EXCEPT topic FROM topical_insights WHERE topic = 'data';
CREATE OR REPLACE VIEW plan_insights AS SELECT * EXCEPT topic FROM topical_insights WHERE topic = 'plan';
CREATE OR REPLACE VIEW hit_insights AS SELECT * EXCEPT topic FROM topical_insights WHERE topic = 'hit';
CREATE OR REPLACE VIEW unseen_insights AS SELECT * EXCEPT topic FROM topical_insights WHERE topic = 'unseen';
