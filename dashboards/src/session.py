"""One session, request by request."""

from kit.context import METHOD, sources_table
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
from kit.panels import Panel, chart, ranking, stat, table
from kit.requests import SIDE_CALL, WHO, request_table
from kit.shared import SESSION_KEYS, SESSION_NAME, session_link, whole_sessions
from kit.sql import IN_RANGE, PEOPLE_FILTERS, between, key, label, largest, matches, the_chosen
from kit.wording import VALUE, local, phrases

# They narrow the list of sessions.
FILTERS = (*PEOPLE_FILTERS, "sender", "machine", "project")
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

# With no session to choose, the variable is empty, as is the id of a call that has none.
CALLS = f"(SELECT * FROM {between('usage', ['workspace', 'session'])} WHERE session_id != '')"
THIS_SESSION = matches("workspace", "session")

TOTALS = stat(
    "This session",
    "Only its calls in the range count. Click In the range to fit the range to the whole session, or Span to "
    f"see where the time went. {VALUE}",
    f"""
    SELECT
      value_usd AS "Value",
      {label("project")} AS "Project",
      nullIf(branch, '') AS "Branch",
      began AS "Started",
      dateDiff('second', first_request, last_request) AS "Span",
      requests AS "Requests",
      cache_hit_rate AS "Cache hits",
      if(began < first_request OR ended > last_request, 'Only a part', 'All of it') AS "In the range",
      {SESSION_KEYS}
    FROM {between("sessions", ["workspace", "session"])} AS part
    {whole_sessions(matches("session"))}
    ORDER BY value_usd DESC
    LIMIT 1""",
    {
        "Value": USD,
        "Started": TIME,
        "In the range": TEXT.marks({"Only a part": "orange"}).links(session_link("Show the whole session")),
        "Span": SECONDS.links(session_link("Where the time went", "run")),
        "Requests": COUNT,
        "Cache hits": PERCENT,
    },
    empty="The session made no call in this range",
)
TOTALS.body["options"]["text"]["valueSize"] = 20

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
    legend="names",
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
    legend="names",
    fields={
        "Main thread": THREADS["Main thread"].set({"custom.fillOpacity": 12, "custom.showPoints": "never"}),
        "Subagents": THREADS["Subagents"].points(4),
        "Compaction": TEXT.colour("yellow").points(12),
    },
)

# An empty list would stand for all sessions.
SHARES = between("context_shares", ["workspace"], session_id=f"[{the_chosen('session')}]")
SOURCES = sources_table(
    "What filled the context",
    "The fixed prefix is the system prompt, the tools' definitions, memory files and the first prompt.",
    SHARES,
)
REREAD = table(
    "Files read again",
    f"{METHOD} A repeat is a read of a file that its thread had read since the last compaction. Only a "
    "salted hash of the path leaves a machine. There, `tokenledger report session` shows the names.",
    f"""
    SELECT file_id AS "File (a hash)", sum(calls) AS "Reads", sum(repeat_usd) AS "Repeats",
      sum(value_usd) AS "Estimated value"
    FROM {SHARES}
    WHERE file_id != ''
    GROUP BY file_id
    HAVING "Reads" > 1
    ORDER BY "Estimated value" DESC, "Reads" DESC, file_id
    LIMIT 100""",
    {"Reads": COUNT.width(70), "Repeats": USD.width(85), "Estimated value": USD.bar().width(150)},
    empty="No file was read twice",
).sized(10)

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

DASHBOARD = Dashboard(
    "Session",
    "One session: how its value and its context grew, what filled it, and what each request was worth.",
    [
        [TOTALS],
        [CUMULATIVE, CONTEXT],
        [SOURCES, REREAD],
        [value_by("model", "canonical_model", MODEL), value_by("subagent", WHO)],
        [request_table(CALLS)],
        Section("What the client says", [[ACCOUNTING]], is_optional=True),
    ],
    filters=FILTERS,
    variables=[SESSION],
    days=7,
)
