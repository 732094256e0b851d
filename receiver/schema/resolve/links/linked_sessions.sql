-- Every session that a row of linked_facts.sql can have: its own, its partner's, or a resumed one.
WITH links AS (SELECT * FROM call_links WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending))
SELECT arrayJoin([CAST(o_session AS String), t_origin.3, ''])
FROM request_facts
WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending UNION ALL SELECT partner_day, partner_id FROM links)
UNION ALL
SELECT resumed_as FROM links
