-- Whose request it is: its repository, its account, and who paid. The new columns of the facts
-- merge so that their defaults, which older rows have, lose.

-- Where the session began: (3 a repository, 2 a directory, 1 as telemetry names it; false once the
-- row has moved; minus the millisecond; name; the directory's hash; its remotes' hashes; whether it
-- has its first remote's name).
ALTER TABLE session_facts
  ADD COLUMN IF NOT EXISTS checkout SimpleAggregateFunction(max, Tuple(UInt8, Bool, Int64, String, String, Array(String), Bool)) CODEC(ZSTD(1)),
  -- Who pays from each millisecond on, as `microsecond received/billing/provider/account`.
  ADD COLUMN IF NOT EXISTS payers SimpleAggregateFunction(minMap, Map(Int64, String)) CODEC(ZSTD(1)),
  -- The first millisecond of each account that any report named.
  ADD COLUMN IF NOT EXISTS accounts SimpleAggregateFunction(minMap, Map(String, Int64)) CODEC(ZSTD(1)),
  -- Signs of a subscription: 1 its telemetry named an account, 2 it read the meter.
  ADD COLUMN IF NOT EXISTS signs SimpleAggregateFunction(groupBitOr, UInt8);

-- The account that telemetry named, or `-` if Claude Code was not signed in.
ALTER TABLE request_facts ADD COLUMN IF NOT EXISTS o_account SimpleAggregateFunction(max, LowCardinality(String));
ALTER TABLE limit_facts ADD COLUMN IF NOT EXISTS account SimpleAggregateFunction(max, LowCardinality(String));
ALTER TABLE resolved_usage ADD COLUMN IF NOT EXISTS account LowCardinality(String) AFTER billing;

-- What owners have called projects and accounts. Those of one name are one.
CREATE TABLE IF NOT EXISTS chosen_names (
  workspace String,
  -- `project` or `account`.
  kind String,
  -- The name that a project would have, or an account's hash.
  key String,
  revision UInt64,
  -- Empty once the choice is taken back.
  name String
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, kind, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Who paid for a past range, by an owner's word. Of two, the later made stands.
CREATE TABLE IF NOT EXISTS corrected_ranges (
  workspace String,
  id UInt32,
  revision UInt64,
  since_ms Int64,
  until_ms Int64,
  -- Each is empty for any.
  machine String,
  session_id String,
  -- Empty once the correction is taken back.
  billing String
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What no one request can tell, as the resolve step found it: see resolve/context.rs.
CREATE TABLE IF NOT EXISTS workspace_contexts (
  workspace LowCardinality(String),
  version UInt64,
  -- By `directory's hash/name`, where the hash is empty if only the name is known.
  projects Array(Tuple(key String, name String)),
  -- By an account's hash; by `/machine` for the rows that name none; and by `/` for other machines'.
  accounts Array(Tuple(key String, name String)),
  has_signed_in_telemetry Bool,
  used_up Array(Tuple(account String, model String, since Int64, until Int64, resets_at Int64))
) ENGINE = ReplacingMergeTree(version)
ORDER BY workspace
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
