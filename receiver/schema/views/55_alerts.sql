-- Internal. Receivers keep their alerts among the events, where every entry only ever rises, so
-- that several can share them: see alerts/log.rs.
CREATE OR REPLACE VIEW alert_log AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  labels['id'] AS id,
  labels['rule'] AS rule,
  labels['kind'] AS kind,
  labels['subject'] AS subject,
  labels['title'] AS title,
  labels['text'] AS text,
  labels['details'] AS details,
  labels['channel'] AS channel,
  multiIf(delivered_at IS NOT NULL, 'delivered', time < now() - INTERVAL 1 DAY, 'abandoned', 'waiting') AS state,
  toUInt32(numbers['attempts']) AS attempts,
  fromUnixTimestamp64Milli(toInt64(nullIf(numbers['delivered_ms'], 0)), 'UTC') AS delivered_at,
  -- Stored after the attempt's number, so that the latest wins.
  if(delivered_at IS NULL, substring(labels['error'], 7), '') AS error,
  toUInt32(numbers['number']) AS number,
  numbers['level'] AS level,
  toInt64(if(numbers['failed'] = attempts, numbers['retry_ms'], numbers['lease_ms'])) AS due_ms
FROM event_facts AS e FINAL
WHERE e.kind = 'alert' AND channel != '';

-- One row per alert or digest and channel.
CREATE OR REPLACE VIEW alerts AS
SELECT * EXCEPT (number, level, due_ms) FROM alert_log;
