"""What the subscription's usage would have cost at API prices."""

from kit.board import Board
from kit.fields import COUNT, FAULTS, TEXT, TIMES, USD, USD_AXIS, Field
from kit.panels import chart, stat, table
from kit.shared import ACCOUNT_WIDE, HOLDER, whose
from kit.sql import ZONE, account_wide, matches

SETTINGS = (
    "The price, renewal day and time zone are `plan_price`, `renewal_day` and `timezone` in config.toml. "
    "`tokenledger plan set` gives a plan dates, or one account its own."
)
MULTIPLE = TIMES.warns({1: "green"})

CURRENT = stat(
    "This billing cycle",
    "API-equivalent value so far, whatever the range. It is not a cost: a subscription is not billed by "
    f"the token. Of several accounts, the one worth most is shown, and named with its renewal. {SETTINGS}",
    f"""
    SELECT
      value_usd AS "API-equivalent value",
      plan_price_usd AS "Plan price",
      multiple AS "Times the price",
      formatDateTime(break_even_day, '%b %d') AS "Broke even",
      projected_usd AS "Projected",
      {whose("formatDateTime(cycle_end, '%b %d')")} AS "Renews"
    FROM plan_cycles_between(since = now('UTC'), until = now('UTC') + 1)
    WHERE is_current AND {matches("workspace")}
    ORDER BY value_usd DESC, workspace, account
    LIMIT 1""",
    {
        "API-equivalent value": USD.colour("blue"),
        "Plan price": USD.missing("not set"),
        "Times the price": MULTIPLE,
        "Projected": USD,
    },
    empty="No subscription workspace",
)

RUNNING = chart(
    "Value so far in each cycle",
    f"It starts again at each renewal. Above the price line, the plan has paid for itself. {ACCOUNT_WIDE}",
    f"""
    SELECT toDateTime(toString(day), {ZONE}) AS bucket, concat({HOLDER}, line.1) AS series, line.2 AS value
    FROM (
      SELECT *,
        sum(beyond_plan_usd) OVER (PARTITION BY workspace, account, cycle_start ORDER BY day) AS beyond
      FROM {account_wide("plan_days")})
    ARRAY JOIN [(': value', cycle_value_usd), (': price', plan_price_usd),
      (': beyond the plan', nullIf(beyond, 0))] AS line
    WHERE value IS NOT NULL
    ORDER BY bucket, series""",
    USD_AXIS,
    style="lines",
    fields={
        "/: value$/": Field({"custom.fillOpacity": 15, "custom.lineInterpolation": "stepAfter"}).colour(
            "blue"
        ),
        "/: beyond the plan$/": Field({"custom.lineInterpolation": "stepAfter"}).colour("orange"),
        "/: price$/": Field({"custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}).colour("green"),
    },
).sized(height=10)

CYCLES = table(
    "Billing cycles",
    "Each cycle that overlaps the range, whole. Unpriced calls are in no total, and work that was served "
    f"while the plan was used up is not in its value. {ACCOUNT_WIDE}",
    f"""
    SELECT
      concat(toString(cycle_start), ' to ', toString(cycle_end - 1)) AS "Cycle",
      {HOLDER} AS "Workspace",
      nullIf(plan_name, '') AS "Plan",
      plan_price_usd AS "Price",
      requests AS "Requests",
      unpriced_calls AS "Unpriced",
      toString(break_even_day) AS "Broke even",
      multiple AS "Times the price",
      value_usd AS "Value",
      nullIf(beyond_plan_usd, 0) AS "Beyond the plan"
    FROM {account_wide("plan_cycles")}
    ORDER BY cycle_start DESC, workspace, account""",
    {
        "Cycle": TEXT.width(220),
        "Price": USD,
        "Beyond the plan": USD,
        "Requests": COUNT,
        "Unpriced": FAULTS.coloured(),
        "Times the price": MULTIPLE.coloured(),
        "Value": USD.bar().width(240),
    },
).sized(height=7)

BOARD = Board(
    "Plan value",
    "What your usage would have cost at API prices, against the price of the plan.",
    [[CURRENT], [RUNNING], [CYCLES]],
    days=60,
)
