-- Uploads turned away for coming from the wrong Claude account: one row per machine, reason
-- (`other_account` or `email_not_listed`) and hour, from its first refusal to its last.
CREATE OR REPLACE VIEW refusals AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC') AS last_time,
  workspace,
  host.3 AS machine,
  labels['reason'] AS reason
FROM event_facts FINAL
WHERE kind = 'refusal';
