-- People in team workspaces. A person is the salted hash of an address: see proto/src/account.rs.

-- Who reports said was signed in, as `person/account`, with the microsecond at which each was first
-- received. The first stands, so that no later sender can make another's session its own. `/`
-- says that its exporter knew of no login, so that it is its machine's.
ALTER TABLE session_facts ADD COLUMN IF NOT EXISTS people SimpleAggregateFunction(minMap, Map(String, Int64)) CODEC(ZSTD(1));

-- A row for each stretch of days in which a person had one team and one seat.
CREATE TABLE IF NOT EXISTS roster_periods (
  workspace String,
  person String,
  -- In the workspace's time zone. An open end is 1970-01-01 or 2099-12-31.
  first_day Date,
  last_day Date,
  revision UInt64,
  is_live Bool,
  -- What their address becomes when it is given as a call's owner.
  alias String,
  -- No other person in the workspace has it.
  name String,
  team String,
  -- `none`, or empty if the roster does not say.
  seat String
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, person, first_day)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS seat_histories (
  workspace String,
  seat String,
  revision UInt64,
  -- Dollars a month. Each lasts until the next begins, and the first begins in 1970.
  prices Array(Tuple(first_day Date, price_usd Float64))
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, seat)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A copy of what the tokens say of a team's machines. No right follows from it.
CREATE TABLE IF NOT EXISTS machine_enrolments (
  workspace String,
  machine String,
  revision UInt64,
  -- 0 once its token is revoked.
  enrolled_ms Int64,
  -- Whose it has been. Each lasts until the next begins, and the first begins at 0.
  people Array(Tuple(since_ms Int64, person String)),
  written DateTime64(6, 'UTC') MATERIALIZED now64(6)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, machine)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Each list has a name as it is and as strict privacy hashes it, or only the hash.
CREATE TABLE IF NOT EXISTS pull_request_merges (
  workspace String,
  -- A hash of the repository's address, or of its name if that is all that is known.
  repository_id String,
  number UInt32,
  revision UInt64,
  merged_ms Int64,
  repositories Array(String),
  remotes Array(String),
  branches Array(String)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, repository_id, number)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The rest is derived, as in 0008_serving.sql.
ALTER TABLE resolved_usage
  ADD COLUMN IF NOT EXISTS person LowCardinality(String) AFTER owner,
  ADD COLUMN IF NOT EXISTS team LowCardinality(String) AFTER person;

-- The person of each account, by the account's hash.
ALTER TABLE workspace_contexts ADD COLUMN IF NOT EXISTS people Array(Tuple(key String, name String));

-- Whose each `session`, `account` and `machine` of a team is: see resolve/owners.sql.
CREATE TABLE IF NOT EXISTS resolved_owners (
  kind LowCardinality(String),
  workspace LowCardinality(String),
  key String CODEC(ZSTD(1)),
  version UInt64 CODEC(ZSTD(1)),
  person LowCardinality(String),
  owner LowCardinality(String),
  team LowCardinality(String)
) ENGINE = ReplacingMergeTree(version)
ORDER BY (kind, workspace, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
