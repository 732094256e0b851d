-- How a row `r` of merged_requests is priced at its row `p` of prices. This continues a WITH. An
-- unknown price is NaN until the last step, and NULL from there.
input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt_tokens,
token_details['audio_input'] AS audio_in,
token_details['audio_output'] AS audio_out,
token_details['image_output'] AS image_out,
replaceRegexpOne(lower(r.model), {{MODEL_PATTERN}}, '\\1\\2') AS canonical_model,
extract(lower(r.model), '^(us-gov|us|eu|apac|jp|au|ca)\\.anthropic\\.') AS endpoint,
p.long_prompt_above > 0 AND prompt_tokens > p.long_prompt_above AS long_prompt,
multiIf(p.model = '', nan, bitTest(r.pricing, 0), p.fast_factor, bitTest(r.pricing, 2), p.batch_factor, 1)
  * if(bitTest(r.pricing, 1), p.us_factor, 1)
  * multiIf(endpoint = 'us-gov', p.government_factor, endpoint != '', p.regional_factor, 1)
  * if(p.off_peak_factor = 1 OR (bitTest(toUInt32(p.peak_hours_mask), toHour(r.time)) AND toDayOfWeek(r.time) < 6), 1, p.off_peak_factor)
  / 1e6 AS factor,
if(long_prompt, p.long_input, p.input) AS input_rate,
(input_tokens - audio_in) * input_rate + if(audio_in = 0, 0, audio_in * p.audio_input) AS input_listed,
(output_tokens - audio_out - image_out) * if(long_prompt, p.long_output, p.output)
  + if(audio_out = 0, 0, audio_out * p.audio_output) + if(image_out = 0, 0, image_out * p.image_output) AS output_listed,
cache_read_tokens * if(long_prompt, p.long_cache_read, p.cache_read) AS read_listed,
cache_write_5m_tokens * if(long_prompt, p.long_cache_write_5m, p.cache_write_5m)
  + cache_write_1h_tokens * if(long_prompt, p.long_cache_write_1h, p.cache_write_1h) AS write_listed,
ifNotFinite(factor * (input_listed + output_listed + read_listed + write_listed) + web_searches * p.web_search, NULL) AS value_usd;
