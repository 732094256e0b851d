"""The four questions, each a click away from its detail."""

from kit.board import Board
from kit.fields import COUNT, ESTIMATE, FAULTS, PERCENT, TEXT, TIMES, USD, Field, link
from kit.panels import Panel, ranking, stat, table
from kit.shared import ACCOUNT_WIDE, OF_LIMIT, VALUE, ago, session_table, value_by_model, whose
from kit.sql import (
    PREVIOUS,
    PREVIOUS_SINCE,
    PREVIOUS_UNTIL,
    SINCE,
    THIS,
    TWO_PERIODS,
    UNTIL,
    label,
    largest,
    matches,
)

BEFORE = "The previous period is the one of equal length just before the range."


def question(title: str, about: str, board: str, sql: str, fields: dict[str, Field]) -> Panel:
    linked = {name: field.links(link(board, "See the detail")) for name, field in fields.items()}
    return stat(title, about, sql, linked, listed=True)


def change(now: str, before: str) -> str:
    """A signed percentage as text, since no unit of Grafana's shows a plus."""
    percent = f"round(100 * {now} / nullIf({before}, 0)) - 100"
    return f"concat(if({percent} > 0, '+', ''), toString({percent}), '%')"


LIMIT = question(
    "Am I about to hit the limit?",
    "The official meter where it is fresh, else an estimate on the basis named. Of several accounts, "
    f"the one nearest a limit, which the basis names. {ACCOUNT_WIDE} {BEFORE}",
    "limits",
    f"""
    WITH (
      SELECT countIf(time >= {SINCE}), countIf(time < {PREVIOUS_UNTIL})
      FROM limit_hits
      WHERE time >= {PREVIOUS_SINCE} AND time < {UNTIL} AND {matches("workspace")}
    ) AS hits
    SELECT
      used / 100 AS "Five-hour limit used",
      projected / 100 AS "Projected at the reset",
      weekly / 100 AS "Weekly limit used",
      basis_and_age AS "Basis",
      hits.1 AS "Limit hits",
      hits.2 AS "In the previous period"
    FROM (
      SELECT argMax((five_hour, heading_for, week, named), (nearest, workspace, account)) AS it,
        it.1 AS used, it.2 AS projected, it.3 AS weekly, it.4 AS basis_and_age
      FROM (
        SELECT *, {whose("its_basis")} AS named
        FROM (
          WITH `window` = 'five_hour' AS is_short
          SELECT
            workspace,
            account,
            maxIf(used_percent, is_short) AS five_hour,
            maxIf(projected_percent, is_short) AS heading_for,
            maxIf(used_percent, `window` = 'seven_day') AS week,
            ifNull(greatest(five_hour, week), -1) AS nearest,
            argMax(concat(basis, ', ', {ago("basis_time")}), used_percent + 200 * is_short) AS its_basis
          FROM limit_status
          WHERE `window` IN ('five_hour', 'seven_day') AND {matches("workspace")}
          GROUP BY workspace, account)))""",
    {
        "Five-hour limit used": OF_LIMIT,
        "Projected at the reset": OF_LIMIT,
        "Weekly limit used": OF_LIMIT,
        "Basis": TEXT,
        "Limit hits": COUNT,
        "In the previous period": COUNT,
    },
).sized(height=7)

USE = question(
    "What is using it?",
    f"{VALUE} {BEFORE}",
    "projects",
    f"""
    WITH sum(now_usd) AS total, sum(before_usd) AS total_before
    SELECT
      total AS "Value",
      {change("total", "total_before")} AS "Change",
      argMax({label("project")}, now_usd) AS "Top project",
      max(now_usd) / nullIf(total, 0) AS "Its share"
    FROM (
      SELECT project, sumIf(value_usd, {THIS}) AS now_usd, sumIf(value_usd, {PREVIOUS}) AS before_usd
      FROM {TWO_PERIODS}
      GROUP BY project)""",
    {"Value": USD.colour("blue"), "Change": TEXT, "Top project": TEXT, "Its share": PERCENT},
)

PLAN = question(
    "Is the plan worth it?",
    "API-equivalent value in the billing cycle in which the range ends, and as a multiple of the plan's "
    f"price. Several accounts are added up. Work beyond the plan is not part of it. {ACCOUNT_WIDE}",
    "plan",
    f"""
    SELECT
      sumIfOrNull(value_usd, age = 1) AS "This cycle",
      sumIf(value_usd, age = 1 AND plan_price_usd > 0) / nullIf(sumIf(plan_price_usd, age = 1), 0)
        AS "Times the price",
      sumIf(projected_usd, age = 1) AS "Projected",
      sumIfOrNull(value_usd, age = 2) AS "The previous cycle"
    FROM (
      SELECT *, row_number() OVER (PARTITION BY workspace, account ORDER BY cycle_start DESC) AS age
      FROM plan_cycles_between(since = least({UNTIL}, now('UTC')) - INTERVAL 31 DAY, until = {UNTIL})
      WHERE {matches("workspace")})""",
    {
        "This cycle": USD,
        "Times the price": TIMES.warns({1: "green"}).missing("no price set"),
        "Projected": USD,
        "The previous cycle": USD,
    },
)

QUALITY = question(
    "Is anything missing?",
    "A request that both the transcript and telemetry reported is the most certain. Unpriced calls are in "
    f"no total. Chat on claude.ai and cloud sessions are never seen. {BEFORE}",
    "machines",
    f"""
    WITH in_transcript AND in_otel AS in_both
    SELECT
      sumIf(requests, {THIS} AND in_both) / nullIf(sumIf(requests, {THIS}), 0) AS "Seen by both sources",
      sumIf(requests, {PREVIOUS} AND in_both) / nullIf(sumIf(requests, {PREVIOUS}), 0)
        AS "In the previous period",
      sumIf(unpriced_calls, {THIS}) AS "Unpriced calls",
      uniqExactIf(machine, {THIS}) AS "Machines seen"
    FROM {TWO_PERIODS}""",
    {
        "Seen by both sources": PERCENT,
        "In the previous period": PERCENT,
        "Unpriced calls": FAULTS,
        "Machines seen": COUNT,
    },
)

PROJECTS = ranking(
    "Top projects",
    f"A project is the repository in which a session started. {VALUE}",
    largest("project", "sum(value_usd)"),
    USD.links(link("projects", "Projects and activity")),
)


def insights(topic: str, view: str, height: int) -> Panel:
    coloured = {"warning": {"text": "●", "color": "orange"}, "notice": {"text": "●", "color": "blue"}}
    return table(
        f"Insights: {topic}",
        f"About the last seven days, whatever the range. Orange is a warning. {ACCOUNT_WIDE}",
        f"""
        SELECT severity AS " ", {whose("evidence")} AS "Finding", value_usd AS "Worth", action AS "What to do"
        FROM {view}
        WHERE {matches("workspace")}
        ORDER BY severity != 'warning', value_usd DESC, workspace, account, rule, subject""",
        {
            " ": TEXT.coloured().set(
                {"mappings": [{"type": "value", "options": coloured}], "custom.width": 60}
            ),
            "Finding": TEXT.wrapped(),
            "Worth": ESTIMATE.width(70),
            "What to do": TEXT.wrapped(),
        },
        empty="Nothing stands out",
    ).sized(height=height)


BOARD = Board(
    "Overview",
    "How near the limit you are, what uses it, what the plan is worth, and what is missing.",
    [
        [LIMIT, USE, PLAN, QUALITY],
        [value_by_model().sized(17), PROJECTS],
        [insights("limits and plan", "plan_insights", 4)],
        [insights("unseen usage", "unseen_insights", 5), insights("early hits", "hit_insights", 5)],
        [
            insights("where the value goes", "usage_insights", 7),
            insights("gaps in the ledger", "data_insights", 7),
        ],
        [session_table("Top sessions", 10).sized(height=12)],
    ],
)
