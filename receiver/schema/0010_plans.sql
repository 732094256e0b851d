-- Limits and plans by account.

-- The plans that there have been. An account with none has its workspace's, and a workspace with
-- none has always had that of its settings.
CREATE TABLE IF NOT EXISTS plan_histories (
  workspace String,
  -- An account's hash, or its name if it has none. Empty for the workspace.
  account_key String,
  revision UInt64,
  -- Each lasts until the next begins, and the first begins at 0.
  plans Array(Tuple(since_ms Int64, name String, price_usd Nullable(Float64), renewal_day UInt8))
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, account_key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

ALTER TABLE limit_days ADD COLUMN IF NOT EXISTS account LowCardinality(String), MODIFY ORDER BY (workspace, day, account);
ALTER TABLE limit_forecasts ADD COLUMN IF NOT EXISTS account LowCardinality(String), MODIFY ORDER BY (workspace, account);

ALTER TABLE limit_days MODIFY COLUMN blocks Array(Tuple(
  start Int64, end Int64, anchored Bool, requests UInt64, input_tokens UInt64, output_tokens UInt64,
  cache_read_tokens UInt64, cache_write_tokens UInt64, value_usd Nullable(Float64), unpriced_calls UInt64,
  unpriced_tokens UInt64, models Array(String), first_request Nullable(Int64), last_request Nullable(Int64),
  hit_time Nullable(Int64), value_at_hit_usd Nullable(Float64), ceiling_usd Nullable(Float64),
  exceeds_limit Bool)) SETTINGS mutations_sync = 1;
ALTER TABLE limit_forecasts MODIFY COLUMN forecasts Array(Tuple(
  kind String, window_start Nullable(Int64), resets_at Nullable(Int64), used_percent Nullable(Float64),
  basis String, basis_time Nullable(Int64), official_percent Nullable(Float64), official_time Nullable(Int64),
  tracked_usd Nullable(Float64), last_hour_usd Nullable(Float64), unread_usd Nullable(Float64),
  limit_usd Nullable(Float64), limit_basis String, limit_samples UInt64, limit_time Nullable(Int64),
  left_usd Nullable(Float64), percent_per_hour Nullable(Float64), projected_percent Nullable(Float64),
  runs_out_at Nullable(Int64), calibration String, calibration_samples UInt64,
  unseen_share Nullable(Float64), unseen_usd Nullable(Float64), usd_per_hour Nullable(Float64))) SETTINGS mutations_sync = 1;
ALTER TABLE insight_lists MODIFY COLUMN insights Array(Tuple(
  topic String, rule String, subject String, severity String, evidence String,
  value_usd Nullable(Float64), action String, account String)) SETTINGS mutations_sync = 1;
-- When the account's present plan began.
ALTER TABLE limit_forecasts ADD COLUMN IF NOT EXISTS plan_since Int64;
