-- The rows of `blocks` that overlap the range. A block's edges depend on history only as far back
-- as the last long pause, which is sought in the week before. The search reads bare reports, unmerged
-- and unpriced, so it leaves an hour for two reports of one call to differ by.
WITH
  assumeNotNull((
    WITH intDiv(toInt64({since:DateTime64(3, 'UTC')}), 3600) AS last_hour
    SELECT 3600000 * ifNull(minIfOrNull(
      arrayLast((hour, pause) -> pause >= 7, hours, arrayDifference(hours)),
      workspace NOT IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')), last_hour) - 3600000
    FROM (
      SELECT workspace, arraySort(arrayConcat([last_hour - 168, last_hour], groupUniqArray(intDiv(toInt64(ts), 3600)))) AS hours
      FROM request_facts
      WHERE ts >= fromUnixTimestamp64Milli(greatest((last_hour - 168) * 3600000, toInt64(1000000000000)), 'UTC') AND ts < {since:DateTime64(3, 'UTC')}
        AND o_attribution.2['billing'] != 'metered'
      GROUP BY workspace
    ))) AS pause_ms,
  -- No call is as old as 2001, and a shard cannot read a computed time near 1970.
  time >= fromUnixTimestamp64Milli(greatest(pause_ms, toInt64(1000000000000)), 'UTC')
    AND time < {until:DateTime64(3, 'UTC')} + INTERVAL 5 HOUR AS is_wanted,
  toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')} - INTERVAL 8 DAY) AS from_ms,
  toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')} + INTERVAL 1 DAY) AS to_ms,
{{BLOCK_FOLD}}
QUALIFY block_end > {since:DateTime64(3, 'UTC')} AND block_start < {until:DateTime64(3, 'UTC')};
