-- `since` is NULL for a first plan, and `until` for a last.
CREATE OR REPLACE VIEW plans AS
SELECT
  workspace,
  account,
  fromUnixTimestamp64Milli(nullIf(plan.1, 0), 'UTC') AS since,
  fromUnixTimestamp64Milli(nullIf(next_ms, 0), 'UTC') AS until,
  plan.2 AS plan_name,
  plan.3 AS plan_price_usd,
  plan.4 AS renewal_day,
  if((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM merged_plans AS m
ARRAY JOIN m.plans AS plan, arrayShiftLeft(arrayMap(it -> it.1, m.plans), 1) AS next_ms;

-- Internal. The Claude accounts that have used a plan, and each subscription workspace that has none yet.
CREATE OR REPLACE VIEW claude_plan_holders AS
SELECT workspace, account
FROM (SELECT workspace, kind FROM workspace_settings FINAL WHERE NOT deleted) AS w
LEFT JOIN (SELECT DISTINCT workspace, account FROM resolved_usage FINAL WHERE grain = 'quarter' AND is_live AND is_on_plan AND sender != 'codex') AS a USING workspace
WHERE kind = 'subscription' OR account != ''
SETTINGS join_use_nulls = 0;

-- Internal.
CREATE OR REPLACE VIEW plan_holders AS
SELECT toString(workspace) AS workspace, toString(account) AS account FROM claude_plan_holders
UNION ALL
SELECT toString(workspace), account FROM codex_accounts;

-- Internal. Each local day that had usage, and today, from a month before the range to a month after it.
--
-- Few functions take a time zone that varies by row, so each quarter-hour goes through text.
CREATE OR REPLACE VIEW merged_plan_days AS
WITH
  quarters AS (
    SELECT
      workspace,
      account,
      toStartOfFifteenMinutes(time) AS quarter,
      sumIf(requests, is_on_plan) AS quarter_requests,
      ifNull(sumIf(value_usd, is_on_plan), 0) AS quarter_usd,
      ifNull(sumIf(value_usd, NOT is_on_plan), 0) AS quarter_beyond_usd,
      sumIf(unpriced_calls, is_on_plan) AS quarter_unpriced
    FROM priced_usage
    WHERE grain = 'quarter' AND (is_on_plan OR billing = 'beyond_plan')
      AND time >= greatest({since:DateTime64(3, 'UTC')} - INTERVAL 32 DAY, toDateTime64(1000000800, 3, 'UTC'))
      AND time < least({until:DateTime64(3, 'UTC')} + INTERVAL 32 DAY, toDateTime64(4102444800, 3, 'UTC'))
    GROUP BY workspace, account, quarter
    UNION ALL
    SELECT workspace, account, now('UTC'), 0, 0, 0, 0 FROM plan_holders
  )
SELECT
  q.workspace AS workspace,
  q.account AS account,
  if(w.timezone = '', 'UTC', w.timezone) AS timezone,
  toDate(left(toString(quarter, timezone), 10)) AS day,
  any(if(notEmpty(own.plans), own.plans, w.plans)) AS timed_plans,
  sum(quarter_requests) AS requests,
  sum(quarter_usd) AS value_usd,
  sum(quarter_beyond_usd) AS beyond_plan_usd,
  sum(quarter_unpriced) AS unpriced_calls
FROM quarters AS q
LEFT ANY JOIN workspace_plans AS w ON q.workspace = w.workspace
LEFT ANY JOIN account_plans AS own ON q.workspace = own.workspace AND q.account = own.account
GROUP BY workspace, account, timezone, day
SETTINGS join_use_nulls = 0;

-- Those in the billing cycles that overlap the range. It is in layers since an alias is planned
-- again wherever it is used.
CREATE OR REPLACE VIEW plan_days_between AS
WITH
  toDate(left(toString(materialize(now()), timezone), 10)) AS today,
  arrayLast(it -> it.1 < cycle_end AND it.1 <= greatest(today, cycle_start), plans) AS plan,
  (cycle_end - cycle_start) / (month[2] - month[1]) AS share_of_month
SELECT
  workspace,
  account,
  day,
  cycle_start,
  cycle_end,
  timezone,
  plan.2 AS plan_name,
  if(share_of_month = 1, plan.3, round(plan.3 * share_of_month, 2)) AS plan_price_usd,
  requests,
  value_usd,
  beyond_plan_usd,
  unpriced_calls,
  sum(value_usd) OVER (PARTITION BY workspace, account, cycle_start ORDER BY day) AS cycle_value_usd,
  if((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts), 'codex', 'claude-code') AS sender
FROM (
  WITH
    greatest(arrayLast(it -> it.1 <= day, plans).4, 1) AS renewal,
    -- A plan with another renewal day ends the cycle before it.
    arrayMap(it -> it.1, arrayFilter((it, nth) -> nth > 1 AND it.4 != plans[nth - 1].4, plans, arrayEnumerate(plans))) AS breaks
  SELECT
    *,
    -- The renewals on either side of the day. A short month renews on its last day.
    arrayMap(
      step -> addMonths(toStartOfYear(day) + (renewal - 1), toMonth(day) - 1 + step),
      if(toDayOfMonth(day) >= renewal OR day = toLastDayOfMonth(day), [0, 1], [-1, 0])) AS month,
    arrayMax(arrayPushBack(arrayFilter(it -> it <= day, breaks), month[1])) AS cycle_start,
    arrayMin(arrayPushBack(arrayFilter(it -> it > day, breaks), month[2])) AS cycle_end
  FROM (
    SELECT
      *,
      -- (first day, name, price, renewal day)
      arrayMap(
        it -> (toDate(left(toString(fromUnixTimestamp64Milli(greatest(it.1, 86400000)), timezone), 10)), it.2, it.3, it.4),
        timed_plans) AS plans
    FROM ledger.merged_plan_days(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')})))
WHERE toString(cycle_end) > left(toString(materialize({since:DateTime64(3, 'UTC')}), timezone), 10)
  AND concat(toString(cycle_start), ' 00:00:00.000') < toString(materialize({until:DateTime64(3, 'UTC')}), timezone);

CREATE OR REPLACE VIEW plan_days AS
SELECT * FROM ledger.plan_days_between(since = '1970-01-01', until = '2100-01-01');

-- `cycle_end` is the next cycle's first day. A projection takes the pace of at least one day.
CREATE OR REPLACE VIEW plan_cycles_between AS
WITH (toDateTime(toString(materialize(now()), timezone), 'UTC') - toDateTime(cycle_start, 'UTC')) / 86400 AS days_gone
SELECT
  workspace,
  account,
  cycle_start,
  cycle_end,
  timezone,
  plan_name,
  plan_price_usd,
  toBool(days_gone >= 0 AND days_gone < cycle_end - cycle_start) AS is_current,
  sum(d.requests) AS requests,
  sum(d.value_usd) AS value_usd,
  sum(d.beyond_plan_usd) AS beyond_plan_usd,
  sum(d.unpriced_calls) AS unpriced_calls,
  value_usd / nullIf(plan_price_usd, 0) AS multiple,
  minIfOrNull(day, ifNull(cycle_value_usd >= plan_price_usd, false)) AS break_even_day,
  if(is_current, value_usd * (cycle_end - cycle_start) / greatest(days_gone, 1), NULL) AS projected_usd,
  projected_usd / nullIf(plan_price_usd, 0) AS projected_multiple,
  any(d.sender) AS sender
FROM ledger.plan_days_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}) AS d
GROUP BY workspace, account, cycle_start, cycle_end, timezone, plan_name, plan_price_usd;

CREATE OR REPLACE VIEW plan_cycles AS
SELECT * FROM ledger.plan_cycles_between(since = '1970-01-01', until = '2100-01-01');
