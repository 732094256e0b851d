-- For each account, what the insights need of its limits and its plan.
WITH {now:DateTime('UTC')} AS now
SELECT workspace, account, plan_price_usd, hits, early_hits, forecasts,
  toBool((workspace, account) GLOBAL IN (SELECT * FROM codex_accounts)) AS is_codex
FROM (SELECT toString(workspace) AS workspace, toString(account) AS account, forecasts FROM limit_forecasts FINAL) AS f
LEFT JOIN (
  SELECT
    toString(workspace) AS workspace,
    toString(account) AS account,
    groupArrayArray(arrayFilter((time, kind) -> time >= (toInt64(now) - 30 * 86400) * 1000 AND kind != 'overage', d.hits.time, d.hits.kind)) AS hits,
    groupArrayArray(arrayFilter(
      hit -> hit.3 IS NOT NULL AND hit.1 BETWEEN (toInt64(now) - 7 * 86400) * 1000 AND toInt64(now) * 1000 + 999,
      arrayZip(blocks.hit_time, blocks.value_at_hit_usd, blocks.ceiling_usd))) AS early_hits
  FROM limit_days AS d FINAL
  WHERE day >= intDiv(toInt64(now), 86400) - 31
  GROUP BY workspace, account
) AS h USING (workspace, account)
FULL JOIN (
  -- A month's price, which a cycle that is cut short does not have.
  SELECT toString(holder.workspace) AS workspace, toString(holder.account) AS account,
    arrayLast(it -> it.1 < (toInt64(now) + 1) * 1000, if(notEmpty(own.plans), own.plans, w.plans)).3 AS plan_price_usd
  FROM plan_holders AS holder
  LEFT ANY JOIN workspace_plans AS w ON holder.workspace = w.workspace
  LEFT ANY JOIN account_plans AS own ON holder.workspace = own.workspace AND holder.account = own.account
) AS p USING (workspace, account)
ORDER BY account
SETTINGS join_use_nulls = 0
