-- What was written in the last so many milliseconds, unmerged and so perhaps more than once.
WITH subtractMilliseconds(now64(6, 'UTC'), {age_ms:UInt64}) AS since
SELECT
  (
    SELECT groupArray((model, is_fast, tokens))
    FROM (
      SELECT
        if(t_model != '', t_model, o_model) AS model,
        toBool(bitTest(bitOr(t_counts.8, o_counts.6), 0)) AS is_fast,
        sumForEach([t_counts.2 + o_counts.5, t_counts.3 + o_counts.1, t_counts.4 + o_counts.2,
          t_counts.5 + t_counts.6 + o_counts.3 + o_counts.4, t_counts.7] * (1 + length(t_calls) + length(o_calls))) AS tokens
      FROM request_facts
      WHERE written > since
      GROUP BY model, is_fast)
  ) AS calls,
  -- A hit is as much as a full meter.
  (SELECT max(if(kind = 'limit_hit', 100, used_percentage)) FROM limit_facts WHERE written > since) AS percent
