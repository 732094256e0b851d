CREATE OR REPLACE VIEW prices AS
SELECT * EXCEPT (revision, is_live) FROM price_book FINAL WHERE is_live;

-- Internal. Calls and rollups, each priced at its own class and date.
CREATE OR REPLACE VIEW priced_usage AS
SELECT
  u.* EXCEPT disagreeing_calls,
  cache_write_5m_tokens + cache_write_1h_tokens AS cache_write_tokens,
  input_tokens + cache_read_tokens + cache_write_tokens AS prompt_tokens,
  prompt_tokens + output_tokens AS total_tokens,
  ((input_tokens - audio_input_tokens) * p.input + if(audio_input_tokens = 0, 0, audio_input_tokens * p.audio_input)) / 1e6 AS input_usd,
  ((output_tokens - audio_output_tokens - image_output_tokens) * p.output
    + if(audio_output_tokens = 0, 0, audio_output_tokens * p.audio_output)
    + if(image_output_tokens = 0, 0, image_output_tokens * p.image_output)) / 1e6 AS output_usd,
  cache_read_tokens * p.cache_read / 1e6 AS cache_read_usd,
  (cache_write_5m_tokens * p.cache_write_5m + cache_write_1h_tokens * p.cache_write_1h) / 1e6 AS cache_write_usd,
  input_usd + output_usd + cache_read_usd + cache_write_usd + web_searches * p.web_search AS value_usd,
  -- What the same prompt would have been worth with no cache, less what it was worth.
  (cache_read_tokens + cache_write_tokens) * p.input / 1e6 - cache_read_usd - cache_write_usd AS cache_savings_usd,
  toUInt64(if(value_usd IS NULL, calls, 0)) AS unpriced_calls,
  reported_nanos / 1e9 AS reported_usd,
  value_usd IS NOT NULL AND reported_nanos IS NOT NULL AS is_compared,
  -- Our value and the client's differ by over 1% and over a hundredth of a cent.
  if(grain = 'call', ifNull(abs(value_usd - reported_usd) > greatest(0.01 * reported_usd, 0.0001), 0), u.disagreeing_calls) AS disagreeing_calls,
  addMilliseconds(time, span_ms) AS last_time
FROM (SELECT * FROM resolved_usage FINAL WHERE is_live) AS u
ASOF LEFT JOIN (SELECT * FROM price_rates FINAL WHERE is_live) AS p ON price_class = p.rate_class AND time >= p.valid_from;
