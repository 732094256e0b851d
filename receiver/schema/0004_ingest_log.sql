-- What became of export requests, a minute to a row. A receiver rewrites the running totals of
-- its current minute, so the greatest stand.
CREATE TABLE IF NOT EXISTS ingest_facts (
  ts DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
  workspace LowCardinality(String),
  machine String CODEC(ZSTD(1)),
  signal LowCardinality(String),
  transport LowCardinality(String),
  status UInt16 CODEC(ZSTD(1)),
  -- Random, and new at each start of a receiver.
  receiver UInt64 CODEC(ZSTD(1)),
  exports SimpleAggregateFunction(max, UInt64) CODEC(T64, ZSTD(1)),
  bytes SimpleAggregateFunction(max, UInt64) CODEC(T64, ZSTD(1)),
  stored SimpleAggregateFunction(max, UInt64) CODEC(T64, ZSTD(1)),
  ignored SimpleAggregateFunction(max, UInt64) CODEC(T64, ZSTD(1)),
  rejected SimpleAggregateFunction(max, UInt64) CODEC(T64, ZSTD(1)),
  slowest_ms SimpleAggregateFunction(max, UInt64) CODEC(T64, ZSTD(1)),
  reason SimpleAggregateFunction(max, String) CODEC(ZSTD(1))
) ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(ts)
ORDER BY (ts, workspace, machine, signal, transport, status, receiver)
TTL toDateTime(ts) + INTERVAL 90 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
