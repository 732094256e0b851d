"""One session, request by request."""

from kit.dashboard import Dashboard, Section, variable
from kit.fields import (
    COUNT,
    MILLISECONDS,
    MODEL,
    PERCENT,
    SECONDS,
    TEXT,
    THREADS,
    TIME,
    TOKENS,
    USD,
    USD_AXIS,
    Field,
)
from kit.panels import PLAIN_LEGEND, Panel, chart, ranking, stat, table
from kit.shared import SESSION_KEYS, SESSION_NAME, session_link
from kit.sql import IN_RANGE, between, key, label, largest, matches
from kit.wording import VALUE, local, phrases

# They narrow the list of sessions.
FILTERS = ("workspace", "machine", "project")
SESSION = variable(
    "session",
    f"""
    SELECT {key("session_id")} AS value,
      {phrases("project", "branch", local("first_request", "%b %d, %R"), SESSION_NAME)} AS text
    FROM {between("sessions", FILTERS)}
    ORDER BY last_request DESC, session_id
    LIMIT 1 BY session_id
    LIMIT 1000""",
    many=False,
)

CALLS = between("usage", ["workspace", "session"])
THIS_SESSION = matches("workspace", session="session_id")
# The client's own small calls, as for a title, leave no transcript and name their purpose.
SIDE_CALL = "NOT in_transcript AND NOT match(query_source, '^(repl_main_thread|sdk|$)')"
SUBAGENT = "if(subagent_type = '', 'subagent', subagent_type)"
WHO = f"multiIf(is_subagent, {SUBAGENT}, {SIDE_CALL}, 'side call', 'main thread')"

TOTALS = stat(
    "This session",
    "Only its calls in the range count. Click its start to fit the range to them, or its span to see where "
    f"the time went. {VALUE}",
    f"""
    SELECT
      value_usd AS "Value",
      {label("project")} AS "Project",
      nullIf(branch, '') AS "Branch",
      first_request AS "Started",
      dateDiff('second', first_request, last_request) AS "Span",
      requests AS "Requests",
      cache_hit_rate AS "Cache hits",
      {SESSION_KEYS}
    FROM {between("sessions", ["workspace", "session"])}
    ORDER BY value_usd DESC
    LIMIT 1""",
    {
        "Value": USD,
        "Started": TIME.links(session_link("Fit the range to this session")),
        "Span": SECONDS.links(session_link("Where the time went", "run")),
        "Requests": COUNT,
        "Cache hits": PERCENT,
    },
    empty="The session made no call in this range",
)

CUMULATIVE = chart(
    "Value so far",
    f"Added up from its first call in the range. A steep stretch is a dear one. {VALUE}",
    f"""
    SELECT time, sum(sum(value_usd)) OVER (ORDER BY time) AS "Value"
    FROM {CALLS}
    GROUP BY time
    ORDER BY time""",
    USD_AXIS,
    style="steps",
    fields={"Value": TEXT.colour("blue")},
)


def value_by(title: str, column: str, name: Field = TEXT) -> Panel:
    sql = largest(column, "sum(value_usd)", CALLS)
    return ranking(f"Value by {title}", VALUE, sql, USD, name=name).sized(height=6)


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
        "Main thread": THREADS["Main thread"].set({"custom.fillOpacity": 12, "custom.showPoints": "never"}),
        "Subagents": THREADS["Subagents"].points(4),
        "Compaction": TEXT.colour("yellow").points(12),
    },
)
for panel in CUMULATIVE, CONTEXT:
    panel.body["options"]["legend"] = PLAIN_LEGEND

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
).sized(height=4)

REQUESTS = table(
    "Every request",
    "In order, up to 20,000. Reported cost and duration come from telemetry.",
    f"""
    SELECT
      time AS "Time",
      canonical_model AS "Model",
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
        "Model": MODEL.width(240),
        **dict.fromkeys(["Input", "Cache read", "Cache write", "Output"], COUNT),
        "Duration": MILLISECONDS,
        "Reported": USD.set({"decimals": 4}),
        "Value": USD.set({"decimals": 4}).bar().width(200),
    },
).sized(height=17)

DASHBOARD = Dashboard(
    "Session",
    "One session: how its value and its context grew, and what each request was worth.",
    [
        [TOTALS],
        [CUMULATIVE, CONTEXT],
        [value_by("model", "canonical_model", MODEL), value_by("subagent", WHO)],
        [REQUESTS],
        Section("What the client says", [[ACCOUNTING]], is_optional=True),
    ],
    filters=FILTERS,
    variables=[SESSION],
    days=7,
)
