CREATE OR REPLACE VIEW workspaces AS
SELECT workspace, kind, plan_name, plan_price AS plan_price_usd, renewal_day, timezone
FROM workspace_settings FINAL
WHERE NOT deleted;

-- The calls that a Claude subscription pays for. Blocks, limits and plan value read nothing else.
CREATE OR REPLACE VIEW subscription_usage AS
SELECT * FROM usage
WHERE billing = 'subscription' AND provider = 'anthropic' AND sender IN ('claude-code', 'sdk');

-- A filter on a view's totals cannot reach the rows beneath them. So each view of totals is
-- defined as NAME_between, which takes the range [since, until) and filters as parameters, and
-- the plain NAME is that over all history. An argument reaches its view as text, without its
-- time zone, so times must be given in UTC.
--
-- `filters` maps a column to the values that it may have. No entry, or no values, allows any.
CREATE OR REPLACE VIEW usage_between AS
SELECT * FROM usage AS u WHERE {{USAGE_IS_CHOSEN}};
