"""What several dashboards show alike."""

from .fields import (
    COUNT,
    MODEL_SERIES,
    NAME,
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
from .sql import SINCE, UNTIL, between, key, label, matches, over_time, range_keys
from .wording import VALUE

OF_LIMIT = PERCENT.warns({0.8: "orange", 1: "red"}, base="green")
METER = PERCENT.bar().set(OF_LIMIT.properties | {"max": 1, "fieldMinMax": False})
# Reports round it down too, so that 100% is never shown early.
USED = "floor(used_percent) / 100"

# It reads the `sessions` view.
# An id that begins with its time needs all of that to differ from others.
SESSION_NAME = (
    "if(title != '', title, left(session_id, "
    "multiIf(startsWith(session_id, 'ses_'), 16, session_id LIKE '________-____-7%', 13, 8)))"
)


def whole_sessions(condition: str) -> str:
    """Joins `sessions` to when each `began` and `ended`, whatever the range and the filters leave of it."""
    return f"""LEFT ANY JOIN (
      SELECT workspace, session_id, min(time) AS began, max(last_time) AS ended
      FROM usage_names
      WHERE {matches("workspace")} AND {condition}
      GROUP BY workspace, session_id) AS whole USING (workspace, session_id)"""


# They read that join.
SESSION_KEYS = f"""{key("session_id")} AS session_key,
      {range_keys("began - 60", "ended + 60", may_go_on=True)}"""


def run_value(ids: str) -> str:
    """Run's variable for a run: the ids at and below it. The last comma tells it from a session."""
    return f"concat(arrayStringConcat({ids}, ','), ',')"


def session_link(title: str, dashboard: str = "session") -> Json:
    """It needs `SESSION_KEYS`."""
    return link(dashboard, title, has_range=True, session="session_key")


def value_by_model() -> Panel:
    about = f"By day, or by hour in a range of up to three days. {VALUE}"
    sql = over_time("canonical_model", "sum(value_usd)")
    return chart("Value by model", about, sql, USD_AXIS, fields=MODEL_SERIES)


def session_table(title: str, most: int, *, is_brief: bool = False) -> Panel:
    details = {
        "Machine": (label("machine"), NAME.width(110)),
        "Span": (
            "dateDiff('second', first_request, last_request)",
            SECONDS.width(90).links(session_link("Where the time went", "run")),
        ),
        "Requests": ("requests", COUNT.width(95)),
        "Peak context": ("peak_context_tokens", TOKENS.width(120)),
        "Cache hits": ("cache_hit_rate", PERCENT.width(100)),
        "Subagents": ("subagent_usd / nullIf(value_usd, 0)", PERCENT.width(100)),
    }
    columns = {
        "Session": (SESSION_NAME, TEXT.links(session_link("Open this session"))),
        "Project": (label("project"), NAME.width(120)),
        "Branch": ("nullIf(branch, '')", TEXT.width(120)),
        "Agent": ("sender", TEXT.width(105)),
        "Started": ("first_request", TIME.width(125)),
        **({} if is_brief else details),
        "Value": ("value_usd", USD.bar().width(140)),
    }
    selected = ",\n          ".join(f'{sql} AS "{name}"' for name, (sql, _) in columns.items())
    return table(
        title,
        f"The {most} sessions worth most, counting only their calls in the range. Click one for all of it. "
        "A session shows its title where titles are switched on, and else the start of its id.",
        f"""
        SELECT
          {selected},
          {SESSION_KEYS}
        FROM {between("sessions")} AS part
        {whole_sessions(f"time BETWEEN {SINCE} - INTERVAL 90 DAY AND {UNTIL} + INTERVAL 90 DAY")}
        ORDER BY value_usd DESC, session_id
        LIMIT {most}""",
        {name: field for name, (_, field) in columns.items()},
        empty="No sessions in this range",
    )
