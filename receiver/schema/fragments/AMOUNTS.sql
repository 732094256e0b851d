-- The amounts that every view of totals has, over rows `u` of usage.
sum(u.requests) AS requests,
sum(u.input_tokens) AS input_tokens,
sum(u.output_tokens) AS output_tokens,
sum(u.cache_read_tokens) AS cache_read_tokens,
sum(u.cache_write_5m_tokens + u.cache_write_1h_tokens) AS cache_write_tokens,
sum(u.total_tokens) AS total_tokens,
sum(u.value_usd) AS value_usd,
countIf(u.value_usd IS NULL) AS unpriced_calls;
