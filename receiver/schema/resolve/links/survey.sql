-- Whether the chosen rows can have links, which for nearly all they cannot.
,
  watched AS (SELECT xxh3(concat(workspace, '/', session_id)) FROM session_links FINAL WHERE is_live),
  endsWith(request_id, '~') OR bitAnd(sources, 6) = 6 OR (line_hash != event_hash AND line_hash != 0 AND event_hash != 0)
    OR line_hash GLOBAL IN (SELECT * FROM watched) OR event_hash GLOBAL IN (SELECT * FROM watched) AS is_in_doubt
SELECT
  groupUniqArrayArrayIf([line_hash, event_hash], is_in_doubt) AS sessions,
  (min(arrayMin(quarters)), max(arrayMax(quarters))) AS span,
  (
    SELECT (min(arrayMin(quarters)), max(arrayMax(quarters))) FROM request_facts WHERE day = 0 AND startsWith(request_id, '~')
  ) AS span_without_ids,
  toBool(max(notEmpty(o_spans) OR notEmpty(o_within))) AS has_spans,
  toBool(max(t_sender != '' OR bitAnd(sources, 24) != 0)) AS has_other_senders
FROM request_facts FINAL
WHERE (day, request_id) GLOBAL IN (SELECT * FROM chosen)
