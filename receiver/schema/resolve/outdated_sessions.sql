-- The calls that were resolved before their session's row last changed what it lends them.
WITH changed AS (
  SELECT session_id FROM session_facts WHERE written > {since:DateTime64(6, 'UTC')} AND written <= {until:DateTime64(6, 'UTC')})
SELECT used_hash AS hash, toUInt32(min(quarter)) AS first, toUInt32(max(quarter)) AS last
FROM (
  SELECT toStartOfFifteenMinutes(time) AS quarter, argMax(session_hash, version) AS used_hash
  FROM resolved_usage
  WHERE grain = 'call' AND session_id GLOBAL IN (SELECT * FROM changed)
  GROUP BY workspace, quarter, day, request_id, ordinal)
WHERE used_hash NOT IN (
  SELECT cityHash64(workspace, session_id, lent_hash) FROM merged_sessions WHERE session_id GLOBAL IN (SELECT * FROM changed))
GROUP BY used_hash
ORDER BY first
