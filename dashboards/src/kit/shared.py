"""What several boards show alike."""

from .board import variable
from .fields import (
    COUNT,
    HIDDEN,
    MODEL_COLOURS,
    PERCENT,
    SECONDS,
    TEXT,
    TIME,
    TOKENS,
    USD,
    USD_AXIS,
    Json,
    link,
)
from .panels import Panel, chart, table
from .sql import USAGE, between, key, label, over_time

VALUE = "Value is what the tokens would have cost at API list prices; unpriced calls are left out."
ACCOUNT_WIDE = "It is the whole account's, so only the workspace filter applies."
NEEDS_TELEMETRY = "Only Claude Code's own telemetry reports this."

SESSION = variable(
    "session",
    f"""
    SELECT {key("session_id")} AS value, concat({label("min(project)")}, ' ', left(session_id, 8)) AS text
    FROM {USAGE}
    WHERE session_id != ''
    GROUP BY session_id
    ORDER BY max(last_time) DESC
    LIMIT 1000""",
    many=False,
)

OF_LIMIT = PERCENT.warns({0.8: "orange", 1: "red"}, base="green")


# From the `sessions` view, for `session_link`.
SESSION_LINK_COLUMNS = f"""{key("session_id")} AS session_key,
          toString(toUnixTimestamp64Milli(first_request) - 60000) AS since_ms,
          toString(toUnixTimestamp64Milli(last_request) + 60000) AS until_ms"""


def session_link(title: str, board: str = "session") -> Json:
    return link(board, title, ("since_ms", "until_ms"), session="session_key")


def ago(time: str) -> str:
    """How long ago, as text in its largest unit."""
    seconds = f"dateDiff('second', {time}, now())"
    return f"""multiIf({seconds} < 7200, concat(greatest(1, intDiv({seconds}, 60)), ' min'),
        {seconds} < 172800, concat(intDiv({seconds}, 3600), ' h'),
        concat(intDiv({seconds}, 86400), ' days')) || ' ago'"""


# An idle account has no rows, and still makes its workspace's other accounts need their names.
_HAS_SEVERAL = """(uniqExact(account) OVER (PARTITION BY workspace) > 1
        OR workspace IN (SELECT workspace FROM account_names GROUP BY workspace
          HAVING uniqExact(account) > 1))"""
_ACCOUNT = "if(account = '', '(no account)', account)"
# A row's workspace, and its account if the workspace has several.
HOLDER = f"concat(workspace, if({_HAS_SEVERAL}, concat(', ', {_ACCOUNT}), ''))"


def whose(text: str) -> str:
    """Text, led by its row's workspace if the rows have several, and by its account if that has."""
    return f"""concat(if(uniqExact(workspace) OVER () > 1, concat(workspace, ': '), ''),
        if({_HAS_SEVERAL}, concat({_ACCOUNT}, ': '), ''), {text})"""


def limit_name(kind: str) -> str:
    """A kind of limit in plain words, as reports have it."""
    return f"""multiIf({kind} = 'five_hour', 'five-hour', {kind} = 'seven_day', 'weekly',
        {kind} = 'overage', 'extra usage',
        startsWith({kind}, 'seven_day_'), concat(initcap(substring({kind}, 11)), ' weekly'),
        replaceAll({kind}, '_', ' '))"""


def value_by_model() -> Panel:
    about = f"By day, or by hour in a range of up to three days. {VALUE}"
    colours = {pattern: TEXT.colour(colour) for pattern, colour in MODEL_COLOURS.items()}
    sql = over_time("canonical_model", "sum(value_usd)")
    return chart("Value by model", about, sql, USD_AXIS, fields=colours)


def session_table(title: str, most: int) -> Panel:
    return table(
        title,
        f"The {most} sessions worth most, counting only their calls in the range. Click one to open it.",
        f"""
        SELECT
          if(title != '', title, {label("left(session_id, 8)")}) AS "Session",
          {label("project")} AS "Project",
          {label("machine")} AS "Machine",
          first_request AS "Started",
          dateDiff('second', first_request, last_request) AS "Span",
          requests AS "Requests",
          peak_context_tokens AS "Peak context",
          cache_hit_rate AS "Cache hits",
          subagent_usd / nullIf(value_usd, 0) AS "Subagents",
          value_usd AS "Value",
          {SESSION_LINK_COLUMNS}
        FROM {between("sessions")}
        ORDER BY value_usd DESC, session_id
        LIMIT {most}""",
        {
            "Session": TEXT.links(session_link("Open this session")),
            "Started": TIME.width(130),
            "Span": SECONDS.width(100).links(session_link("Where the time went", "run")),
            "Requests": COUNT.width(95),
            "Peak context": TOKENS.width(120),
            "Cache hits": PERCENT.width(105),
            "Subagents": PERCENT.width(105),
            "Value": USD.bar().width(240),
            **dict.fromkeys(["session_key", "since_ms", "until_ms"], HIDDEN),
        },
        empty="No sessions in this range",
    )
