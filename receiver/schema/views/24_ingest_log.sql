-- One row per minute, sender, signal, transport and status. Old rows are deleted only once a
-- day, so the view applies the 90 days itself.
CREATE OR REPLACE VIEW ingest_log AS
SELECT
  ts AS time,
  toString(f.workspace) AS workspace,
  machine,
  toString(f.signal) AS signal,
  toString(f.transport) AS transport,
  status,
  lower(hex(f.receiver)) AS receiver,
  toUInt64(f.exports) AS exports,
  toUInt64(f.bytes) AS bytes,
  toUInt64(f.stored) AS stored,
  toUInt64(f.ignored) AS ignored,
  toUInt64(f.rejected) AS rejected,
  toUInt64(f.slowest_ms) AS slowest_ms,
  CAST(f.reason AS String) AS reason
FROM ingest_facts AS f FINAL
WHERE ts > now() - INTERVAL 90 DAY;
