-- A plan's calls, added up so that no row lies across an hour or one of the `cuts`, which ascend
-- from the start of the range to its end. Rollups serve for the quarter-hours that nothing cuts.
WITH
  {cuts:Array(Int64)} AS cuts,
  toUnixTimestamp64Milli(time) AS ms
SELECT
  workspace,
  account,
  project,
  canonical_model AS model,
  session_id,
  min(ms) AS first,
  max(ms + span_ms) AS last,
  sum(u.requests) AS requests,
  sum(u.input_tokens) AS input_tokens,
  sum(u.output_tokens) AS output_tokens,
  sum(u.cache_read_tokens) AS cache_read_tokens,
  sum(u.cache_write_tokens) AS cache_write_tokens,
  sum(u.value_usd) AS value_usd,
  sum(u.unpriced_calls) AS unpriced_calls,
  sumIf(u.total_tokens, u.value_usd IS NULL) AS unpriced_tokens
FROM priced_usage AS u
WHERE workspace IN {workspaces:Array(String)} AND is_on_plan
  AND time >= fromUnixTimestamp64Milli(cuts[1], 'UTC') AND time < fromUnixTimestamp64Milli(cuts[-1], 'UTC')
  AND (grain = 'call' AND toStartOfFifteenMinutes(time) IN {cut_quarters:Array(DateTime('UTC'))}
    OR grain = 'quarter' AND toStartOfFifteenMinutes(time) NOT IN {cut_quarters:Array(DateTime('UTC'))})
GROUP BY workspace, account, project, canonical_model, session_id, intDiv(ms, 3600000), roundDown(ms, cuts)
