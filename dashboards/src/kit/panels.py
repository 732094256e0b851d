"""The kinds of panel. A query's column names are the names shown, but for `*_key` and `*_ms`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from .fields import BY_NAME, GREY, HIDDEN, NEUTRAL, TEXT, Field, Json, thresholds

DATA_SOURCE = {"type": "grafana-clickhouse-datasource", "uid": "clickhouse"}
UNKNOWN = "–"
NOTHING = "Nothing in this range"
# Columns that are only for links.
_KEYS = ".*_(key|ms)$"
_EACH_ROW = {"calcs": [], "fields": "/^value$/", "values": True}
PLAIN_LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom"}
# Of the axis of charts that must line up with `lanes`.
LABEL_WIDTH = 130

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
    """The columns of one row as big numbers side by side, or `listed` one under another."""
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"], "fields": f"/^(?!{_KEYS}).*/", "values": False},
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


def tiles(title: str, about: str, sql: str, unit: Field, *, empty: str) -> Panel:
    """A big number for each row of `name` and `value`, so the data decides which there are.

    A name is a title and then remarks, joined by `wording.phrases`.
    """
    panel = stat(title, about, sql, {"value": unit}, empty=empty)
    panel.body["options"] |= {"reduceOptions": _EACH_ROW, "orientation": "horizontal"}
    return panel


def gauges(title: str, about: str, sql: str, unit: Field, *, empty: str) -> Panel:
    """A gauge from 0 to 1 for each row, as in `tiles`. With no rows, the built-in pages leave it out.

    They draw dials. Grafana gets bars, because its dial has no room for the remarks.
    """
    options = {
        "reduceOptions": _EACH_ROW,
        "orientation": "horizontal",
        "displayMode": "basic",
        "namePlacement": "top",
        "showUnfilled": True,
        "text": {"titleSize": 15, "valueSize": 32},
    }
    defaults = unit.properties | {"min": 0, "max": 1, "noValue": empty}
    return Panel(_panel("bargauge", title, about, sql, options, defaults, _dashes(empty)), 7)


def table(title: str, about: str, sql: str, fields: Fields, *, empty: str = NOTHING) -> Panel:
    """`empty` is shown when there are no rows."""
    defaults = {"noValue": empty, "custom": {"align": "auto", "minWidth": 60}}
    options = {"showHeader": True, "cellHeight": "sm"}
    overrides = _dashes(empty) + _overrides({**fields, f"/^{_KEYS}/": HIDDEN})
    return Panel(_panel("table", title, about, sql, options, defaults, overrides), 9)


def ranking(
    title: str, about: str, sql: str, unit: Field, *, name: Field = TEXT, empty: str = NOTHING
) -> Panel:
    """Sorted bars from `sql.largest`. It is a table, because Grafana's bar gauge cuts names short."""
    panel = table(title, about, sql, {"name": name, "amount": unit.bar()}, empty=empty)
    panel.body["options"]["showHeader"] = False
    return panel.sized(height=8)


def chart(
    title: str,
    about: str,
    sql: str,
    unit: Field,
    *,
    style: Literal["bars", "lines", "steps"] = "bars",
    legend: Literal["figures", "names"] = "figures",
    fields: Fields | None = None,
    empty: str = NOTHING,
) -> Panel:
    """Amounts as stacked bars, or levels as lines or steps, from rows sorted by their first column, a time.

    Either each further column is a series, or a column `series` names the series of a number.
    The legend's figures are the total of bars and the peak of lines.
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
    defaults: Json = BY_NAME | {"min": 0, "noValue": empty, "custom": custom} | unit.properties
    fields = dict(fields or {})
    if " AS series" in sql:
        defaults["displayName"] = "${__field.labels.series}"
        fields["other"] = Field().colour(GREY)
    calcs = ["sum" if bars else "max"]
    figures = {"showLegend": True, "displayMode": "table", "placement": "right", "calcs": calcs}
    figures |= {"sortBy": "Total", "sortDesc": True} if bars else {}
    options = {
        "legend": figures if legend == "figures" else PLAIN_LEGEND,
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    overrides = _dashes(empty) + _overrides(fields)
    return Panel(_panel("timeseries", title, about, sql, options, defaults, overrides), 8)


def projection(title: str, about: str, sql: str, unit: Field, fields: Fields, *, empty: str) -> Panel:
    """Lines that may reach past the time range, over a first column `at` of Unix milliseconds.

    A column of text says whose they are. Only the built-in pages show it.
    """
    panel = chart(title, about, sql, unit, style="lines", legend="names", fields=fields, empty=empty)
    panel.body["type"] = "trend"
    panel.body["targets"][0] |= {"queryType": "table", "format": 1}
    panel.body["options"]["xField"] = "at"
    panel.body["fieldConfig"]["defaults"]["custom"]["showPoints"] = "never"
    # The defaults apply to this column too, whose axis must not start in 1970.
    defaults = panel.body["fieldConfig"]["defaults"]
    limits = Field({name: defaults.pop(name) for name in ("min", "max") if name in defaults})
    panel.body["fieldConfig"]["overrides"].append(limits.override("/^(?!at$)/"))
    return panel


def lanes(title: str, about: str, sql: str, states: Mapping[str, str], *, empty: str) -> Panel:
    """A labelled lane for each `series`. A value is a place in `states`, from 1, or NULL for a gap."""
    names = {str(nth): {"text": name, "color": states[name]} for nth, name in enumerate(states, 1)}
    defaults = {
        "displayName": "${__field.labels.series}",
        "color": {"mode": "fixed", "fixedColor": GREY},
        "mappings": [{"type": "value", "options": names}],
        "noValue": empty,
        "custom": {"fillOpacity": 85, "lineWidth": 0, "axisWidth": LABEL_WIDTH},
    }
    options = {
        "mergeValues": True,
        "showValue": "never",
        "rowHeight": 0.7,
        "legend": PLAIN_LEGEND,
        "tooltip": {"mode": "single", "sort": "none"},
    }
    return Panel(_panel("state-timeline", title, about, sql, options, defaults, []), 7)


def _dashes(empty: str) -> list[Json]:
    """Grafana has one setting for no rows and for NULL, so this takes it back for the cells."""
    return [] if empty == UNKNOWN else _overrides({"/.*/": Field().missing(UNKNOWN)})


def _overrides(fields: Fields) -> list[Json]:
    return [field.override(name) for name, field in fields.items() if field.properties]


def _panel(
    kind: str, title: str, about: str, sql: str, options: Json, defaults: Json, overrides: list[Json]
) -> Json:
    is_series = kind in ("timeseries", "state-timeline")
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
