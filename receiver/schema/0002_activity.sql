-- Errors, limit hits, compactions and the other infrequent observations. `key` says which
-- reports are the same thing; their numbers and labels merge entry by entry.
CREATE TABLE IF NOT EXISTS event_facts (
  kind LowCardinality(String),
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  sources SimpleAggregateFunction(groupBitOr, UInt8),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- Claim on the session.
  origin SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  numbers SimpleAggregateFunction(maxMap, Map(String, Float64)) CODEC(ZSTD(1)),
  labels SimpleAggregateFunction(maxMap, Map(String, String)) CODEC(ZSTD(1))
) ENGINE = AggregatingMergeTree
ORDER BY (kind, key, workspace)
SETTINGS index_granularity = 1024,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS tool_facts (
  session_id String CODEC(ZSTD(1)),
  -- xxh3 of the call's id, which takes half the room of the id.
  call_hash UInt64 CODEC(NONE),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD(1)),
  -- 1 transcript, 2 telemetry, 4 hook.
  sources SimpleAggregateFunction(groupBitOr, UInt8),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  tool SimpleAggregateFunction(max, LowCardinality(String)),
  agent_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  decision SimpleAggregateFunction(max, LowCardinality(String)),
  decided_by SimpleAggregateFunction(max, LowCardinality(String)),
  -- 0 unknown, 1 succeeded, 2 failed.
  outcome SimpleAggregateFunction(max, UInt8),
  is_test SimpleAggregateFunction(max, UInt8) CODEC(ZSTD(1)),
  programs SimpleAggregateFunction(groupUniqArrayArray, Array(String)) CODEC(ZSTD(1)),
  -- The salted hash of the path that it read, or 0.
  file_hash SimpleAggregateFunction(max, UInt64) CODEC(ZSTD(1)),
  -- The end as telemetry or a hook has it, or 1970.
  o_ended SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD(1)),
  -- The rest are -1 when unknown.
  o_duration_ms SimpleAggregateFunction(max, Int32) CODEC(T64, ZSTD(1)),
  -- From `ts` to the result, and to the moment that the call was allowed to run.
  t_span_ms SimpleAggregateFunction(max, Int32) CODEC(T64, ZSTD(1)),
  t_held_ms SimpleAggregateFunction(max, Int32) CODEC(ZSTD(1)),
  file_bytes SimpleAggregateFunction(max, Int32) CODEC(ZSTD(1))
) ENGINE = AggregatingMergeTree
ORDER BY (session_id, call_hash, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A point is its series and its two times, so a resend lands on the same row.
CREATE TABLE IF NOT EXISTS metric_facts (
  cumulative Bool,
  metric LowCardinality(String),
  ts DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
  -- A hash of the point's attributes.
  series UInt64,
  start_ms UInt64 CODEC(Delta, ZSTD(1)),
  workspace LowCardinality(String),
  value SimpleAggregateFunction(max, Float64) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  session_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  type SimpleAggregateFunction(max, LowCardinality(String)),
  tool SimpleAggregateFunction(max, LowCardinality(String)),
  language SimpleAggregateFunction(max, LowCardinality(String))
) ENGINE = AggregatingMergeTree
ORDER BY (cumulative, metric, ts, series, start_ms, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
