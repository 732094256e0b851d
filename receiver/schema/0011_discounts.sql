-- Discounts, further tiers for long prompts, and where each price came from.

ALTER TABLE price_book ADD COLUMN IF NOT EXISTS longer_prompts_above Array(UInt64);
ALTER TABLE price_book ADD COLUMN IF NOT EXISTS origin String;

-- The share that is taken off its list value. Rollups are grouped by it.
ALTER TABLE resolved_usage ADD COLUMN IF NOT EXISTS discount Float64 CODEC(ZSTD(1));

-- The discounts of the receiver's prices.toml. A metered call gets the first that fits it. Only the
-- resolve step reads this, so no workspace's reader sees another's terms.
CREATE TABLE IF NOT EXISTS price_discounts (
  place UInt32,
  revision UInt64,
  is_live Bool,
  share Float64,
  -- An empty one allows any.
  for_provider String,
  for_workspace String,
  for_models Array(String),
  -- Counted from 1970, in UTC.
  first_day UInt32,
  last_day UInt32
) ENGINE = ReplacingMergeTree(revision)
ORDER BY place
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
