-- The spans that are chosen or have a chosen call below them, and whether each only repeats the calls
-- below it. Those are looked for up to a day away. ingest's nesting.rs has hidden most already.
,
  touched AS (
    SELECT arrayJoin(arrayConcat(o_spans, o_within)) FROM request_facts WHERE (day, request_id) GLOBAL IN (SELECT * FROM chosen)),
  parent_keys AS (
    SELECT day, request_id FROM request_facts ARRAY JOIN o_spans AS span
    WHERE toInt64(toUInt32(ts)) BETWEEN 900 * ({first:Int64} - 97) AND 900 * ({last:Int64} + 97) AND span GLOBAL IN (SELECT * FROM touched)),
  parents AS (
    SELECT workspace, day, request_id, toUInt32(ts) AS second, arrayJoin(o_spans) AS span, (arraySum(event_prompt), toUInt64(o_counts.1)) AS size
    FROM request_facts FINAL
    WHERE (day, request_id) GLOBAL IN (SELECT * FROM parent_keys) AND bitAnd(sources, 56) = 24),
  child_keys AS (
    SELECT day, request_id FROM request_facts ARRAY JOIN o_within AS span
    WHERE toInt64(toUInt32(ts)) BETWEEN 900 * ({first:Int64} - 194) AND 900 * ({last:Int64} + 194) AND span GLOBAL IN (SELECT span FROM parents)),
  families AS (
    SELECT workspace, span, groupArray((request_id, second, prompt, output)) AS all_below
    FROM (
      -- A call near midnight is in two rows.
      SELECT workspace, request_id, span, min(toUInt32(ts)) AS second, argMax(arraySum(event_prompt), o_counts) AS prompt, max(o_counts.1) AS output
      FROM (SELECT workspace, request_id, ts, o_counts, o_within FROM request_facts FINAL WHERE (day, request_id) GLOBAL IN (SELECT * FROM child_keys))
      ARRAY JOIN o_within AS span
      GROUP BY workspace, request_id, span)
    GROUP BY workspace, span),
  arrayFilter(child -> abs(child.2 - second) <= 86400, all_below) AS below
SELECT
  workspace, day, request_id,
  toBool(max(notEmpty(below) AND NOT has(below.1, request_id)
    AND (startsWith(request_id, 'span-') OR (arraySum(below.3), arraySum(below.4)) = size))) AS is_repeat
FROM parents INNER JOIN families USING (workspace, span)
GROUP BY workspace, day, request_id
HAVING is_repeat OR (day, request_id) GLOBAL IN (SELECT day, request_id FROM call_links WHERE sources = 32)
