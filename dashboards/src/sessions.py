"""Which sessions used the most, and when."""

from kit.dashboard import Dashboard
from kit.fields import COUNT, PERCENT, TEXT, THREADS, TOKENS, USD, USD_AXIS, Field
from kit.panels import chart, stat, table
from kit.shared import session_table
from kit.sql import USAGE, ZONE, between, over_time
from kit.wording import VALUE

TOTALS = stat(
    "Sessions in the range",
    f"Only their calls in the range count. {VALUE}",
    f"""
    SELECT
      count() AS "Sessions",
      quantileExactInclusiveOrNull(0.5)(value_usd) AS "Median value",
      max(value_usd) AS "Largest",
      quantileExactInclusiveOrNull(0.5)(peak_context_tokens) AS "Median peak context",
      sum(subagent_usd) / nullIf(sum(value_usd), 0) AS "Subagents' share"
    FROM {between("sessions")}""",
    {
        "Sessions": COUNT,
        "Median value": USD,
        "Largest": USD,
        "Median peak context": TOKENS,
        "Subagents' share": PERCENT,
    },
)

BY_THREAD = chart(
    "Main threads and subagents",
    f"By day, or by hour in a range of up to three days. {VALUE}",
    over_time("if(is_subagent, 'Subagents', 'Main thread')", "sum(value_usd)"),
    USD_AXIS,
    fields=THREADS,
)

HOURS = [f"{hour:02}" for hour in range(24)]
HOUR_COLUMNS = ",\n      ".join(f'sumIf(usd, hour = {int(hour)}) AS "{hour}"' for hour in HOURS)
HEAT = Field(
    {
        "unit": "currencyUSD",
        "decimals": 0,
        "min": 0,
        "noValue": " ",
        "color": {"mode": "continuous-blues"},
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
        "custom.minWidth": 50,
    }
)
WEEK = table(
    "Value by hour of the week",
    f"Added up over the range, in your time zone. {VALUE}",
    f"""
    SELECT
      ['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'][weekday] AS "Day",
      {HOUR_COLUMNS}
    FROM (
      SELECT toDayOfWeek(time, 0, {ZONE}) AS weekday, toHour(time, {ZONE}) AS hour, sum(value_usd) AS usd
      FROM {USAGE}
      GROUP BY weekday, hour)
    GROUP BY weekday
    ORDER BY weekday""",
    {"Day": TEXT.width(60), "/^[0-9]+$/": HEAT},
)

DASHBOARD = Dashboard(
    "Sessions",
    "Which sessions used the most, and when. Each links to its requests.",
    [[TOTALS], [session_table("Sessions", 500).sized(height=14)], [BY_THREAD], [WEEK]],
)
