-- This week's calls that read back under half of the prompt before them in their thread. Short
-- prompts are side requests, and belong to no thread.
SELECT workspace, session_id, model, is_switch, pause_seconds, unread_tokens, written_tokens
FROM (
  SELECT
    workspace,
    session_id,
    time,
    canonical_model AS model,
    toBool(lagInFrame(canonical_model) OVER thread != canonical_model) AS is_switch,
    toInt64(time) - lagInFrame(toInt64(time)) OVER thread AS pause_seconds,
    cache_read_tokens,
    lagInFrame(peak_prompt_tokens) OVER thread - cache_read_tokens AS unread_tokens,
    cache_write_5m_tokens + cache_write_1h_tokens AS written_tokens
  FROM resolved_usage FINAL
  WHERE grain = 'call' AND is_live AND time >= {now:DateTime('UTC')} - 14 * 86400
    AND provider = 'anthropic' AND sender IN ('claude-code', 'sdk') AND session_id != '' AND requests = 1 AND peak_prompt_tokens >= 10000
  WINDOW thread AS (PARTITION BY cityHash64(workspace, session_id, agent_id) ORDER BY time ROWS 1 PRECEDING))
WHERE time >= {now:DateTime('UTC')} - 7 * 86400 AND unread_tokens > cache_read_tokens AND written_tokens > 0
