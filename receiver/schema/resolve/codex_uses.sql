-- Each Codex account that a plan was seen to be used with, on each machine, oldest first. The id
-- `c-` is one that was not named.
SELECT
  u.workspace AS workspace, if(named = '', 'c-', named) AS id, u.machine AS machine,
  toBool(u.workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')) AS is_team,
  e.person AS person, r.name AS person_name
FROM (
  SELECT workspace, named, machine, min(ms) AS first
  FROM (
    SELECT toString(workspace) AS workspace, toString(account) AS named, host.3 AS machine, toUnixTimestamp64Milli(ts) AS ms
    FROM limit_facts
    WHERE workspace IN {workspaces:Array(String)} AND startsWith(account, 'c-')
    UNION ALL
    SELECT toString(workspace), account.1, host.3, account.2
    FROM (
      SELECT workspace, host, if(empty(accounts), [('', arrayMin(mapKeys(payers)))], CAST(accounts AS Array(Tuple(String, Int64)))) AS seen
      FROM session_facts FINAL
      WHERE workspace IN {workspaces:Array(String)} AND sender = 'codex' AND session_id != ''
        AND (notEmpty(accounts) OR arrayExists(payer -> payer LIKE '%/subscription/%', mapValues(payers))))
    ARRAY JOIN seen AS account
    WHERE NOT startsWith(account.1, 'a-')
    UNION ALL
    -- Telemetry that names no account leaves no row of a session. Its ids keep it together within each day.
    SELECT toString(workspace), toString(o_account), host.3, toUnixTimestamp64Milli(ts)
    FROM request_facts
    WHERE startsWith(request_id, 'codex-') AND workspace IN {workspaces:Array(String)}
      AND o_attribution.2['sender'] = 'codex' AND o_attribution.2['billing'] = 'subscription')
  GROUP BY workspace, named, machine
) AS u
LEFT ANY JOIN (SELECT workspace, machine, people[-1].2 AS person FROM machine_enrolments FINAL) AS e
  ON u.workspace = e.workspace AND u.machine = e.machine
LEFT ANY JOIN (SELECT workspace, person, name FROM roster_periods FINAL WHERE is_live) AS r
  ON u.workspace = r.workspace AND e.person = r.person
ORDER BY u.first, id, machine
SETTINGS join_use_nulls = 0
