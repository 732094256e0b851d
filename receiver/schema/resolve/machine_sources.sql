-- When each machine's Claude Code last sent telemetry, and its newest requests that only a transcript
-- has. Telemetry follows a transcript by seconds. Other agents are whole without it.
WITH {now:DateTime('UTC')} AS now, toUnixTimestamp64Milli(time) AS ms
SELECT
  workspace,
  machine,
  maxIfOrNull(ms, in_otel) AS last_telemetry,
  arrayMap(x -> -x, groupArraySortedIf(20)(-ms, in_transcript AND NOT in_otel AND requests = 1 AND time < now - 300)) AS newest_alone
FROM resolved_usage FINAL
WHERE grain = 'call' AND is_live AND sender = 'claude-code' AND time >= now - 14 * 86400
GROUP BY workspace, machine
