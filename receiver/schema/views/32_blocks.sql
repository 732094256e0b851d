CREATE OR REPLACE VIEW blocks AS
WITH toInt64(0) AS from_ms, 4102444800000 AS to_ms, true AS is_wanted,
{{BLOCK_FOLD}};

CREATE OR REPLACE VIEW blocks_between AS
{{BLOCKS_IN_RANGE}};

-- The block that is open now. Its pace is taken from its first request, and over no less than
-- ten minutes, so that one early request does not project a fortune.
CREATE OR REPLACE VIEW live_blocks AS
SELECT
  *,
  dateDiff('second', now(), block_end) AS seconds_left,
  greatest(600, dateDiff('second', ifNull(first_request, block_start), now())) AS seconds_used,
  value_usd * 3600 / seconds_used AS usd_per_hour,
  total_tokens * 60 / seconds_used AS tokens_per_minute,
  value_usd + usd_per_hour * seconds_left / 3600 AS projected_usd,
  toUInt64(total_tokens + tokens_per_minute * seconds_left / 60) AS projected_tokens
FROM blocks_between(since = now('UTC'), until = now('UTC') + 1)
WHERE block_start <= now();

-- A block gives one sample, at its first hit. A hit with nothing tracked before it says that the
-- usage was elsewhere, not that the limit is zero.
CREATE OR REPLACE VIEW learned_limits_between AS
SELECT
  workspace,
  quantileExactInclusive(0.5)(assumeNotNull(value_at_hit_usd)) AS median_usd,
  quantileExactInclusive(0.1)(assumeNotNull(value_at_hit_usd)) AS p10_usd,
  count() AS samples,
  max(assumeNotNull(hit_time)) AS last_hit
FROM ({{BLOCKS_IN_RANGE}})
WHERE value_at_hit_usd > 0
GROUP BY workspace;

-- History before the first hit is not read, nor any if there was none.
CREATE OR REPLACE VIEW learned_limits AS
SELECT *
FROM learned_limits_between(
  since = (
    SELECT if(count() = 0, toDateTime64('2100-01-01', 3, 'UTC'), CAST(min(ts) AS DateTime64(3, 'UTC')))
    FROM limit_facts
    WHERE kind = 'limit_hit'),
  until = '2100-01-01');
