-- What seats cost. A seat costs its month's price over the days of that month, for each day it is held.

-- `since` is NULL for a seat's first price.
CREATE OR REPLACE VIEW seat_prices AS
SELECT workspace, seat, nullIf(price.1, toDate(0)) AS since, price.2 AS price_usd
FROM seat_histories FINAL
ARRAY JOIN prices AS price;

-- Internal. Prices as (first day, dollars a month): of each `seat`, of each `account` with a plan of
-- its own, and under neither, the workspace's plan, which stands in for both.
CREATE OR REPLACE VIEW monthly_prices AS
SELECT workspace, seat, '' AS account, CAST(prices AS Array(Tuple(Date, Nullable(Float64)))) AS terms FROM seat_histories FINAL
UNION ALL
SELECT workspace, '', account,
  arrayMap(it -> (toDate(left(toString(fromUnixTimestamp64Milli(greatest(it.1, 86400000)), timezone), 10)), it.3), plans)
FROM merged_plans;

-- Internal. The seats held in the range: the roster's, and where that does not say, one for each
-- Claude account that used a plan. `holder` ties a seat to its calls. With `filters` having `offers`,
-- also a seat of each kind for the whole range, which has no holder.
CREATE OR REPLACE VIEW seats_between AS
WITH
  {filters:Map(String, Array(String))} AS allowed,
  toDate({since:DateTime64(3, 'UTC')}, {timezone:String}) AS first_of_range,
  toDate(subtractMilliseconds({until:DateTime64(3, 'UTC')}, 1), {timezone:String}) AS last_of_range,
  day -> toRelativeMonthNum(day) + (toDayOfMonth(day) - 1) / toDayOfMonth(toLastDayOfMonth(day)) AS months,
  if(empty(own.terms), usual.terms, own.terms) AS its_terms,
  arrayMap(
    (it, next) -> (greatest(it.1, first), least(next, last + 1), it.2),
    its_terms, arrayShiftLeft(its_terms.1, 1, toDate('2100-01-01'))) AS stretches,
  arrayFilter(it -> it.1 < it.2, stretches) AS held
SELECT
  s.workspace AS workspace, holder, owner, team, if(s.seat = '', 'plan', s.seat) AS seat, last,
  if(empty(held) OR arrayAll(it -> it.3 IS NULL, held), NULL,
    arraySum(it -> ifNull(it.3, 0) * (months(it.2) - months(it.1)), held)) AS seat_usd
FROM (
  SELECT workspace, person AS holder, name AS owner, team, seat, '' AS account,
    greatest(first_day, first_of_range) AS first, least(last_day, last_of_range) AS last
  FROM roster_periods FINAL
  WHERE is_live AND seat NOT IN ('', 'none') AND first <= last
    AND workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')
  UNION ALL
  SELECT toString(u.workspace), toString(argMin(if(person != '', person, u.account), time)),
    toString(argMin(u.owner, time)), toString(argMax(u.team, time)), '', toString(u.account), first_of_range, last_of_range
  FROM resolved_usage AS u FINAL
  WHERE grain = 'quarter' AND is_live AND is_on_plan AND sender != 'codex'
    AND time >= toStartOfFifteenMinutes(greatest({since:DateTime64(3, 'UTC')}, toDateTime64(1000000800, 3, 'UTC')))
    AND time < {until:DateTime64(3, 'UTC')}
    AND (u.workspace, person) GLOBAL NOT IN (SELECT workspace, person FROM roster_periods FINAL WHERE is_live AND seat != '')
  GROUP BY u.workspace, u.account
  UNION ALL
  SELECT workspace, '', '', '', seat, '', first_of_range, last_of_range
  FROM monthly_prices
  WHERE account = '' AND notEmpty(allowed['offers'])
) AS s
LEFT ANY JOIN monthly_prices AS own ON s.workspace = own.workspace AND s.seat = own.seat AND s.account = own.account
LEFT ANY JOIN (SELECT * FROM monthly_prices WHERE seat = '' AND account = '') AS usual ON s.workspace = usual.workspace
WHERE (empty(allowed['workspace']) OR has(allowed['workspace'], s.workspace))
  AND (notEmpty(allowed['offers']) AND holder = ''
    OR (empty(allowed['owner']) OR has(allowed['owner'], owner)) AND (empty(allowed['team']) OR has(allowed['team'], team)))
SETTINGS join_use_nulls = 0;

-- What each name of `dimension` is to pay. A seat is its holder's and their team's. By any other
-- dimension it is divided as the value of the work on it is.
--
-- Each amount is rounded down to a cent, and the cents that its column then lacks go to the largest
-- remainders. So a workspace's columns add up to their rounded totals, whatever the dimension.
CREATE OR REPLACE VIEW chargeback_between AS
WITH
  (row_number() OVER (PARTITION BY workspace ORDER BY round(floor(seats) - seats, 4), name)
    <= floor(round(sum(seats) OVER whole, 4) + 0.5) - sum(floor(seats)) OVER whole) + floor(seats) AS seat_cents,
  (row_number() OVER (PARTITION BY workspace ORDER BY round(floor(metered) - metered, 4), name)
    <= floor(round(sum(metered) OVER whole, 4) + 0.5) - sum(floor(metered)) OVER whole) + floor(metered) AS metered_cents,
  (row_number() OVER (PARTITION BY workspace ORDER BY round(floor(beyond) - beyond, 4), name)
    <= floor(round(sum(beyond) OVER whole, 4) + 0.5) - sum(floor(beyond)) OVER whole) + floor(beyond) AS beyond_cents
SELECT
  workspace, name, seat_cents / 100 AS seat_usd, metered_cents / 100 AS metered_usd, beyond_cents / 100 AS beyond_plan_usd,
  (seat_cents + metered_cents + beyond_cents) / 100 AS total_usd, requests, unpriced_calls, unpriced_seats
FROM (
  WITH {dimension:String} IN ('owner', 'team') AS is_direct
  SELECT
    workspace, name,
    round(100 * sum(if(is_direct OR weights = 0, own_seat_usd, held_usd * weight / weights)), 7) AS seats,
    round(100 * sum(own_metered_usd), 7) AS metered,
    round(100 * sum(own_beyond_usd), 7) AS beyond,
    sum(own_requests) AS requests, sum(own_unpriced_calls) AS unpriced_calls, sum(is_unpriced_seat) AS unpriced_seats
  FROM (
    SELECT *, sum(own_seat_usd) OVER seat AS held_usd, sum(weight) OVER seat AS weights
    FROM (
      SELECT
        toString(u.workspace) AS workspace, toString(if(person != '', person, account)) AS holder, toString(u.team) AS team,
        toString(u.name) AS name, toFloat64(0) AS own_seat_usd,
        -- Work with no price still shows that a seat was used.
        sumIf(ifNull(value_usd, 0) + 1e-12, is_on_plan AND sender != 'codex') AS weight,
        ifNull(sumIf(value_usd, billing = 'metered'), 0) AS own_metered_usd,
        ifNull(sumIf(value_usd, billing = 'beyond_plan'), 0) AS own_beyond_usd,
        sum(u.requests) AS own_requests, sumIf(u.unpriced_calls, billing != 'subscription') AS own_unpriced_calls,
        toUInt8(0) AS is_unpriced_seat
      FROM ledger.named_rollups_between(dimension = {dimension:String}, since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')},
        filters = map('workspace', {filters:Map(String, Array(String))}['workspace'], 'owner', {filters:Map(String, Array(String))}['owner'],
          'team', {filters:Map(String, Array(String))}['team'])) AS u
      GROUP BY workspace, holder, team, name
      UNION ALL
      SELECT workspace, holder, team,
        multiIf({dimension:String} = 'owner', owner, {dimension:String} = 'team', team, seat_usd IS NULL, '(seats with no price)', '(idle seats)'),
        ifNull(seat_usd, 0), 0, 0, 0, 0, 0, seat_usd IS NULL
      FROM ledger.seats_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, timezone = {timezone:String},
        filters = {filters:Map(String, Array(String))}))
    WINDOW seat AS (PARTITION BY workspace, holder, team))
  GROUP BY workspace, name
  HAVING seats + metered + beyond + requests + unpriced_calls + unpriced_seats > 0)
WINDOW whole AS (PARTITION BY workspace);
