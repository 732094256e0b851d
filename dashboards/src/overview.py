"""How near the limits are, then what the usage is worth, then what to change."""

from kit.dashboard import Dashboard, Section
from kit.fields import COUNT, ESTIMATE, FAULTS, NAME, TEXT, TIME, USD, USD_AXIS, link
from kit.panels import chart, gauges, ranking, stat, table, tiles
from kit.shared import METER, OF_LIMIT, USED, session_table, value_by_model
from kit.sql import (
    FILTERS,
    IN_TEAMS,
    IS_THEIR_ACCOUNT,
    NAMES,
    NOW,
    OF_ACCOUNTS,
    SINCE,
    UNTIL,
    USAGE,
    ZONE,
    between,
    largest,
    matches,
    of_accounts,
    over_time,
)
from kit.wording import HOLDER, VALUE, ago, dollars, limit_name, local, phrases, whose

WHOLE_ACCOUNT = "It is the whole account's, so the agent, machine, project and model filters do not apply."


def clock(time: str) -> str:
    return f"if(`window` = 'five_hour', {local(time, '%R')}, {local(time, '%a %R')})"


OUTLOOK = f"""multiIf(
        resets_at IS NULL, if(is_known OR `window` = 'five_hour', 'No window is open', 'Not known yet'),
        used_percent IS NULL, concat({dollars("tracked_usd")}, ' tracked so far'),
        used_percent >= 100, 'Used up',
        runs_out_at IS NOT NULL, concat('Runs out at ', {clock("runs_out_at")}),
        percent_per_hour > 0, concat('On course for ', least(round(projected_percent), 99), '%'),
        'Not rising')"""
BASIS = f"""multiIf(
        basis = 'official', concat('Official meter, ', {ago("basis_time")}),
        basis != 'none', 'An estimate',
        is_known AND resets_at IS NULL, '',
        'To read the meter, run `tokenledger setup`')"""
KIND = limit_name("`window`")
TITLE = whose(f"concat(upper(left({KIND}, 1)), substring({KIND}, 2), ' limit')")
# Unless the meter or a hit has told it, the reset is worked out from the first request.
RESET = f"concat('Resets at ', if(is_reset_known, '', 'about '), {clock('resets_at')})"

LIMITS = gauges(
    "Limits",
    "As of now, whatever the range: the official meter where it is fresh, else an estimate. Of several "
    f"accounts, the one nearest a limit. {WHOLE_ACCOUNT}",
    f"""
    SELECT {phrases("title", OUTLOOK, RESET, BASIS)} AS name,
      {USED} AS value
    FROM (
      SELECT *, dense_rank() OVER (ORDER BY nearest DESC, workspace, account) AS place
      FROM (
        SELECT *, {TITLE} AS title,
          max(ifNull(used_percent, -1)) OVER (PARTITION BY workspace, account) AS nearest
        FROM (
          SELECT * FROM (
            SELECT true AS is_known, workspace, account, toString(`window`) AS `window`, used_percent,
              projected_percent, percent_per_hour, tracked_usd, runs_out_at, resets_at,
              toString(basis) AS basis, basis_time,
              basis = 'official' OR official_time IS NOT NULL AS is_reset_known
            FROM limit_status
            WHERE {OF_ACCOUNTS}
            UNION ALL
            -- A Claude account that has used a plan has both limits, even before they are known.
            SELECT DISTINCT false, workspace, account, arrayJoin(['five_hour', 'seven_day']),
              NULL, NULL, NULL, NULL, NULL, NULL, 'none', NULL, false
            FROM {of_accounts("blocks", since=f"{NOW} - INTERVAL 28 DAY", until=NOW)}
            WHERE sender != 'codex')
          ORDER BY is_known DESC
          LIMIT 1 BY workspace, account, `window`)))
    WHERE place = 1
    ORDER BY `window`""",
    OF_LIMIT.links(link("limits", "See the limits")),
    empty="No plan was used in the last four weeks, so no limit applies",
).sized(15)

MONTH = f"toDateTime(toString(toStartOfMonth(now(), {ZONE})), {ZONE})"
LAST_MONTH = f"toTimeZone(addMonths({MONTH}, -1), 'UTC')"
MONTH_DAYS = f"toDayOfMonth(toLastDayOfMonth({MONTH}))"
PLAN_TILE = phrases(
    "if(plans > 1, concat('Value of ', plans, ' plans this cycle'), 'Plan value this cycle')",
    "concat(toDecimalString(multiple, 1), '× the price')",
    f"concat('Heading for ', {dollars('projected')}, ' by ', formatDateTime(renews, '%b %d'))",
)
SPEND_TILE = phrases(
    "'Spend this month'", "'Paid by the token'", f"concat('Heading for ', {dollars('heading_for')})"
)

PAYING = tiles(
    "What you pay for",
    "As of now, whatever the range. A plan's value is what its usage in this billing cycle would have cost "
    "at API prices; it is the whole account's. Spend is what is paid by the token in this "
    "calendar month: API keys, clouds, and work beyond a plan. Projections keep the pace so far.",
    f"""
    SELECT tile.1 AS name, tile.2 AS value
    FROM (
      SELECT *, (uses_plan OR plans > 0 AND NOT spends AND NOT uses_codex) AS has_plan,
        this_month * {MONTH_DAYS} / greatest((now() - {MONTH}) / 86400, 1) AS heading_for
      FROM (
        WITH sender != 'codex' AS is_claudes, requests > 0 OR ifNull(plan_price_usd, 0) > 0 AS is_used
        SELECT countIf(is_claudes) AS plans, maxIf(is_used, is_claudes) AS uses_plan,
          sumIf(value_usd, is_claudes) AS plan_usd, sumIf(projected_usd, is_claudes) AS projected,
          maxIf(cycle_end, is_claudes) AS renews,
          sumIf(value_usd, is_claudes AND plan_price_usd > 0)
            / nullIf(sumIf(plan_price_usd, is_claudes), 0) AS multiple,
          maxIf(is_used, NOT is_claudes) AS uses_codex, sumIf(value_usd, NOT is_claudes) AS codex_usd
        FROM {of_accounts("plan_cycles", since=NOW, until=f"{NOW} + 1")}) AS on_plan
      CROSS JOIN (
        SELECT count() > 0 AS spends,
          sum(if(time >= toStartOfDay(now(), {ZONE}), value_usd, 0)) AS today,
          sum(if(time >= {MONTH}, value_usd, 0)) AS this_month,
          sum(if(time < {MONTH}, value_usd, 0)) AS last_month
        FROM {between("rollups", since=LAST_MONTH, until=f"toStartOfHour({NOW}) + 3600")}
        WHERE billing != 'subscription') AS by_token)
    ARRAY JOIN [
      ({PLAN_TILE}, plan_usd, has_plan),
      ('Codex plan value this cycle', codex_usd, uses_codex),
      ({SPEND_TILE}, this_month, spends),
      ('Spend today', today, spends AND NOT has_plan),
      ('Spend last month', last_month, spends AND NOT has_plan)] AS tile
    WHERE tile.3""",
    USD,
    empty="Nothing in this month or the last",
)

# As in `report`, whole days are compared with as many whole days, and only if the history holds them.
END = f"least({UNTIL}, addDays(toStartOfDay(now(), {ZONE}), 1))"
IS_DAYS = f"toStartOfDay({SINCE}, {ZONE}) = {SINCE} AND toStartOfDay({END}, {ZONE}) = {END}"
BEFORE = f"""toDateTime(if({IS_DAYS},
        addDays(toTimeZone({SINCE}, {ZONE}), -round(({END} - {SINCE}) / 86400)),
        {SINCE} - (least({UNTIL}, {NOW}) - {SINCE})), 'UTC')"""

TOTAL = stat(
    "In this range",
    f"{VALUE} The change is from the period of the same length just before. There is none for a day in "
    "progress, or if the history begins in that period.",
    f"""
    WITH {BEFORE} AS before
    SELECT
      value AS "Value",
      if(({UNTIL} <= now() OR {END} - {SINCE} > 90000 OR NOT ({IS_DAYS})) AND EXISTS (
          SELECT 1 FROM usage_names WHERE time < before + 86400 AND {matches(*FILTERS)}),
        concat(if(percent > 0, '+', ''), toString(percent), '%'), NULL) AS "Change",
      request_count AS "Requests",
      sessions AS "Sessions",
      unpriced AS "Unpriced calls"
    FROM (
      SELECT
        sumIf(value_usd, is_this) AS value,
        round(100 * value / nullIf(sumIf(value_usd, NOT is_this), 0)) - 100 AS percent,
        sumIf(requests, is_this) AS request_count,
        uniqExactIf((workspace, session_id), is_this AND session_id != '') AS sessions,
        sumIf(unpriced_calls, is_this) AS unpriced
      FROM (
        SELECT true AS is_this, workspace, session_id, requests, unpriced_calls, value_usd
        FROM {USAGE}
        UNION ALL
        SELECT false, '', '', 0, 0, value_usd
        FROM {between("rollups", since=BEFORE, until=SINCE)}))""",
    {
        "Value": USD.links(link("projects", "Value by project")),
        "Change": TEXT.missing("nothing to compare"),
        "Requests": COUNT.links(link("models", "Requests by model")),
        "Sessions": COUNT.links(link("sessions", "Every session")),
        "Unpriced calls": FAULTS.links(link("machines", "Data quality")),
    },
    listed=True,
).sized(6)

INSIGHTS = table(
    "Insights",
    "What stands out in the last seven days, whatever the range: warnings first, and then by what each is "
    f"worth. {WHOLE_ACCOUNT}",
    f"""
    SELECT initcap(severity) AS "Kind", {whose("evidence", may_be_of_all=True)} AS "Finding",
      value_usd AS "Worth",
      action AS "What to do"
    FROM insights
    WHERE {matches("workspace")} AND (account = '' OR {matches("account")}) AND {IS_THEIR_ACCOUNT}
    ORDER BY severity != 'warning', value_usd DESC, workspace, account, rule, subject
    LIMIT 500""",
    {
        "Kind": TEXT.states({"Warning": "orange", "Notice": "blue"}).width(90),
        "Finding": TEXT.wrapped(),
        "Worth": ESTIMATE.width(70),
        "What to do": TEXT.wrapped(),
    },
    empty="Nothing stands out",
)

PROJECTS = ranking(
    "Top projects",
    f"A project is the repository in which a session started. Click one for its sessions. {VALUE}",
    largest("project", "sum(value_usd)"),
    USD,
    name=NAME.links(link("sessions", "Sessions in this project", project="name_key")),
)

ACCOUNTS = table(
    "Accounts nearest a limit",
    f"As of now, where there are several accounts. Weekly may be the limit of one model. {WHOLE_ACCOUNT}",
    f"""
    SELECT holder AS "Account", five_hour AS "Five-hour", weekly AS "Weekly", runs_out AS "Runs out"
    FROM (
      SELECT {HOLDER} AS holder, count() OVER () AS accounts, min(runs_out_at) AS runs_out,
        maxIf({USED}, `window` = 'five_hour') AS five_hour,
        maxIf({USED}, startsWith(`window`, 'seven_day')) AS weekly
      FROM limit_status
      WHERE {OF_ACCOUNTS}
      GROUP BY workspace, account)
    WHERE accounts > 1 AND coalesce(five_hour, weekly) IS NOT NULL
    ORDER BY greatest(ifNull(five_hour, -1), ifNull(weekly, -1)) DESC, holder
    LIMIT 500""",
    {"Five-hour": METER, "Weekly": METER, "Runs out": TIME.warns({1: "red"}).coloured().width(125)},
    empty="There is only one account, or no limit is known",
).sized(16)

TEAM = f"{USAGE}\nWHERE {IN_TEAMS}"
MACHINES = ranking(
    "Top machines",
    f"Of team workspaces. Click one for its sessions. {VALUE}",
    largest("machine", "sum(value_usd)", TEAM),
    USD,
    name=NAME.links(link("sessions", "Sessions on this machine", machine="name_key")),
    empty="No team workspace has usage in this range",
)

OF_SEVERAL_AGENTS = f"{USAGE}\nWHERE (SELECT uniqExact(sender) FROM {NAMES}) > 1"
ONE_AGENT = "No more than one agent has usage in this range"
AGENTS = ranking(
    "Top agents",
    f"The coding agents; sdk is your own programs. Click one for its sessions. {VALUE}",
    largest("sender", "sum(value_usd)", OF_SEVERAL_AGENTS),
    USD,
    name=NAME.links(link("sessions", "Sessions of this agent", sender="name_key")),
    empty=ONE_AGENT,
).sized(8)
BY_AGENT = chart(
    "Value by agent",
    f"By day, or by hour in a range of up to three days. {VALUE}",
    over_time("sender", "sum(value_usd)", OF_SEVERAL_AGENTS, most=8),
    USD_AXIS,
    empty=ONE_AGENT,
)

DASHBOARD = Dashboard(
    "Overview",
    "How near the limits you are, what the usage is worth, and what to change.",
    [
        [LIMITS, PAYING],
        [TOTAL, value_by_model()],
        [INSIGHTS],
        Section("Accounts and team", [[ACCOUNTS, MACHINES]], is_optional=True),
        Section("Coding agents", [[AGENTS, BY_AGENT]], is_optional=True),
        Section("Where it went", [[PROJECTS.sized(8), session_table("Top sessions", 8, is_brief=True)]]),
    ],
    refresh="30s",
)
