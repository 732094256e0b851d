-- What the resolve step needs to know of the facts, and the tables that it fills from them. All of
-- those can be emptied and filled again, and no backup holds them.

-- When a row last changed, by the store's clock. It is part of the row, so no kill can part them.
ALTER TABLE request_facts
  ADD COLUMN IF NOT EXISTS written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6) CODEC(ZSTD(1));
-- The quarter-hours that its reports named. It was served under the earliest that was known.
ALTER TABLE request_facts
  ADD COLUMN IF NOT EXISTS quarters SimpleAggregateFunction(groupUniqArrayArray, Array(UInt32)) MATERIALIZED [intDiv(toUInt32(ts), 900)] CODEC(ZSTD(1));
ALTER TABLE session_facts
  ADD COLUMN IF NOT EXISTS written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6) CODEC(ZSTD(1));
ALTER TABLE request_facts ADD INDEX IF NOT EXISTS by_written written TYPE minmax GRANULARITY 1;
ALTER TABLE session_facts ADD INDEX IF NOT EXISTS by_written written TYPE minmax GRANULARITY 1;
ALTER TABLE request_facts MATERIALIZE COLUMN written SETTINGS mutations_sync = 1;
ALTER TABLE session_facts MATERIALIZE COLUMN written SETTINGS mutations_sync = 1;
ALTER TABLE request_facts MATERIALIZE INDEX by_written SETTINGS mutations_sync = 1;
ALTER TABLE session_facts MATERIALIZE INDEX by_written SETTINGS mutations_sync = 1;

-- Stretches of time in which facts were deleted or changed in place, which leaves no `written`.
CREATE TABLE IF NOT EXISTS invalidations (
  written DateTime64(6, 'UTC') DEFAULT now64(6),
  -- A hash, since a deleted workspace's name must not stay.
  workspace_hash UInt64,
  first_second UInt32,
  last_second UInt32
) ENGINE = MergeTree
ORDER BY written
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- How far the resolve step has come: see resolve/progress.rs.
CREATE TABLE IF NOT EXISTS resolve_progress (
  name String,
  version UInt64,
  until_micros Int64,
  rules String,
  prices String
) ENGINE = ReplacingMergeTree(version)
ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Calls with every merge rule applied, and their rollups: the same columns, added up for each
-- quarter-hour, which fits every time zone. It holds no dollars. Within a rollup row every call has
-- the same rates, so one view prices both grains.
--
-- The row of the highest version stands, and says by `is_live` whether there is anything. So rows
-- can be written twice, in any order, and by several receivers.
CREATE TABLE IF NOT EXISTS resolved_usage (
  grain Enum8('call' = 0, 'quarter' = 1),
  workspace LowCardinality(String),
  -- A rollup's first call.
  time DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
  -- A call's key in request_facts.
  day UInt16 CODEC(ZSTD(1)),
  request_id String CODEC(ZSTD(1)),
  -- Tells the rows of one request apart, or a quarter's rollups.
  ordinal UInt64 CODEC(ZSTD(1)),
  version UInt64 CODEC(ZSTD(1)),
  is_live Bool CODEC(ZSTD(1)),

  -- What rollups are grouped by.
  session_id String CODEC(ZSTD(1)),
  machine LowCardinality(String),
  project LowCardinality(String),
  branch LowCardinality(String),
  model LowCardinality(String),
  canonical_model LowCardinality(String),
  -- A hash of the model and of all else but the date that chooses a row of price_rates.
  price_class UInt64 CODEC(ZSTD(1)),
  is_fast Bool CODEC(ZSTD(1)),
  in_transcript Bool CODEC(ZSTD(1)),
  in_otel Bool CODEC(ZSTD(1)),
  effort LowCardinality(String),
  query_source LowCardinality(String),
  is_subagent Bool CODEC(ZSTD(1)),
  subagent_type LowCardinality(String),
  skill LowCardinality(String),
  plugin LowCardinality(String),
  mcp_server LowCardinality(String),
  sender LowCardinality(String),
  provider LowCardinality(String),
  billing LowCardinality(String),
  -- A Claude subscription pays for it.
  is_on_plan Bool CODEC(ZSTD(1)),
  agent LowCardinality(String),
  task_type LowCardinality(String),
  run_type LowCardinality(String),
  ticket LowCardinality(String),
  pr LowCardinality(String),
  owner LowCardinality(String),
  call_outcome LowCardinality(String),
  run_id String CODEC(ZSTD(1)),
  parent_run_id String CODEC(ZSTD(1)),
  attributes Map(String, String) CODEC(ZSTD(1)),
  -- Hashes of the other workspaces that had the same transcript first, and of their machines.
  earlier_workspaces Array(UInt64) CODEC(ZSTD(1)),
  earlier_machines Array(UInt64) CODEC(ZSTD(1)),

  -- What they add up.
  calls UInt32 CODEC(ZSTD(1)),
  requests UInt32 CODEC(ZSTD(1)),
  input_tokens UInt64 CODEC(T64, ZSTD(1)),
  output_tokens UInt64 CODEC(T64, ZSTD(1)),
  cache_read_tokens UInt64 CODEC(T64, ZSTD(1)),
  cache_write_5m_tokens UInt64 CODEC(T64, ZSTD(1)),
  cache_write_1h_tokens UInt64 CODEC(T64, ZSTD(1)),
  thinking_tokens UInt64 CODEC(T64, ZSTD(1)),
  audio_input_tokens UInt64 CODEC(ZSTD(1)),
  audio_output_tokens UInt64 CODEC(ZSTD(1)),
  image_output_tokens UInt64 CODEC(ZSTD(1)),
  web_searches UInt64 CODEC(ZSTD(1)),
  web_fetches UInt64 CODEC(ZSTD(1)),
  reported_nanos Nullable(Int64) CODEC(T64, ZSTD(1)),
  durations_ms Array(UInt32) CODEC(ZSTD(1)),
  ttfts_ms Array(UInt32) CODEC(ZSTD(1)),
  -- Of a rollup, from its first call to its last.
  span_ms UInt32 CODEC(ZSTD(1)),
  peak_prompt_tokens UInt64 CODEC(T64, ZSTD(1)),
  -- Of a rollup. It alone depends on the prices.
  disagreeing_calls UInt32 CODEC(ZSTD(1)),

  -- Only calls have the rest.
  token_details Map(String, UInt32) CODEC(ZSTD(1)),
  -- From `time`.
  start_offset_ms Nullable(Int64) CODEC(T64, ZSTD(1)),
  end_offset_ms Int64 CODEC(T64, ZSTD(1)),
  prompt_offset_ms Nullable(Int64) CODEC(ZSTD(1)),
  agent_id String CODEC(ZSTD(1)),
  iteration_kind LowCardinality(String),
  stop_reason LowCardinality(String),
  status LowCardinality(String),
  region LowCardinality(String),
  service_tier LowCardinality(String),
  entry_point LowCardinality(String),
  client_version LowCardinality(String),
  cache_miss_cause LowCardinality(String),
  -- Of what its session lent it, to tell when that has changed.
  session_hash UInt64 CODEC(ZSTD(1)),

  INDEX by_version version TYPE minmax GRANULARITY 1,
  INDEX by_session session_id TYPE bloom_filter(0.001) GRANULARITY 1,
  INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1
) ENGINE = ReplacingMergeTree(version)
PARTITION BY grain
ORDER BY (grain, workspace, toStartOfFifteenMinutes(time), day, request_id, ordinal)
SETTINGS index_granularity = 4096,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What the analysis found for each UTC day, replaced whole. Times are Unix milliseconds. A block
-- belongs to the day of its start, and a window of the meter, with its history, to that of its end.
CREATE TABLE IF NOT EXISTS limit_days (
  workspace LowCardinality(String),
  day Int32,
  version UInt64,
  hits Array(Tuple(
    kind String, time Int64, resets_at Nullable(Int64), session_id String, machine String, is_copy Bool,
    manual Bool, notices UInt64)),
  resets Array(Int64),
  blocks Array(Tuple(
    start Int64, end Int64, anchored Bool, requests UInt64, input_tokens UInt64, output_tokens UInt64,
    cache_read_tokens UInt64, cache_write_tokens UInt64, value_usd Nullable(Float64), unpriced_calls UInt64,
    unpriced_tokens UInt64, models Array(String), first_request Nullable(Int64), last_request Nullable(Int64),
    hit_time Nullable(Int64), value_at_hit_usd Nullable(Float64), ceiling_usd Nullable(Float64))),
  windows Array(Tuple(
    kind String, start Int64, end Int64, first_seen Int64, last_seen Int64, peak_percent Int64,
    requests UInt64, value_usd Float64,
    projects Array(Tuple(name String, share Float64)),
    models Array(Tuple(name String, share Float64)),
    sessions Array(Tuple(name String, share Float64)),
    steps Array(Tuple(start Int64, end Int64, points Int64, value_usd Float64)))),
  history Array(Tuple(kind String, start Int64, end Int64, time Int64, used_percent Int64))
) ENGINE = ReplacingMergeTree(version)
ORDER BY (workspace, day)
SETTINGS index_granularity = 256,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS limit_forecasts (
  workspace LowCardinality(String),
  version UInt64,
  -- When the clock alone will have made them wrong.
  expires Nullable(Int64),
  forecasts Array(Tuple(
    kind String, window_start Nullable(Int64), resets_at Nullable(Int64), used_percent Nullable(Float64),
    basis String, basis_time Nullable(Int64), official_percent Nullable(Float64), official_time Nullable(Int64),
    tracked_usd Nullable(Float64), last_hour_usd Nullable(Float64), unread_usd Nullable(Float64),
    limit_usd Nullable(Float64), limit_basis String, limit_samples UInt64, limit_time Nullable(Int64),
    left_usd Nullable(Float64), percent_per_hour Nullable(Float64), projected_percent Nullable(Float64),
    runs_out_at Nullable(Int64), calibration String, calibration_samples UInt64,
    unseen_share Nullable(Float64), unseen_usd Nullable(Float64)))
) ENGINE = ReplacingMergeTree(version)
ORDER BY workspace
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS insight_lists (
  workspace LowCardinality(String),
  version UInt64,
  insights Array(Tuple(
    topic String, rule String, subject String, severity String, evidence String,
    value_usd Nullable(Float64), action String))
) ENGINE = ReplacingMergeTree(version)
ORDER BY workspace
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The receiver's price book. Rates are dollars per million tokens, and NaN where none is known.
CREATE TABLE IF NOT EXISTS price_book (
  model String,
  valid_from DateTime64(3, 'UTC'),
  revision UInt64,
  is_live Bool,
  long_prompt_above UInt64,
  input Float64, output Float64, cache_read Float64, cache_write_5m Float64, cache_write_1h Float64,
  long_input Float64, long_output Float64, long_cache_read Float64, long_cache_write_5m Float64, long_cache_write_1h Float64,
  fast_factor Float64, batch_factor Float64, us_factor Float64, regional_factor Float64, government_factor Float64,
  web_search Float64, audio_input Float64, audio_output Float64, image_output Float64,
  peak_hours_mask Float64, off_peak_factor Float64,
  source String
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (model, valid_from)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The book multiplied out, so that value is linear in tokens: see prices.rs.
CREATE TABLE IF NOT EXISTS price_rates (
  rate_class UInt64,
  valid_from DateTime64(3, 'UTC'),
  revision UInt64,
  is_live Bool,
  input Nullable(Float64), output Nullable(Float64), cache_read Nullable(Float64),
  cache_write_5m Nullable(Float64), cache_write_1h Nullable(Float64),
  audio_input Nullable(Float64), audio_output Nullable(Float64), image_output Nullable(Float64),
  web_search Nullable(Float64)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (rate_class, valid_from)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The receiver's other settings: `billing`, `budget_ms`, each phase's words, and hashes of the book.
CREATE TABLE IF NOT EXISTS ledger_settings (
  name String,
  revision UInt64,
  value Array(String)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

DROP VIEW IF EXISTS merged_requests;
DROP VIEW IF EXISTS merged_events;
DROP VIEW IF EXISTS merged_hits;
DROP VIEW IF EXISTS plan_calls;
DROP VIEW IF EXISTS limit_marks;
DROP VIEW IF EXISTS limit_tallies;
DROP VIEW IF EXISTS limit_evidence;
DROP VIEW IF EXISTS merged_timeline_requests;
DROP VIEW IF EXISTS merged_timeline_events;
DROP VIEW IF EXISTS merged_timeline_tools;
DROP VIEW IF EXISTS merged_timeline_records;
