"""The kinds of panel. A query's column names are the names shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import dedent
from typing import Literal

from .fields import NEUTRAL, Field, Json, thresholds

DATA_SOURCE = {"type": "grafana-clickhouse-datasource", "uid": "clickhouse"}
UNKNOWN = "–"

# By a column's or series' name, or by a /pattern/.
Fields = Mapping[str, Field]


@dataclass(frozen=True)
class Panel:
    """`width` is in 24ths; panels without one share what is left of their row."""

    body: Json
    height: int
    width: int | None = None

    def sized(self, width: int | None = None, height: int | None = None) -> "Panel":
        return Panel(self.body, height or self.height, width or self.width)


def stat(
    title: str, about: str, sql: str, fields: Fields, *, listed: bool = False, empty: str = UNKNOWN
) -> Panel:
    """The columns of one row as big numbers side by side, or `listed` one under another.

    Columns named `*_key` or `*_ms` are for links, and are not shown.
    """
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"], "fields": "/^(?!.*_(key|ms)$).*/", "values": False},
        "orientation": "horizontal" if listed else "vertical",
        "textMode": "value_and_name",
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto" if listed else "center",
        "wideLayout": listed,
        "text": {"titleSize": 14, "valueSize": 20 if listed else 30},
    }
    defaults = {"color": {"mode": "thresholds"}, "thresholds": thresholds(NEUTRAL, {}), "noValue": empty}
    overrides = _dashes(empty) + _overrides(fields)
    return Panel(_panel("stat", title, about, sql, options, defaults, overrides), 6 if listed else 4)


def table(title: str, about: str, sql: str, fields: Fields, *, empty: str = UNKNOWN) -> Panel:
    """`empty` is shown when there are no rows."""
    defaults = {"noValue": empty, "custom": {"align": "auto", "minWidth": 60}}
    options = {"showHeader": True, "cellHeight": "sm"}
    return Panel(
        _panel("table", title, about, sql, options, defaults, _dashes(empty) + _overrides(fields)), 9
    )


def ranking(title: str, about: str, sql: str, unit: Field, *, empty: str = "Nothing in this range") -> Panel:
    """Sorted bars from the columns `name` and `amount`.

    It is a table, because Grafana's bar gauge cuts names short.
    """
    panel = table(title, about, sql, {"amount": unit.bar()}, empty=empty)
    panel.body["options"]["showHeader"] = False
    return panel.sized(height=8)


def chart(
    title: str,
    about: str,
    sql: str,
    unit: Field,
    *,
    style: Literal["bars", "lines", "steps"] = "bars",
    fields: Fields | None = None,
) -> Panel:
    """Amounts as stacked bars, or levels as lines or steps, from rows sorted by their first column, a time.

    Either each further column is a series, or a column `series` names the series of a number.
    """
    bars = style == "bars"
    custom = {
        "drawStyle": "bars" if bars else "line",
        "barAlignment": 1,
        "barWidthFactor": 0.8,
        "fillOpacity": 85 if bars else 0,
        "lineWidth": 0 if bars else 2,
        "showPoints": "never" if bars else "auto",
        "spanNulls": not bars,
        "stacking": {"mode": "normal" if bars else "none", "group": "A"},
    }
    if style == "steps":
        custom |= {"lineInterpolation": "stepAfter", "showPoints": "never", "fillOpacity": 15}
    defaults: Json = {"color": {"mode": "palette-classic"}, "min": 0, "custom": custom} | unit.properties
    fields = dict(fields or {})
    if " AS series" in sql:
        defaults["displayName"] = "${__field.labels.series}"
        fields["other"] = Field().colour("#8e8e8e")
    legend = {"showLegend": True, "displayMode": "table", "placement": "right"}
    options = {
        "legend": legend
        | ({"calcs": ["sum"], "sortBy": "Total", "sortDesc": True} if bars else {"calcs": ["max"]}),
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return Panel(_panel("timeseries", title, about, sql, options, defaults, _overrides(fields)), 8)


def note(title: str, markdown: str) -> Panel:
    options = {"mode": "markdown", "content": dedent(markdown).strip()}
    return Panel({"type": "text", "title": title, "options": options}, 4)


def _dashes(empty: str) -> list[Json]:
    """Grafana has one setting for no rows and for NULL, so this takes it back for the cells."""
    return [] if empty == UNKNOWN else _overrides({"/.*/": Field().missing(UNKNOWN)})


def _overrides(fields: Fields) -> list[Json]:
    return [field.override(name) for name, field in fields.items() if field.properties]


def _panel(
    kind: str, title: str, about: str, sql: str, options: Json, defaults: Json, overrides: list[Json]
) -> Json:
    is_series = kind == "timeseries"
    target = {
        "refId": "A",
        "datasource": DATA_SOURCE,
        "editorType": "sql",
        "pluginVersion": "4.20.0",
        "queryType": "timeseries" if is_series else "table",
        "format": 0 if is_series else 1,
        "rawSql": tidy(sql),
    }
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": DATA_SOURCE,
        "targets": [target],
        "options": options,
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
    }


def tidy(sql: str) -> str:
    """A query without the indentation that it has in its Python file."""
    lines = sql.strip("\n").rstrip().splitlines()
    margin = lines[0].removesuffix(lines[0].lstrip())
    return "\n".join(line.removeprefix(margin) for line in lines)
