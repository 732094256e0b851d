"""One session, request by request."""

from kit.board import Board
from kit.fields import COUNT, MILLISECONDS, PERCENT, SECONDS, TIME, TOKENS, USD, Field
from kit.panels import Panel, chart, ranking, stat, table
from kit.shared import SESSION, SESSION_LINK_COLUMNS, VALUE, session_link
from kit.sql import IN_RANGE, between, label, largest, matches

CALLS = between("usage", session_id="session")
THIS_SESSION = matches("workspace", session="session_id")
# The client's own small calls, as for a title, leave no transcript and name their purpose.
SIDE_CALL = "NOT in_transcript AND NOT match(query_source, '^(repl_main_thread|sdk|$)')"
SUBAGENT = "if(subagent_type = '', 'subagent', subagent_type)"
WHO = f"multiIf(is_subagent, {SUBAGENT}, {SIDE_CALL}, 'side call', 'main thread')"

TOTALS = stat(
    "This session",
    "Only its calls in the range count. Click a figure to fit the range to them, or to see where "
    f"the time went. {VALUE}",
    f"""
    SELECT
      {label("project")} AS "Project",
      value_usd AS "Value",
      requests AS "Requests",
      dateDiff('second', first_request, last_request) AS "Span",
      peak_context_tokens AS "Peak context",
      cache_hit_rate AS "Cache hits",
      {SESSION_LINK_COLUMNS}
    FROM {between("sessions", session_id="session")}
    ORDER BY value_usd DESC
    LIMIT 1""",
    {
        "Value": USD,
        "Requests": COUNT,
        "Span": SECONDS,
        "Peak context": TOKENS,
        "Cache hits": PERCENT,
        "/.*/": Field().links(
            session_link("Fit the range to this session"), session_link("Where the time went", "run")
        ),
    },
    empty="The session made no call in this range",
)


def points(colour: str, size: int) -> Field:
    style = {"custom.drawStyle": "points", "custom.showPoints": "always", "custom.pointSize": size}
    return Field(style).colour(colour)


def value_by(title: str, column: str) -> Panel:
    return ranking(f"Value by {title}", VALUE, largest(column, "sum(value_usd)", CALLS), USD).sized(height=5)


CONTEXT = chart(
    "Context size per request",
    "The whole prompt, cached or not. Every request pays for it again, so a long climb is what makes a "
    "session dear. A compaction is marked at the size that it started from.",
    f"""
    SELECT * FROM (
      SELECT
        time,
        if(is_subagent OR {SIDE_CALL}, NULL, prompt_tokens) AS "Main thread",
        if(is_subagent, prompt_tokens, NULL) AS "Subagents",
        CAST(NULL AS Nullable(UInt64)) AS "Compaction"
      FROM {CALLS}
      WHERE requests = 1
      UNION ALL
      SELECT time, NULL, NULL, ifNull(tokens_before, 0)
      FROM compactions
      WHERE {IN_RANGE} AND {THIS_SESSION})
    ORDER BY time""",
    TOKENS,
    style="lines",
    fields={
        "Main thread": Field({"custom.fillOpacity": 12}).colour("blue"),
        "Subagents": points("purple", 4),
        "Compaction": points("yellow", 12),
    },
)

ACCOUNTING = table(
    "The client's own accounting",
    "What Claude Code last wrote as the whole session's total, whatever the range. It counts calls that "
    "leave no transcript, and a forked session inherits its parent's total.",
    f"""
    SELECT
      cost_usd AS "Cost",
      api_duration_ms AS "API time",
      lines_added AS "Lines added",
      lines_removed AS "Removed"
    FROM client_totals
    WHERE {THIS_SESSION}""",
    {"Cost": USD, "API time": MILLISECONDS, "Lines added": COUNT, "Removed": COUNT},
    empty="The client wrote no total for this session",
).sized(height=5)

REQUESTS = table(
    "Every request",
    "In order, up to 20,000. Reported cost and duration come from telemetry.",
    f"""
    SELECT
      time AS "Time",
      model AS "Model",
      {WHO} AS "Made by",
      input_tokens AS "Input",
      cache_read_tokens AS "Cache read",
      cache_write_5m_tokens + cache_write_1h_tokens AS "Cache write",
      output_tokens AS "Output",
      duration_ms AS "Duration",
      reported_usd AS "Reported",
      value_usd AS "Value"
    FROM {CALLS}
    ORDER BY time, request_id
    LIMIT 20000""",
    {
        "Time": TIME.set({"unit": "time:MMM D, HH:mm:ss"}).width(150),
        "Model": Field().width(220),
        **dict.fromkeys(["Input", "Cache read", "Cache write", "Output"], COUNT),
        "Duration": MILLISECONDS,
        "Reported": USD.set({"decimals": 4}),
        "Value": USD.set({"decimals": 4}).bar().width(200),
    },
).sized(height=12)

BOARD = Board(
    "Session",
    "One session: how its context grew, and what each request was worth.",
    [
        [TOTALS],
        [CONTEXT],
        [value_by("model", "canonical_model"), value_by("subagent", WHO), ACCOUNTING],
        [REQUESTS],
    ],
    variables=[SESSION],
    days=2,
)
