-- Views named merged_* are internal: the public views build on them. A view with parameters is
-- called by its database's name too, or it could not be read from another database.

-- Internal: the lists of workspace_contexts, a row to an entry.
CREATE OR REPLACE VIEW project_keys AS
SELECT workspace AS named_in, named.key AS project_key, named.name AS project_name
FROM (SELECT workspace, arrayJoin(projects) AS named FROM workspace_contexts FINAL);

CREATE OR REPLACE VIEW account_keys AS
SELECT workspace AS named_in, named.key AS account_key, named.name AS account_name
FROM (SELECT workspace, arrayJoin(accounts) AS named FROM workspace_contexts FINAL);

-- The project of each directory that a session began in, by the directory's hash.
CREATE OR REPLACE VIEW project_names AS
SELECT named_in AS workspace, splitByChar('/', project_key)[1] AS checkout, project_name AS project
FROM project_keys
WHERE checkout != '';

-- resolve/codex_accounts.rs explains the keys of Codex's.
CREATE OR REPLACE VIEW account_names AS
SELECT named_in AS workspace, account_key AS id, account_name AS account, if(startsWith(id, 'a-'), 'claude-code', 'codex') AS sender
FROM account_keys
WHERE NOT startsWith(id, '/');

-- Internal. Any other account is Claude's.
CREATE OR REPLACE VIEW codex_accounts AS
SELECT DISTINCT workspace, account FROM account_names WHERE sender = 'codex';

-- What a session lends to its requests, and to whatever else only telemetry saw.
CREATE OR REPLACE VIEW merged_sessions AS
WITH
  if(checkout.1 > 0, checkout.4, place.3) AS plain_name,
  concat(if(checkout.1 = 1, checkout.6[1], checkout.5), '/', plain_name) AS its_key
SELECT workspace, session_id, host.3 AS machine, if(ifNull(project_name, '') = '', plain_name, assumeNotNull(project_name)) AS project,
  place.4 AS branch, attribution.3 AS first_attribution, CAST(ticket AS String) AS prompt_ticket,
  if(session_id = '', '', arraySort((id, first) -> first, mapKeys(accounts), mapValues(accounts))[1]) AS first_account,
  if(session_id = '', 0, CAST(signs AS UInt8)) AS plan_signs,
  -- Each is `person/account`, the first to be received first.
  if(session_id = '', [], arraySort((pair, received) -> (received, pair), mapKeys(people), mapValues(people))) AS signed_in,
  cityHash64(machine, project, branch, first_attribution, prompt_ticket, first_account, plan_signs, payers, signed_in) AS lent_hash
FROM (SELECT * FROM session_facts FINAL) AS f
LEFT ANY JOIN project_keys ON workspace = named_in AND its_key = project_key;

-- Internal. The hashes of each project's remotes.
CREATE OR REPLACE VIEW project_remotes AS
SELECT DISTINCT workspace, remotes, project_name AS project
FROM (
  SELECT DISTINCT workspace, checkout.6 AS remotes, concat(if(checkout.1 = 1, remotes[1], checkout.5), '/', checkout.4) AS its_key
  FROM session_facts FINAL WHERE notEmpty(remotes)) AS s
INNER JOIN project_keys ON workspace = named_in AND its_key = project_key;

-- Internal. Who paid for a session from each millisecond on. The first also stands for all before it.
CREATE OR REPLACE VIEW merged_payers AS
SELECT
  workspace AS payer_workspace,
  session_id AS payer_session,
  if(since = earliest, 0, since) AS payer_since,
  payer[2] AS payer_billing,
  payer[3] AS payer_provider,
  payer[4] AS payer_account,
  has_both_routes,
  payer_first_account
FROM (
  SELECT workspace, session_id, mapKeys(payers) AS times, arrayMin(times) AS earliest,
    arrayMap(it -> splitByChar('/', it), mapValues(payers)) AS parts,
    hasAll(arrayMap(it -> it[2], parts), ['subscription', 'metered']) AS has_both_routes,
    arraySort((id, first) -> first, mapKeys(accounts), mapValues(accounts))[1] AS payer_first_account
  FROM session_facts FINAL)
ARRAY JOIN times AS since, parts AS payer;

-- Internal. Each workspace's plans, in order of time.
CREATE OR REPLACE VIEW workspace_plans AS
SELECT
  s.workspace AS workspace, kind, timezone,
  if(notEmpty(h.plans), h.plans, CAST([(0, plan_name, plan_price, renewal_day)], toTypeName(h.plans))) AS plans
FROM (SELECT * FROM workspace_settings FINAL WHERE NOT deleted) AS s
LEFT ANY JOIN (SELECT workspace, plans FROM plan_histories FINAL WHERE account_key = '') AS h ON s.workspace = h.workspace;

-- Internal. Those that accounts have of their own. A workspace's are Claude's, so a Codex account
-- always has one, if with no price.
CREATE OR REPLACE VIEW account_plans AS
SELECT workspace, account, argMax(own, revision) AS plans
FROM (
  SELECT toString(workspace) AS workspace, if(ifNull(account_name, '') = '', key, assumeNotNull(account_name)) AS account, own, revision
  FROM (SELECT workspace, account_key AS key, plans AS own, revision FROM plan_histories FINAL WHERE key != '' AND notEmpty(own)) AS h
  LEFT ANY JOIN account_keys ON workspace = named_in AND key = account_key
  UNION ALL
  SELECT toString(workspace), account,
    CAST([(0, '', NULL, 1)] AS Array(Tuple(since_ms Int64, name String, price_usd Nullable(Float64), renewal_day UInt8))), toUInt64(0)
  FROM codex_accounts)
GROUP BY workspace, account;

-- Internal. A workspace's are under no account.
CREATE OR REPLACE VIEW merged_plans AS
SELECT workspace, '' AS account, timezone, plans FROM workspace_plans
UNION ALL
SELECT a.workspace, account, timezone, a.plans FROM account_plans AS a INNER JOIN workspace_plans AS w ON a.workspace = w.workspace;

CREATE OR REPLACE VIEW workspaces AS
WITH arrayLast(it -> it.1 <= toUnixTimestamp64Milli(now64(3)), plans) AS plan
SELECT workspace, kind, plan.2 AS plan_name, plan.3 AS plan_price_usd, plan.4 AS renewal_day, timezone
FROM workspace_plans;
