-- How complete and how certain the ledger is. A call is compared when it has both our value and
-- the client's, and disagrees when they differ by over 1% and over a hundredth of a cent.
CREATE OR REPLACE VIEW quality_between AS
WITH u.value_usd IS NOT NULL AND u.reported_usd IS NOT NULL AS compared
SELECT
  workspace,
  machine,
  canonical_model AS model,
  sum(u.requests) AS requests,
  sumIf(u.requests, in_transcript AND in_otel) AS in_both,
  sumIf(u.requests, NOT in_otel) AS transcript_only,
  sumIf(u.requests, NOT in_transcript) AS telemetry_only,
  countIf(u.value_usd IS NULL) AS unpriced_calls,
  sumIf(u.total_tokens, u.value_usd IS NULL) AS unpriced_tokens,
  countIf(compared) AS compared_calls,
  countIf(compared AND abs(u.value_usd - u.reported_usd) > greatest(0.01 * u.reported_usd, 0.0001)) AS disagreeing_calls,
  ifNull(sumIf(u.value_usd, compared), 0) AS compared_value_usd,
  ifNull(sumIf(u.reported_usd, compared), 0) AS compared_reported_usd
FROM usage AS u
WHERE {{USAGE_IS_CHOSEN}}
GROUP BY workspace, machine, canonical_model;

CREATE OR REPLACE VIEW quality AS
SELECT * FROM quality_between(since = '1970-01-01', until = '2100-01-01', filters = map());
