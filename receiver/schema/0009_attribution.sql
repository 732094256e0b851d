-- Whose request it is: its repository, its account, and who paid.

ALTER TABLE limit_facts ADD COLUMN IF NOT EXISTS account SimpleAggregateFunction(max, LowCardinality(String));
ALTER TABLE resolved_usage ADD COLUMN IF NOT EXISTS account LowCardinality(String) AFTER billing;
