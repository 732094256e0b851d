-- One row per alert and channel. Receivers keep these among the events, where every entry only
-- ever rises, so that several can share them: see alerts/log.rs.
CREATE OR REPLACE VIEW alerts AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  labels['rule'] AS rule,
  labels['subject'] AS subject,
  labels['title'] AS title,
  labels['text'] AS text,
  labels['channel'] AS channel,
  multiIf(delivered_at IS NOT NULL, 'delivered', time < now() - INTERVAL 1 DAY, 'abandoned', 'waiting') AS state,
  toUInt32(numbers['attempts']) AS attempts,
  fromUnixTimestamp64Milli(toInt64(nullIf(numbers['delivered_ms'], 0)), 'UTC') AS delivered_at,
  -- Stored after the attempt's number, so that the latest wins.
  if(delivered_at IS NULL, substring(labels['error'], 7), '') AS error
FROM event_facts FINAL
WHERE kind = 'alert';
