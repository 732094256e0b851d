"""What the subscription's usage would have cost at API prices."""

from kit.dashboard import Dashboard, Section
from kit.fields import COUNT, FAULTS, HIT, TEXT, TIME, TIMES, USD, USD_AXIS
from kit.panels import Panel, projection, stat, table
from kit.sql import ACCOUNT_FILTERS, LATEST, OF_ACCOUNTS, of_accounts
from kit.wording import HOLDER

MULTIPLE = TIMES.warns({1: "green"})
WHICH = "The billing cycle in which the range ends, whole. An agent's accounts are added up."
CLAUDES_PRICE = (
    "The price, renewal day and time zone are `plan_price`, `renewal_day` and `timezone` in config.toml. "
    "`tokenledger plan set` gives a plan dates, or one account its own."
)
CODEXS_PRICE = "`tokenledger plan set --account codex --price USD` gives the plan its price."


def no_cycle(sender: str) -> str:
    return f"No {'Codex' if sender == 'codex' else 'Claude'} plan was used in this billing cycle"


def current(title: str, sender: str, settings: str) -> Panel:
    return stat(
        title,
        f"{WHICH} Value is not a cost: a plan is not billed by the token. {settings}",
        f"""
        SELECT
          sum(value_usd) AS "Value",
          sum(plan_price_usd) AS "Plan price",
          sumIf(value_usd, plan_price_usd > 0) / nullIf(sum(plan_price_usd), 0) AS "Times the price",
          if(count() = 1, formatDateTime(any(break_even_day), '%b %d'), NULL) AS "Broke even",
          sum(projected_usd) AS "Heading for",
          formatDateTime(max(cycle_end), '%b %d') AS "Renewal"
        FROM {of_accounts("plan_cycles", since=LATEST, until=f"{LATEST} + 1")}
        WHERE sender = '{sender}'
        HAVING sum(requests) > 0 OR "Plan price" > 0""",
        {"Value": USD, "Plan price": USD.missing("not set"), "Times the price": MULTIPLE, "Heading for": USD},
        empty=no_cycle(sender),
    )


def midnight(day: str) -> str:
    """In Unix milliseconds. Few functions take a zone that varies by row, so this finds its offset."""
    noon = f"(toDateTime({day}, 'UTC') + 43200)"
    ahead = f"(toDateTime(toString({noon}, timezone), 'UTC') - {noon})"
    return f"toInt64(toUInt32({noon}) - 43200 - {ahead}) * 1000"


NOW_MS = "toInt64(toUInt32(now())) * 1000"


def running(title: str, sender: str) -> Panel:
    return projection(
        title,
        f"{WHICH} Above the price, the plan has paid for itself. The projection keeps the cycle's pace "
        "so far. A dot marks each time that a limit was hit.",
        f"""
        WITH
          least(greatest({NOW_MS}, opens), closes) AS latest,
          arrayMap(start -> least(start + 86400000, latest), days.1) AS ends,
          arraySort(arrayDistinct(arrayConcat(days.1, ends, hits))) AS times,
          -- A day's value is spread evenly over it.
          arrayMap(time -> arrayMap(
            (start, end) -> clamp((time - start) / greatest(end - start, 1), 0, 1), days.1, ends),
            times) AS shares
        SELECT
          point.1 AS at,
          max(point.2) AS "Value",
          max(point.3) AS "Projected",
          max(point.4) AS "Plan price",
          max(point.5) AS "Beyond the plan",
          max(point.6) AS "Limit hit"
        FROM (
          SELECT sumMap(its_days.1, its_days.2, its_days.3) AS days, groupUniqArrayArray(its_hits) AS hits,
            min(its_start) AS opens, max(its_end) AS closes,
            sum(its_price) AS price, sum(its_usd) AS total,
            sum(its_usd * its_length / greatest(its_days_gone, 1)) AS projected
          FROM (
            SELECT {midnight("cycle_start")} AS its_start, {midnight("cycle_end")} AS its_end,
              any(plan_price_usd) AS its_price, sum(value_usd) AS its_usd,
              cycle_end - cycle_start AS its_length,
              (toDateTime(toString(materialize(now()), timezone), 'UTC') - toDateTime(cycle_start, 'UTC'))
                / 86400 AS its_days_gone,
              groupArray((day_start, value_usd, beyond_plan_usd)) AS its_days,
              arrayFilter(hit -> hit >= its_start AND hit < its_end, any(hit_times)) AS its_hits
            FROM (
              SELECT *, {midnight("day")} AS day_start
              FROM {of_accounts("plan_days", since=LATEST, until=f"{LATEST} + 1")}
              WHERE sender = '{sender}') AS d
            LEFT ANY JOIN (
              SELECT workspace, account,
                groupArray(toInt64(toStartOfFifteenMinutes(time)) * 1000) AS hit_times
              FROM limit_hits
              WHERE time >= {LATEST} - INTERVAL 32 DAY AND {OF_ACCOUNTS}
              GROUP BY workspace, account) AS h USING (workspace, account)
            GROUP BY workspace, account, cycle_start, cycle_end, timezone)
          HAVING total > 0 OR price > 0)
        ARRAY JOIN arrayConcat(
          [(opens, 0, NULL, price, NULL, NULL),
            (latest, total, if(latest < closes, total, NULL), NULL, NULL, NULL),
            (closes, NULL, if(latest < closes, projected, NULL), price, NULL, NULL)],
          arrayMap(
            (time, usd, beyond) -> (time, usd, NULL, NULL, nullIf(beyond, 0), if(has(hits, time), usd, NULL)),
            times,
            arrayMap(share -> arrayDotProduct(share, days.2), shares),
            arrayMap(share -> arrayDotProduct(share, days.3), shares))) AS point
        GROUP BY at
        ORDER BY at""",
        USD_AXIS,
        {
            "at": TIME,
            "Value": TEXT.colour("blue").set({"custom.fillOpacity": 15}),
            "Projected": TEXT.colour("blue").dashed(),
            "Plan price": TEXT.colour("green").dashed(),
            "Beyond the plan": TEXT.colour("orange"),
            "Limit hit": HIT,
        },
        empty=no_cycle(sender),
    ).sized(height=10)


CYCLES = table(
    "Billing cycles",
    "Each cycle that overlaps the range, whole. Unpriced calls are in no total, and work that was served "
    "while the plan was used up is not in its value.",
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
    FROM {of_accounts("plan_cycles")}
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

DASHBOARD = Dashboard(
    "Plan",
    "What your usage would have cost at API prices, against the price of the plan.",
    [
        [current("Billing cycle", "claude-code", CLAUDES_PRICE)],
        [running("Value so far, and where it is heading", "claude-code")],
        [CYCLES],
        Section(
            "Codex",
            [
                [current("Codex's billing cycle", "codex", CODEXS_PRICE)],
                [running("Codex's value so far, and where it is heading", "codex")],
            ],
            is_optional=True,
        ),
    ],
    filters=ACCOUNT_FILTERS,
    days=60,
)
