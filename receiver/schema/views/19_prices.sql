CREATE OR REPLACE VIEW prices AS
SELECT * EXCEPT (revision, is_live) FROM price_book FINAL WHERE is_live;

-- Internal. Calls and rollups, each priced at its own class and date.
CREATE OR REPLACE VIEW priced_usage AS
WITH
  1 - discount AS paid_share,
  (input_tokens - audio_input_tokens) * p.input + if(audio_input_tokens = 0, 0, audio_input_tokens * p.audio_input) AS input_micros,
  (output_tokens - audio_output_tokens - image_output_tokens) * p.output
    + if(audio_output_tokens = 0, 0, audio_output_tokens * p.audio_output)
    + if(image_output_tokens = 0, 0, image_output_tokens * p.image_output) AS output_micros,
  cache_read_tokens * p.cache_read AS read_micros,
  cache_write_5m_tokens * p.cache_write_5m + cache_write_1h_tokens * p.cache_write_1h AS write_micros
SELECT
  u.* EXCEPT disagreeing_calls,
  cache_write_5m_tokens + cache_write_1h_tokens AS cache_write_tokens,
  input_tokens + cache_read_tokens + cache_write_tokens AS prompt_tokens,
  prompt_tokens + output_tokens AS total_tokens,
  input_micros * paid_share / 1e6 AS input_usd,
  output_micros * paid_share / 1e6 AS output_usd,
  read_micros * paid_share / 1e6 AS cache_read_usd,
  write_micros * paid_share / 1e6 AS cache_write_usd,
  (input_micros + output_micros + read_micros + write_micros) / 1e6 + web_searches * p.web_search AS list_value_usd,
  list_value_usd * paid_share AS value_usd,
  -- What the same prompt would have been worth with no cache, less what it was worth.
  ((cache_read_tokens + cache_write_tokens) * p.input - read_micros - write_micros) * paid_share / 1e6 AS cache_savings_usd,
  toUInt64(if(list_value_usd IS NULL, calls, 0)) AS unpriced_calls,
  reported_nanos / 1e9 AS reported_usd,
  list_value_usd IS NOT NULL AND reported_nanos IS NOT NULL AS is_compared,
  -- A client may or may not know of a discount, so its figure is held against the nearer of ours.
  list_value_usd * if(discount * (list_value_usd * (1 - discount / 2) - reported_usd) > 0, paid_share, 1) AS comparable_usd,
  -- Our value and the client's differ by over 1% and over a hundredth of a cent.
  if(grain = 'call', ifNull(abs(comparable_usd - reported_usd) > greatest(0.01 * reported_usd, 0.0001), 0), u.disagreeing_calls) AS disagreeing_calls,
  addMilliseconds(time, span_ms) AS last_time
FROM (SELECT * FROM resolved_usage FINAL WHERE is_live) AS u
ASOF LEFT JOIN (SELECT * FROM price_rates FINAL WHERE is_live) AS p ON price_class = p.rate_class AND time >= p.valid_from;
