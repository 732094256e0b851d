-- The days that block_history reads, as `day`. An argument of a view cannot name an alias, so this
-- is written out in both that need it.
FROM (
  WITH ts < {since:DateTime64(3, 'UTC')} AS is_before
  SELECT arrayConcat(arraySlice(arraySort(groupUniqArrayIf(toDate(ts, 'UTC'), is_before)), -5), groupUniqArrayIf(toDate(ts, 'UTC'), NOT is_before)) AS days
  FROM event_facts
  WHERE kind = 'limit_hit' AND labels['limit.kind'] = 'five_hour'
    AND ts BETWEEN {since:DateTime64(3, 'UTC')} - INTERVAL 90 DAY AND {until:DateTime64(3, 'UTC')}
  GROUP BY workspace
  UNION ALL
  SELECT [toDate({until:DateTime64(3, 'UTC')})])
ARRAY JOIN arrayConcat(days, arrayMap(day -> day - 1, days)) AS day;
