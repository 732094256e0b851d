"""What each team, or each name of another dimension, is to pay for a month."""

from kit.dashboard import Dashboard, dimension_variable, variable
from kit.fields import CENTS, COUNT
from kit.panels import table
from kit.seats import NEW_TEAM, Workspaces, spend_totals
from kit.sql import PEOPLE_FILTERS, ZONE, chosen, label, names_between, the_chosen

DIMENSIONS = (
    "team person repository model machine account provider agent task_type ticket pr outcome run_type "
    "query_source billing sender branch"
)
MOST_MONTHS = 120

# As in the report: those that are chosen, or else the teams', or else all.
USUAL = Workspaces("kind = 'team' OR NOT EXISTS (SELECT 1 FROM workspaces WHERE kind = 'team')")
WORKSPACES = chosen("workspace")
BILLED = Workspaces(f"if(notEmpty({WORKSPACES}), has({WORKSPACES}, workspace), {USUAL.condition})")

MONTH = variable(
    "month",
    f"""
    WITH toStartOfMonth({USUAL.today}) AS latest
    SELECT formatDateTime(subtractMonths(latest, back), '%Y-%m') AS value, value AS text
    -- A day earlier is early enough in any zone.
    FROM (SELECT toDate(minOrNull(time)) - 1 AS first_day FROM usage_names)
    ARRAY JOIN range(1 + clamp(ifNull(dateDiff('month', first_day, latest), 0), 1, {MOST_MONTHS})) AS back
    ORDER BY back""",
    many=False,
)
CHOSEN = the_chosen("month")
FIRST_DAY = f"toDate(concat(if({CHOSEN} = '', formatDateTime(now(), '%Y-%m', {ZONE}), {CHOSEN}), '-01'))"
DAY_AFTER = f"addMonths({FIRST_DAY}, 1)"
# With a day to spare, the drop-downs need no time zone.
NAMES = names_between(f"toDateTime({FIRST_DAY} - 1, 'UTC')", f"toDateTime({DAY_AFTER} + 1, 'UTC')")

ASKED = the_chosen("by")
BY = f"multiIf({ASKED} = 'person', 'owner', {ASKED} = 'repository', 'project', {ASKED})"
CHARGES = BILLED.view("chargeback", FIRST_DAY, DAY_AFTER, BY)

ABOUT_MONTH = (
    "The month is that of the workspace's time zone. Until it ends, seats count to its end, and metered "
    "spend up to now."
)
NOTHING = (
    f"No seats and no usage in this month. Make a workspace with {NEW_TEAM}, and give its people teams and "
    "seats with `tokenledger roster import`"
)

ROWS = table(
    "Chargeback for ${month:text} by ${by:text}",
    "Each column adds up to its total above, to the cent. A seat is its holder's and their team's. By "
    f"anything else it is divided as the value of the work on it is. {ABOUT_MONTH}",
    f"""
    SELECT
      {label("name")} AS "Name",
      workspace AS "Workspace",
      requests AS "Requests",
      seat_usd AS "Seats",
      metered_usd AS "Metered",
      beyond_plan_usd AS "Beyond the plan",
      total_usd AS "Total"
    FROM {CHARGES}
    ORDER BY workspace, total_usd DESC, name""",
    {
        "Requests": COUNT.width(120),
        **dict.fromkeys(["Seats", "Metered", "Beyond the plan"], CENTS.width(150)),
        "Total": CENTS.bar().width(300),
    },
    empty=NOTHING,
).sized(height=22)

DASHBOARD = Dashboard(
    "Chargeback",
    "What each team, person or repository is to pay for a month, with seats and metered spend apart.",
    [[spend_totals("To pay for ${month:text}", ABOUT_MONTH, CHARGES, empty=NOTHING)], [ROWS]],
    filters=PEOPLE_FILTERS,
    variables=[MONTH, dimension_variable("by", DIMENSIONS, NAMES)],
    refresh="5m",
    is_for_teams=True,
    own_range=NAMES,
)
