-- What owners have deleted. It stays out of the ledger until they lift the deletion. One id can be
-- in several workspaces, since a deletion follows the machines that leave its own.
CREATE TABLE IF NOT EXISTS deletions (
  id String,
  workspace String,
  made SimpleAggregateFunction(max, DateTime64(3, 'UTC')),
  requests SimpleAggregateFunction(max, UInt64),
  is_lifted SimpleAggregateFunction(max, UInt8)
) ENGINE = AggregatingMergeTree
ORDER BY (id, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS deleted_keys (
  workspace LowCardinality(String),
  id LowCardinality(String),
  -- A hash of the row's key: see rows/key.rs.
  key UInt64,
  -- A row that is renewed in place, such as a session's, comes back with anything later than this.
  until_ms SimpleAggregateFunction(max, Int64) CODEC(ZSTD(1))
) ENGINE = AggregatingMergeTree
ORDER BY (workspace, id, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A machine's history went to another name or workspace. A restore repeats these in order.
CREATE TABLE IF NOT EXISTS machine_moves (
  made_micros UInt64,
  workspace String,
  machine String,
  to_workspace String,
  to_machine String
) ENGINE = ReplacingMergeTree
ORDER BY (made_micros, workspace, machine)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The names under which each exporter has sent, and whether it wants strict privacy.
CREATE TABLE IF NOT EXISTS machine_check_ins (
  -- The SHA-256 of what the exporter proves itself with.
  key_hash String,
  workspace String,
  machine String,
  revision UInt64,
  -- Its token: `none`, `machine` or `service`.
  token String,
  is_strict Bool,
  has_moved Bool
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (key_hash, workspace, machine)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The latest revision stands. With no row, or 0 days, everything is kept.
CREATE TABLE IF NOT EXISTS retention_settings (
  revision UInt64,
  days UInt32
) ENGINE = ReplacingMergeTree
ORDER BY revision
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The time that is known to have come, whatever the clock says: see store/retention.rs.
CREATE TABLE IF NOT EXISTS confirmed_time (
  name String,
  revision UInt64,
  time_ms Int64
) ENGINE = ReplacingMergeTree(revision)
ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A TTL goes by the clock. The first statement makes the second safe to run twice.
ALTER TABLE ingest_facts MODIFY TTL toDateTime(ts) + INTERVAL 50 YEAR SETTINGS materialize_ttl_after_modify = 0;
ALTER TABLE ingest_facts REMOVE TTL;
