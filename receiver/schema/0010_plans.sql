-- Limits and plans by account.

ALTER TABLE limit_days ADD COLUMN IF NOT EXISTS account LowCardinality(String), MODIFY ORDER BY (workspace, day, account);
ALTER TABLE limit_forecasts ADD COLUMN IF NOT EXISTS account LowCardinality(String), MODIFY ORDER BY (workspace, account);

ALTER TABLE insight_lists MODIFY COLUMN insights Array(Tuple(
  topic String, rule String, subject String, severity String, evidence String,
  value_usd Nullable(Float64), action String, account String)) SETTINGS mutations_sync = 1;
