-- What it takes to find the reports of one call that are stored under different keys.

-- Under a fingerprint, the millisecond at which each of t_calls and o_calls ended.
ALTER TABLE request_facts
  ADD COLUMN IF NOT EXISTS call_ends SimpleAggregateFunction(maxMap, Map(UInt64, Int64)) CODEC(ZSTD(1));
-- A merged row that is restored or moved has only the earliest of its calls' times.
ALTER TABLE request_facts MODIFY COLUMN quarters
  MATERIALIZED arrayDistinct(arrayMap(ms -> toUInt32(intDiv(ms, 900000)), arrayPushFront(mapValues(call_ends), toUnixTimestamp64Milli(ts))));
-- Hashes of the spans that reported the call, and of those that it was made within.
ALTER TABLE request_facts
  ADD COLUMN IF NOT EXISTS o_spans SimpleAggregateFunction(groupUniqArrayArray, Array(UInt64)) CODEC(ZSTD(1));
ALTER TABLE request_facts
  ADD COLUMN IF NOT EXISTS o_within SimpleAggregateFunction(groupUniqArrayArray, Array(UInt64)) CODEC(ZSTD(1));

-- Telemetry's claim on a machine now yields to a transcript's: see RowOrigin::relayed. A claim came
-- with the transcript if both were received at once. A row that was moved keeps its machine.
ALTER TABLE request_facts UPDATE host = (1, 0, host.3)
  WHERE host.1 = 0 AND bitTest(sources, 1) AND t_origin.2 != host.2 AND t_origin.2 != 9223372036854775807
  SETTINGS mutations_sync = 1;
ALTER TABLE tool_facts UPDATE host = (1, 0, host.3) WHERE host.1 = 0 AND bitTest(sources, 1) SETTINGS mutations_sync = 1;
ALTER TABLE error_facts UPDATE host = (1, 0, host.3) WHERE host.1 = 0 AND bitTest(sources, 1) SETTINGS mutations_sync = 1;
ALTER TABLE metric_facts UPDATE host = (1, 0, host.3) WHERE host.1 = 0 SETTINGS mutations_sync = 1;

-- The rest is derived, as in 0008_serving.sql. The columns are described in analysis/src/links/mod.rs.
CREATE TABLE IF NOT EXISTS call_links (
  day UInt16,
  request_id String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  version UInt64,
  is_live Bool,
  session_id String CODEC(ZSTD(1)),
  sources UInt8,
  t_calls Map(UInt64, UInt32) CODEC(ZSTD(1)),
  o_calls Array(Tuple(UInt32, UInt64, Int32, Int64)) CODEC(ZSTD(1)),
  is_copy Bool,
  takes UInt8,
  partner_day UInt16,
  partner_id String CODEC(ZSTD(1)),
  partner_written Int64,
  event Tuple(UInt32, UInt64, Int32, Int64) CODEC(ZSTD(1)),
  resumed_as String CODEC(ZSTD(1)),
  INDEX by_version version TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(version)
ORDER BY (day, request_id, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS session_links (
  session_id String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  version UInt64,
  is_live Bool,
  related Array(String) CODEC(ZSTD(1)),
  resumed_as String CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(version)
ORDER BY (session_id, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
