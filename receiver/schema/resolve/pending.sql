-- The keys of the requests that calls.sql resolves.
SELECT day, request_id
FROM (
  SELECT day, request_id FROM request_facts WHERE written > {since:DateTime64(6, 'UTC')} AND written <= {until:DateTime64(6, 'UTC')}
  UNION ALL
  SELECT day, request_id FROM call_links WHERE version > {linked_after:UInt64}
  UNION ALL
  SELECT day, request_id
  FROM resolved_usage
  WHERE grain = 'call' AND toStartOfFifteenMinutes(time) BETWEEN {first:DateTime('UTC')} AND {last:DateTime('UTC')}
    AND (has({workspaces:Array(UInt64)}, cityHash64(workspace)) OR has({sessions:Array(UInt64)}, session_hash)))
WHERE (day > {after_day:UInt16} OR day = {after_day:UInt16} AND request_id > {after_id:String})
  AND (day < {last_day:UInt16} OR day = {last_day:UInt16} AND request_id <= {last_id:String})
