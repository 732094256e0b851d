"""A dashboard: its variables, and its panels laid out in rows."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from .fields import KEPT_FILTERS, Json, uid
from .panels import DATA_SOURCE, Panel, tidy
from .sql import FILTERS, IN_TEAMS, NAMES, column_of, key, label, matches

COLUMNS = 24
TAG = "tokenledger"
# The built-in pages give such a dashboard a tab only if there is a team workspace.
TEAMS_TAG = "teams"
LABELS = {"sender": "Agent"}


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
        "label": LABELS.get(name, name.replace("_", " ").capitalize()),
        "datasource": DATA_SOURCE,
        "query": tidy(sql),
        # Whenever the time range changes.
        "refresh": 2,
        "multi": many,
        "includeAll": many,
    }
    # Grafana writes `allValue` as it stands, which leaves an empty list.
    return body | ({"allValue": "/* all */", "current": {"text": "All", "value": "$__all"}} if many else {})


def filter_variable(name: str, names: str) -> Json:
    """A drop-down of the values that a dimension has in `names`."""
    source = names
    # The limits have something to say about an account that was idle in the range.
    if name == "account":
        source = f"(SELECT account FROM {names} UNION ALL SELECT account FROM limit_status) WHERE name != ''"
    # A subscription has no view by person, though its agents may name an owner.
    if name in ("team", "person"):
        wider = ["workspace", "team"] if name == "person" else ["workspace"]
        source = f"""(
          SELECT DISTINCT workspace, team, owner FROM {names}
          UNION ALL SELECT workspace, team, owner FROM roster)
          WHERE {IN_TEAMS} AND {matches(*wider)}"""
    return variable(
        name,
        f"""
        SELECT {key("name")} AS value, {label("name")} AS text
        FROM (SELECT DISTINCT toString({column_of(name)}) AS name FROM {source})
        ORDER BY name""",
    )


def dimension_variable(name: str, dimensions: str, names: str) -> Json:
    """A drop-down of `dimensions`, which have spaces between them, and the custom attributes in `names`."""
    return variable(
        name,
        f"""
        SELECT {key("name")} AS value, name AS text
        FROM (
          SELECT arrayJoin(arrayConcat(
            splitByChar(' ', '{dimensions}'),
            arrayMap(k -> concat('attr:', k),
              arraySort(groupUniqArrayArray(200)(mapKeys(attributes)))))) AS name
          FROM {names})""",
        many=False,
    )


Row = Sequence[Panel]


@dataclass(frozen=True)
class Section:
    """Rows under a heading.

    The built-in pages show the panels of an optional section only if they have data. Grafana cannot
    hide a panel, so there the section starts collapsed.
    """

    title: str
    rows: Sequence[Row]
    is_optional: bool = False


@dataclass(frozen=True)
class Dashboard:
    title: str
    about: str
    # After the first section, all rows are in one.
    rows: Sequence[Row | Section]
    filters: Sequence[str] = FILTERS
    # Drop-downs beyond the filters.
    variables: Sequence[Json] = ()
    days: int = 30
    refresh: str = "1m"
    is_for_teams: bool = False
    # The `sql.names_between` of a dashboard whose range is in a drop-down. It gets no time picker.
    own_range: str | None = None

    def json(self, name: str, everyone: Mapping[str, "Dashboard"]) -> Json:
        others = {"type": "dashboards", "title": "Dashboards", "tags": [TAG]}
        variables = [*(filter_variable(it, self.own_range or NAMES) for it in self.filters), *self.variables]
        body = {
            "uid": uid(name),
            "title": self.title,
            "description": self.about,
            "tags": [TAG, TEAMS_TAG] if self.is_for_teams else [TAG],
            "schemaVersion": 42,
            "editable": True,
            "graphTooltip": 1,
            "timezone": "browser",
            "time": whole_days(self.days),
            "timepicker": {"quick_ranges": QUICK_RANGES} | ({"hidden": True} if self.own_range else {}),
            "refresh": self.refresh,
            "links": [others | {"asDropdown": True, "includeVars": True, "keepTime": True}],
            "templating": {"list": variables},
            "panels": _Grid().place(self.rows),
        }

        def keep_filters(link: re.Match[str]) -> str:
            target = everyone[link[2]].filters
            kept = [it for it in self.filters if it in target and f"var-{it}=" not in link[1]]
            return link[1] + "".join(f"&${{{it}:queryparam}}" for it in kept)

        text = re.sub(rf'(/d/{uid("")}(\w+)\?[^"]*)&{KEPT_FILTERS}', keep_filters, json.dumps(body))
        if odd := _variables_in(text) ^ {variable["name"] for variable in variables}:
            raise ValueError(f"{name}: a variable does nothing, or is not defined: {odd}")
        # Grafana waits for ever on drop-downs that depend on one another.
        TopologicalSorter({it["name"]: _variables_in(it["query"]) for it in variables}).prepare()
        linked: Json = json.loads(text)
        return linked


def _variables_in(sql: str) -> set[str]:
    return set(re.findall(r"\$\{(\w+):sqlstring", sql))


class _Grid:
    def __init__(self) -> None:
        self.y = 0
        self.last_id = 0

    def place(self, rows: Sequence[Row | Section]) -> list[Json]:
        placed: list[Json] = []
        for row in rows:
            placed += self._section(row) if isinstance(row, Section) else self._row(row)
        return placed

    def _section(self, section: Section) -> list[Json]:
        body = {"type": "row", "title": section.title, "collapsed": section.is_optional, "panels": []}
        [heading], panels = self._row([Panel(body, 1)]), self.place(section.rows)
        return [heading | {"panels": panels}] if section.is_optional else [heading, *panels]

    def _row(self, row: Row) -> list[Json]:
        placed: list[Json] = []
        x, height = 0, max(panel.height for panel in row)
        spare = COLUMNS - sum(panel.width or 0 for panel in row)
        for panel in row:
            width = panel.width or spare // sum(other.width is None for other in row)
            self.last_id += 1
            position = {"x": x, "y": self.y, "w": width, "h": height}
            placed.append({"id": self.last_id, "gridPos": position} | panel.body)
            x += width
        if x != COLUMNS:
            raise ValueError(f"the row of {row[0].body['title']!r} is {x} wide, not {COLUMNS}")
        self.y += height
        return placed
