"""Which sessions used the most."""

from kit.board import Board
from kit.fields import COUNT, PERCENT, TOKENS, USD, USD_AXIS, Field
from kit.panels import chart, ranking, stat
from kit.shared import VALUE, session_table
from kit.sql import USAGE, between, largest, over_time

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

THREADS = chart(
    "Main threads and subagents",
    f"By day, or by hour in a range of up to three days. {VALUE}",
    over_time("if(is_subagent, 'Subagents', 'Main threads')", "sum(value_usd)"),
    USD_AXIS,
    fields={"Main threads": Field().colour("blue"), "Subagents": Field().colour("purple")},
)

SUBAGENTS = ranking(
    "Value by subagent type",
    VALUE,
    largest("subagent_type", "sum(value_usd)", f"{USAGE} WHERE is_subagent"),
    USD,
    empty="No subagents in this range",
)

BOARD = Board(
    "Sessions",
    "Which sessions used the most. Each links to its own board.",
    [[TOTALS], [THREADS.sized(16), SUBAGENTS], [session_table("Sessions", 500).sized(height=14)]],
)
