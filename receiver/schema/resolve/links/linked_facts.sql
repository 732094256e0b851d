-- Stands in calls.sql for the pending facts, in a ledger that has links. $COLUMNS is every column,
-- and $LINKED the same as a row's link `l` and its partner `p` make them.
WITH links AS (SELECT * FROM call_links FINAL WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending) AND is_live)
SELECT $COLUMNS, quarters
FROM request_facts FINAL
WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending)
  AND (day, request_id, workspace) GLOBAL NOT IN (SELECT day, request_id, workspace FROM links)
UNION ALL
SELECT $LINKED, f.quarters
FROM (SELECT *, quarters FROM request_facts FINAL WHERE (day, request_id) GLOBAL IN (SELECT day, request_id FROM links)) AS f
INNER JOIN links AS l ON f.day = l.day AND f.request_id = l.request_id AND f.workspace = l.workspace
LEFT JOIN (
  SELECT * FROM request_facts FINAL
  WHERE (day, request_id) GLOBAL IN (SELECT partner_day, partner_id FROM links WHERE takes > 0) AND iteration = 0
) AS p ON l.partner_day = p.day AND l.partner_id = p.request_id AND l.workspace = p.workspace
