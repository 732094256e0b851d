"""What skills, MCP servers and subagents are worth, and how tools behave."""

from kit.context import sources_table
from kit.dashboard import Dashboard
from kit.fields import COUNT, MILLISECONDS, NAME, PERCENT, USD, USD_AXIS
from kit.panels import Panel, chart, table
from kit.sql import EVENTS, USAGE, between, label, over_time
from kit.wording import VALUE


def part(noun: str, column: str, condition: str, about: str) -> list[Panel]:
    """A table and a chart of the requests that a part of an agent made."""
    source, about = f"{USAGE}\n        WHERE {condition}", f"{about} {VALUE}"
    heading, empty = noun[0].upper() + noun[1:], f"No {noun} in this range"
    totals = f"""
        SELECT {label(column)} AS "{heading}",
          uniqExactIf((workspace, session_id), session_id != '') AS "Sessions",
          sum(requests) AS "Requests", sum(value_usd) AS "Value"
        FROM {source}
        GROUP BY {column}
        ORDER BY "Value" DESC, {column}
        LIMIT 200"""
    fields = {heading: NAME, "Sessions": COUNT.width(90), "Requests": COUNT.width(90)}
    return [
        table(f"{heading}s", about, totals, fields | {"Value": USD.bar().width(170)}, empty=empty).sized(
            10, 7
        ),
        chart(
            f"Value by {noun}", about, over_time(column, "sum(value_usd)", source), USD_AXIS, empty=empty
        ).sized(height=7),
    ]


# Every request of each is read, so their number bounds the time that this takes.
DEAREST = 100
SOURCES = sources_table(
    f"What filled the context of the {DEAREST} dearest sessions",
    "The Session dashboard has the same for any one session.",
    between("context_shares", dearest=f"['{DEAREST}']"),
)

CALLS = table(
    "Tool calls",
    "The 200 tools that were called most. A refused call counts as failed. The model filter does not apply.",
    f"""
    SELECT
      if(server = '', tool, substring(tool, length(server) + 8)) AS "Tool",
      nullIf(server, '') AS "MCP server",
      failed AS "Failed",
      times[1] AS "Median time",
      times[2] AS "95th percentile",
      calls AS "Calls"
    FROM (
      SELECT tool, extract(tool, '^mcp__(.+?)__') AS server, count() AS calls,
        avg(toUInt8(if(decision = 'reject', true, NOT success))) AS failed,
        arrayMap(ms -> if(count(duration_ms) = 0, NULL, ms), quantilesExact(0.5, 0.95)(duration_ms)) AS times
      FROM tool_calls
      WHERE {EVENTS}
      GROUP BY tool)
    ORDER BY calls DESC, tool
    LIMIT 200""",
    {
        "Failed": PERCENT.set({"decimals": 1}).warns({0.25: "orange"}).coloured(),
        "Median time": MILLISECONDS,
        "95th percentile": MILLISECONDS,
        "Calls": COUNT.bar().width(240),
    },
    empty="No tool calls in this range",
).sized(height=14)

DASHBOARD = Dashboard(
    "Skills and tools",
    "What skills, MCP servers and subagents are worth, what fills the context, and how tools behave.",
    [
        part("skill", "skill", "skill != ''", "The requests made while a skill was active."),
        part(
            "MCP server", "mcp_server", "mcp_server != ''", "The requests that Claude Code puts down to one."
        ),
        part("subagent type", "subagent_type", "is_subagent", "The requests that subagents made."),
        [SOURCES],
        [CALLS],
    ],
)
