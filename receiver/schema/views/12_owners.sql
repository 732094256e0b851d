-- Who is on a team's roster, and whose its sessions and accounts are.

-- `since` and `until` are days, both included, and NULL for an open end.
CREATE OR REPLACE VIEW roster AS
SELECT workspace, person, name AS owner, team, if(r.seat = 'none', '', r.seat) AS seat,
  nullIf(first_day, toDate(0)) AS since, nullIf(last_day, toDate('2099-12-31')) AS until
FROM roster_periods AS r FINAL
WHERE is_live;

-- Internal. A row for each person, with their `spans`: (first millisecond, that after the last, team).
--
-- No function turns a local time into UTC in a zone that varies by row. So the offset is taken
-- twice, the second time where the first puts midnight.
CREATE OR REPLACE VIEW roster_spans AS
WITH
  second -> toInt64(toDateTime(toString(toDateTime(second, 'UTC'), timezone), 'UTC')) - second AS ahead,
  toInt64(greatest(first_day, toDate(2))) * 86400 AS opens,
  toInt64(last_day + 1) * 86400 AS closes
SELECT r.workspace AS workspace, person, any(alias) AS alias, any(name) AS name,
  arraySort(groupArray(((opens - ahead(opens - ahead(opens))) * 1000, (closes - ahead(closes - ahead(closes))) * 1000, team))) AS spans
FROM (SELECT * FROM roster_periods FINAL WHERE is_live) AS r
INNER JOIN (SELECT workspace, timezone FROM workspace_settings FINAL WHERE kind = 'team') AS w ON r.workspace = w.workspace
GROUP BY workspace, person;

-- Internal.
CREATE OR REPLACE VIEW account_people AS
SELECT workspace AS linked_in, link.key AS linked_account, link.name AS linked_person
FROM (SELECT workspace, arrayJoin(people) AS link FROM workspace_contexts FINAL);

-- Internal.
CREATE OR REPLACE VIEW session_owners AS
SELECT workspace AS owned_in, key AS owned_session, owner, team FROM resolved_owners FINAL WHERE kind = 'session';

-- The team is that of today, or the last that they had.
CREATE OR REPLACE VIEW account_owners AS
SELECT workspace, key AS account, owner, team FROM resolved_owners FINAL WHERE kind = 'account' AND owner != '';
