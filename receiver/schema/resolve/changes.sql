-- What a pass has to do.
WITH
  {since:DateTime64(6, 'UTC')} AS since,
  {until:DateTime64(6, 'UTC')} AS until,
  (SELECT mapFromArrays(groupArray(name), groupArray(value[1])) FROM ledger_settings FINAL) AS settings,
  (
    SELECT groupUniqArray(workspace_hash), (min(first_second), max(last_second))
    FROM invalidations WHERE written > since AND written <= until
  ) AS invalid,
  (
    SELECT groupArrayIf(toString(workspace), expires <= {now:Int64}), minIf(expires, expires > {now:Int64})
    FROM limit_forecasts FINAL
  ) AS expiry
SELECT
  (SELECT count() FROM request_facts WHERE written > since AND written <= until) AS requests,
  (SELECT count() FROM session_facts WHERE written > since AND written <= until) AS sessions,
  (SELECT count() FROM machine_enrolments WHERE written > since AND written <= until) AS enrolments,
  (
    SELECT minMap(map(toString(workspace), toUnixTimestamp64Milli(ts)))
    FROM limit_facts WHERE written > since AND written <= until
  ) AS limits,
  (
    SELECT minMap(map(name, ms))
    FROM (
      SELECT toString(workspace) AS name, arrayMin(arrayPushBack(mapKeys(payers), toUnixTimestamp64Milli(ts))) AS ms
      FROM session_facts
      WHERE written > since AND written <= until
        AND (checkout.1 > 0 OR notEmpty(accounts) OR notEmpty(payers) OR notEmpty(people) OR sender = 'codex')
      -- What else codex_uses.sql reads.
      UNION ALL
      SELECT toString(workspace), toUnixTimestamp64Milli(ts)
      FROM request_facts WHERE written > since AND written <= until AND startsWith(request_id, 'codex-')
      UNION ALL
      SELECT toString(workspace), {now:Int64} FROM machine_enrolments WHERE written > since AND written <= until)
  ) AS evidence,
  invalid.1 AS invalidated,
  invalid.2 AS invalidated_span,
  expiry.1 AS expired,
  expiry.2 AS next_expiry,
  toBool((SELECT countIf(kind = 'team') > 0 FROM workspace_settings)) AS has_teams,
  settings['billing'] AS billing,
  -- The epoch is renewed after damage, a restore, or a deletion that is lifted.
  concat(billing, settings['price_classes'], settings['rebuild'], (SELECT argMaxIf(mark, (number, mark), number > 1) FROM ledger_marks)) AS rules,
  settings['prices'] AS prices
