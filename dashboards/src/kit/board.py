"""A board: its variables, and its panels laid out in rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from .fields import Json, uid
from .panels import DATA_SOURCE, Panel, tidy
from .sql import FILTERS, NAMES, key, label

COLUMNS = 24
TAG = "tokenledger"


def whole_days(count: int) -> Json:
    """A range that ends with today, so that no daily bar is cut."""
    return {"from": f"now-{count - 1}d/d", "to": "now/d"}


QUICK_RANGES = [
    {"display": "Last 5 hours", "from": "now-5h", "to": "now"},
    {"display": "Today", "from": "now/d", "to": "now/d"},
    *({"display": f"Last {days} days"} | whole_days(days) for days in (2, 7, 14, 30, 60, 90, 365)),
    {"display": "This month", "from": "now/M", "to": "now/M"},
    {"display": "Last month", "from": "now-1M/M", "to": "now-1M/M"},
]


def variable(name: str, sql: str, *, many: bool = True) -> Json:
    """A drop-down from rows of a `sql.key` and a label. Queries read it with `sql.chosen`."""
    body = {
        "type": "query",
        "name": name,
        "label": name.replace("_", " ").capitalize(),
        "datasource": DATA_SOURCE,
        "query": tidy(sql),
        # Whenever the time range changes.
        "refresh": 2,
        "multi": many,
        "includeAll": many,
    }
    # Grafana writes `allValue` as it stands, which leaves an empty list.
    return body | ({"allValue": "/* all */", "current": {"text": "All", "value": "$__all"}} if many else {})


def filter_variable(name: str) -> Json:
    """A drop-down of the values that a dimension has in the range."""
    return variable(
        name,
        f"""
        SELECT {key("name")} AS value, {label("name")} AS text
        FROM (SELECT DISTINCT toString({name}) AS name FROM {NAMES})
        ORDER BY name""",
    )


@dataclass(frozen=True)
class Board:
    title: str
    about: str
    rows: Sequence[Sequence[Panel]]
    # Beyond the four filters that every board has.
    variables: Sequence[Json] = ()
    days: int = 30

    def json(self, name: str) -> Json:
        filters = [filter_variable(name) for name in FILTERS]
        other_boards = {"type": "dashboards", "title": "Boards", "tags": [TAG]}
        return {
            "uid": uid(name),
            "title": self.title,
            "description": self.about,
            "tags": [TAG],
            "schemaVersion": 42,
            "editable": True,
            "graphTooltip": 1,
            "timezone": "browser",
            "time": whole_days(self.days),
            "timepicker": {"quick_ranges": QUICK_RANGES},
            "refresh": "5m",
            "links": [other_boards | {"asDropdown": True, "includeVars": True, "keepTime": True}],
            "templating": {"list": [*filters, *self.variables]},
            "panels": self._panels(),
        }

    def _panels(self) -> list[Json]:
        placed: list[Json] = []
        y = 0
        for row in self.rows:
            x, height = 0, max(panel.height for panel in row)
            spare = COLUMNS - sum(panel.width or 0 for panel in row)
            for panel in row:
                width = panel.width or spare // sum(other.width is None for other in row)
                position = {"x": x, "y": y, "w": width, "h": height}
                placed.append({"id": len(placed) + 1, "gridPos": position} | panel.body)
                x += width
            if x != COLUMNS:
                raise ValueError(f"the row of {row[0].body['title']!r} is {x} wide, not {COLUMNS}")
            y += height
        return placed
