-- What the insights look at: this week (0) and the one before (1) by session, and the rest of 30 days (2).
WITH {now:DateTime('UTC')} AS now, [now - 30 * 86400, now - 14 * 86400, now - 7 * 86400] AS cuts
SELECT
  workspace,
  account,
  (time < cuts[3]) + (time < cuts[2]) AS week,
  if(week < 2, u.session_id, '') AS session_id,
  canonical_model AS model,
  machine,
  if(sender IN ('claude-code', 'sdk'), '', toString(sender)) AS other_agent,
  toBool(provider = 'anthropic') AS is_anthropic,
  is_on_plan,
  max(u.project) AS project,
  toUnixTimestamp64Milli(min(time)) AS first,
  sum(u.calls) AS calls,
  sum(u.unpriced_calls) AS unpriced_calls,
  ifNull(sum(value_usd), 0) AS usd,
  ifNull(sumIf(value_usd, is_subagent), 0) AS subagent_usd,
  ifNull(sum(cache_write_usd), 0) AS write_usd,
  [sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_5m_tokens), sum(cache_write_1h_tokens)] AS tokens,
  sumIf(u.calls, is_compared) AS compared_calls,
  ifNull(sumIf(comparable_usd, is_compared), 0) AS compared_usd,
  ifNull(sumIf(reported_usd, is_compared), 0) AS client_usd
FROM priced_usage AS u
WHERE time >= cuts[1]
  AND (grain = 'call' AND toStartOfFifteenMinutes(time) IN {cut_quarters:Array(DateTime('UTC'))}
    OR grain = 'quarter' AND toStartOfFifteenMinutes(time) NOT IN {cut_quarters:Array(DateTime('UTC'))})
GROUP BY workspace, account, week, session_id, canonical_model, machine, other_agent, is_anthropic, is_on_plan
