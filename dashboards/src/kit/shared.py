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
from .sql import between, key, label, over_time, range_keys
from .wording import VALUE

OF_LIMIT = PERCENT.warns({0.8: "orange", 1: "red"}, base="green")
METER = PERCENT.bar().set(OF_LIMIT.properties | {"max": 1, "fieldMinMax": False})
# Reports round it down too, so that 100% is never shown early.
USED = "floor(used_percent) / 100"

# These two read the `sessions` view.
SESSION_NAME = "if(title != '', title, left(session_id, 8))"
SESSION_KEYS = f"""{key("session_id")} AS session_key,
      {range_keys("first_request - 60", "last_request + 60")}"""


def session_link(title: str, dashboard: str = "session") -> Json:
    """It needs `SESSION_KEYS`."""
    return link(dashboard, title, has_range=True, session="session_key")


def value_by_model() -> Panel:
    about = f"By day, or by hour in a range of up to three days. {VALUE}"
    sql = over_time("canonical_model", "sum(value_usd)")
    return chart("Value by model", about, sql, USD_AXIS, fields=MODEL_SERIES)


def session_table(title: str, most: int, *, is_brief: bool = False) -> Panel:
    details = {
        "Machine": (label("machine"), NAME),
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
        "Project": (label("project"), NAME),
        "Branch": ("nullIf(branch, '')", TEXT),
        "Started": ("first_request", TIME.width(125)),
        **({} if is_brief else details),
        "Value": ("value_usd", USD.bar().width(170)),
    }
    selected = ",\n          ".join(f'{sql} AS "{name}"' for name, (sql, _) in columns.items())
    return table(
        title,
        f"The {most} sessions worth most, counting only their calls in the range. Click one to open it. "
        "A session shows its title where titles are switched on, and else the start of its id.",
        f"""
        SELECT
          {selected},
          {SESSION_KEYS}
        FROM {between("sessions")}
        ORDER BY value_usd DESC, session_id
        LIMIT {most}""",
        {name: field for name, (_, field) in columns.items()},
        empty="No sessions in this range",
    )
