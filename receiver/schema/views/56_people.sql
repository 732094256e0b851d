-- The people and machines of team workspaces. Whoever has not been heard from for a week has stopped.

CREATE OR REPLACE VIEW enrolled_machines AS
SELECT
  e.workspace AS workspace, e.machine AS machine, o.owner AS owner, o.team AS team,
  fromUnixTimestamp64Milli(enrolled_ms, 'UTC') AS enrolled_at,
  greatest(last_transcript_upload, last_telemetry_upload, last_heartbeat) AS last_seen,
  multiIf(last_seen IS NULL, 'never_reported', last_seen < now() - INTERVAL 7 DAY, 'stopped', 'reporting') AS state
FROM (SELECT * FROM machine_enrolments FINAL WHERE enrolled_ms > 0) AS e
LEFT ANY JOIN uploads AS u ON e.workspace = u.workspace AND e.machine = u.machine
LEFT ANY JOIN (SELECT * FROM resolved_owners FINAL WHERE kind = 'machine') AS o ON e.workspace = o.workspace AND e.machine = o.key
WHERE e.workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')
SETTINGS join_use_nulls = 0;

-- Internal. Everyone on a roster in the range or with calls at any time, and how they stand today.
-- An owner that is no person, such as a bot, has no state.
CREATE OR REPLACE VIEW standings_between AS
WITH
  {filters:Map(String, Array(String))} AS allowed,
  toDate({since:DateTime64(3, 'UTC')}, {timezone:String}) AS first_of_range,
  toDate(subtractMilliseconds({until:DateTime64(3, 'UTC')}, 1), {timezone:String}) AS last_of_range,
  toDate(now(), {timezone:String}) AS today
SELECT
  workspace, owner, toBool(max(is_listed)) AS on_roster, max(is_expected) AS is_wanted,
  argMaxIf(period_team, first, is_expected) AS listed_team, max(seen) AS last_seen,
  multiIf(
    NOT max(is_person), '',
    on_roster AND max(last) < today, 'left',
    last_seen >= now() - INTERVAL 7 DAY, 'reporting',
    on_roster AND minIf(first, is_listed) > today, 'not_started',
    last_seen IS NULL, 'never_reported',
    'stopped') AS state
FROM (
  SELECT workspace, name AS owner, true AS is_listed, true AS is_person, team AS period_team, first_day AS first, last_day AS last,
    first <= last_of_range AND last >= first_of_range AND (empty(allowed['team']) OR has(allowed['team'], team)) AS is_expected,
    CAST(NULL AS Nullable(DateTime64(3, 'UTC'))) AS seen
  FROM roster_periods FINAL
  WHERE is_live
  UNION ALL
  SELECT workspace, owner, false, max(person != '' AND person = owner), '', toDate(0), toDate(0), 0, max(addMilliseconds(time, span_ms))
  FROM resolved_usage FINAL
  WHERE grain = 'quarter' AND is_live AND workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')
  GROUP BY workspace, owner
  UNION ALL
  SELECT workspace, owner, false, true, '', toDate(0), toDate(0), 0, last_seen FROM enrolled_machines WHERE owner != '') AS p
WHERE (empty(allowed['workspace']) OR has(allowed['workspace'], workspace)) AND (empty(allowed['owner']) OR has(allowed['owner'], owner))
GROUP BY workspace, owner;

-- One row per owner with calls or a place on the roster in the range. Seats count up to today.
--
-- On a key, the work on a seat would cost its value. A seat would take over Claude Code's metered
-- calls to Claude, and is taken to be the dearest that costs less than those did. What another
-- agent's subscription paid for is no work on the seat.
CREATE OR REPLACE VIEW people_between AS
WITH
  arrayLast(it -> it.1 < movable_usd, offers) AS offer,
  seat != '' AND plan_calls = 0 AS is_unused,
  seat != '' AND NOT is_unused AND unpriced_plan_calls = 0 AND ifNull(subscription_usd < seat_usd, false) AS suits_key,
  seat = '' AND plan_calls = 0 AND state != '' AND offer.2 != '' AS suits_seat
SELECT
  p.* EXCEPT (plan_calls, unpriced_plan_calls, movable_usd, offers, is_wanted),
  ifNull(seat_usd, 0) + metered_usd + beyond_plan_usd AS spend_usd,
  multiIf(is_unused, 'idle_seat', suits_key, 'cheaper_on_key', suits_seat, 'cheaper_on_seat', '') AS advice,
  if(suits_seat, offer.2, '') AS advised_seat,
  multiIf(is_unused, seat_usd, suits_key, seat_usd - subscription_usd, suits_seat, movable_usd - offer.1, NULL) AS savings_usd
FROM (
  SELECT
    workspace, owner,
    argMax(part_team, (part_team != '', part = 'standing', part_last)) AS team,
    max(part_state) AS state, toBool(max(part_on_roster)) AS on_roster, max(part_seen) AS last_seen,
    argMaxIf(part_seat, part_last, part = 'seat') AS seat, sumIf(part_seat_usd, part = 'seat') AS seat_usd,
    sum(part_sessions) AS sessions, max(part_projects) AS projects,
    sum(amounts.1) AS requests, sum(amounts.2) AS input_tokens, sum(amounts.3) AS output_tokens, sum(amounts.4) AS cache_read_tokens,
    sum(amounts.5) AS cache_write_tokens, sum(amounts.6) AS total_tokens, sum(amounts.7) AS unpriced_calls,
    if(unpriced_calls = 0, ifNull(sum(part_usd), 0), sum(part_usd)) AS value_usd,
    sum(dollars.1) AS subscription_usd, sum(dollars.2) AS metered_usd, sum(dollars.3) AS beyond_plan_usd,
    sum(dollars.4) AS movable_usd, sum(amounts.8) AS plan_calls, sum(amounts.9) AS unpriced_plan_calls,
    arraySort(groupArrayArray(groupArrayIf((ifNull(part_seat_usd, inf), part_seat), part = 'offer')) OVER (PARTITION BY workspace)) AS offers,
    max(is_shown) AS is_wanted
  FROM (
    SELECT
      'usage' AS part, toString(u.workspace) AS workspace, toString(u.owner) AS owner, true AS is_shown,
      toString(argMax(team, time)) AS part_team, toDate(0) AS part_last, '' AS part_state, false AS part_on_roster,
      CAST(NULL AS Nullable(DateTime64(3, 'UTC'))) AS part_seen, '' AS part_seat, CAST(NULL AS Nullable(Float64)) AS part_seat_usd,
      uniqExactIf(session_id, session_id != '') AS part_sessions,
      arrayFilter(name -> name != '', arrayMap(it -> it.2, arraySort(arrayZip(
        arrayMap(usd -> -usd, (sumMap([toString(project)], [ifNull(value_usd, 0) + 1e-12]) AS by_project).2), by_project.1)))) AS part_projects,
      (sum(requests), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(total_tokens),
        sum(unpriced_calls), sumIf(toUInt64(calls), ((is_on_plan OR billing = 'beyond_plan') AND sender != 'codex') AS is_on_seat),
        sumIf(unpriced_calls, is_on_seat)) AS amounts,
      sum(value_usd) AS part_usd,
      (ifNull(sumIf(value_usd, is_on_plan AND is_on_seat), 0), ifNull(sumIf(value_usd, billing = 'metered'), 0),
        ifNull(sumIf(value_usd, billing = 'beyond_plan'), 0),
        ifNull(sumIf(value_usd, billing = 'metered' AND sender = 'claude-code' AND startsWith(canonical_model, 'claude')), 0)) AS dollars
    FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')},
      filters = map('workspace', {filters:Map(String, Array(String))}['workspace'], 'owner', {filters:Map(String, Array(String))}['owner'],
          'team', {filters:Map(String, Array(String))}['team'])) AS u
    GROUP BY workspace, owner
    UNION ALL
    SELECT if(holder = '', 'offer', 'seat') AS part, workspace, owner, part = 'seat', team, last, '', false, NULL, seat, seat_usd,
      0, [], (0, 0, 0, 0, 0, 0, 0, 0, 0), NULL, (0, 0, 0, 0)
    FROM ledger.seats_between(since = {since:DateTime64(3, 'UTC')}, until = least({until:DateTime64(3, 'UTC')}, now64(3, 'UTC')),
      timezone = {timezone:String}, filters = mapUpdate({filters:Map(String, Array(String))}, map('offers', ['all'])))
    UNION ALL
    SELECT 'standing', workspace, owner, is_wanted, listed_team, toDate(0), state, on_roster, last_seen, '', NULL,
      0, [], (0, 0, 0, 0, 0, 0, 0, 0, 0), NULL, (0, 0, 0, 0)
    FROM ledger.standings_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, timezone = {timezone:String},
      filters = {filters:Map(String, Array(String))}))
  WHERE workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')
  GROUP BY workspace, owner
  QUALIFY is_wanted
) AS p;
