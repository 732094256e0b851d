-- The blocks of the five-hour hits in the range, of each workspace's last five in the 90
-- days before it, and the block that is open at its end. Only their days are read, each with the day
-- before to settle their edges, so other blocks are incomplete.
WITH
  (
    SELECT groupUniqArrayArray(arrayConcat(hit_days, arrayMap(day -> day - 1, hit_days)))
    FROM (
      WITH ts < {since:DateTime64(3, 'UTC')} AS is_before
      SELECT arrayConcat(arraySlice(arraySort(groupUniqArrayIf(toDate(ts, 'UTC'), is_before)), -5), groupUniqArrayIf(toDate(ts, 'UTC'), NOT is_before)) AS hit_days
      FROM event_facts
      WHERE kind = 'limit_hit' AND labels['limit.kind'] = 'five_hour'
        AND ts BETWEEN {since:DateTime64(3, 'UTC')} - INTERVAL 90 DAY AND {until:DateTime64(3, 'UTC')}
      GROUP BY workspace
      UNION ALL
      SELECT [toDate({until:DateTime64(3, 'UTC')})])
  ) AS days,
  toInt64(arrayReduce('min', days)) * 86400000 AS from_ms,
  toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) AS to_ms,
{{BLOCK_FOLD}};
