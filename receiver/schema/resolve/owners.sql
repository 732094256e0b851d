-- Whose the changed sessions of teams are, and all their accounts and machines. A session has the
-- owner and team of its first call, and the others their person's team of today, or else the last.
INSERT INTO resolved_owners (kind, workspace, key, person, owner, team, version)
WITH
  teams AS (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team'),
  pending AS (
    SELECT session_id FROM session_facts
    WHERE written > {since:DateTime64(6, 'UTC')} AND written <= {until:DateTime64(6, 'UTC')} OR $IS_REPLACED
    UNION ALL
    SELECT session_id FROM resolved_usage WHERE grain = 'quarter' AND (version > {rolled_version:UInt64} OR $IS_REPLACED)
  ),
  machines AS (SELECT workspace, machine, people[-1].2 AS person FROM machine_enrolments FINAL)
SELECT *, {version:UInt64}
FROM (
  SELECT
    kind, k.workspace AS workspace, key, k.person AS person,
    multiIf(first_owner != '', first_owner, name != '', name, k.person) AS owner,
    multiIf(
      first_owner != '', first_team,
      kind = 'session', arrayFirst(it -> it.1 <= ms AND ms < it.2, spans).3,
      arrayLast(it -> it.1 <= ms, spans).3) AS team
  FROM (
    -- The lowest rank that names a person stands.
    SELECT kind, workspace, key, argMin(candidate, (candidate = '', rank, candidate)) AS person, max(at) AS ms,
      max(call_owner) AS first_owner, max(call_team) AS first_team
    FROM (
      SELECT 'session' AS kind, toString(workspace) AS workspace, session_id AS key, 1 AS rank,
        toString(argMin(person, (person = '', time))) AS candidate, toInt64(0) AS at,
        toString(argMin(owner, (owner = '', time, owner))) AS call_owner, toString(argMin(team, (owner = '', time, owner))) AS call_team
      FROM resolved_usage FINAL
      WHERE grain = 'quarter' AND is_live AND workspace GLOBAL IN (SELECT * FROM teams) AND session_id GLOBAL IN (SELECT * FROM pending)
      GROUP BY workspace, session_id
      UNION ALL
      SELECT 'session', workspace, session_id, 0, splitByChar('/', arrayMin(arrayZip(mapValues(people), mapKeys(people))).2)[1],
        toUnixTimestamp64Milli(ts), '', ''
      FROM session_facts FINAL
      WHERE session_id GLOBAL IN (SELECT * FROM pending)
      UNION ALL
      SELECT 'account', named_in, account_name, 0, linked_person, {now:Int64}, '', ''
      FROM account_keys INNER JOIN account_people ON named_in = linked_in AND account_key = linked_account
      UNION ALL
      SELECT 'account', named_in, account_name, 1, person, {now:Int64}, '', ''
      FROM account_keys INNER JOIN machines ON named_in = workspace AND account_key = concat('/', machine)
      UNION ALL
      SELECT 'account', named_in, account_name, 1, person, {now:Int64}, '', ''
      FROM account_keys INNER JOIN machines ON named_in = workspace AND extract(account_key, '^/c-[0-9a-f]*/(.+)') = machine
      -- A machine with no known account is one of its own.
      UNION ALL SELECT arrayJoin(['account', 'machine']), workspace, machine, 2, person, {now:Int64}, '', '' FROM machines)
    WHERE key != '' AND workspace GLOBAL IN (SELECT * FROM teams)
    GROUP BY kind, workspace, key
  ) AS k
  LEFT ANY JOIN roster_spans AS r ON k.workspace = r.workspace AND k.person = r.person)
WHERE $IS_REPLACED OR kind = 'session' OR (kind, workspace, key, person, owner, team) GLOBAL NOT IN (
  SELECT kind, workspace, key, person, owner, team FROM resolved_owners FINAL WHERE kind != 'session')
SETTINGS join_use_nulls = 0
