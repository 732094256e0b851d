-- Each workspace's settings. A change is a new row, and the latest revision wins.
CREATE TABLE IF NOT EXISTS workspace_settings (
  workspace String,
  revision UInt64,
  -- `subscription` or `team`.
  kind String,
  plan_name String,
  -- US dollars a month.
  plan_price Nullable(Float64),
  renewal_day UInt8,
  timezone String,
  deleted Bool
) ENGINE = ReplacingMergeTree(revision)
ORDER BY workspace
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
