"""How one column or series is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]

NEUTRAL = "text"
ACCENT = "blue"
GREY = "#8e8e8e"
# `Dashboard` puts the filters that both ends of a link have in its place.
KEPT_FILTERS = "KEPT_FILTERS"


def uid(dashboard: str) -> str:
    return f"tokenledger-{dashboard}"


def link(dashboard: str, title: str, *, has_range: bool = False, **variables: str) -> Json:
    """A link to a dashboard that keeps the time range and filters.

    `variable=column` sets a variable from a column of the clicked row, made with `sql.key`.
    With `has_range`, the row's `sql.range_keys` replace the range.
    """

    def cell(column: str) -> str:
        return f"${{__data.fields.{column}:percentencode}}"

    times = f"from={cell('since_ms')}&to={cell('until_ms')}" if has_range else "${__url_time_range}"
    parts = [times, *(f"var-{name}={cell(column)}" for name, column in variables.items()), KEPT_FILTERS]
    return {"title": title, "url": f"/d/{uid(dashboard)}?{'&'.join(parts)}"}


def thresholds(base: str, steps: Mapping[float, str]) -> Json:
    rest = [{"color": colour, "value": value} for value, colour in steps.items()]
    return {"mode": "absolute", "steps": [{"color": base, "value": None}, *rest]}


@dataclass(frozen=True)
class Field:
    """Grafana's field properties, by id."""

    properties: Json = field(default_factory=dict)

    def set(self, properties: Json) -> "Field":
        return replace(self, properties=self.properties | properties)

    def width(self, pixels: int) -> "Field":
        return self.set({"custom.width": pixels})

    def missing(self, text: str) -> "Field":
        """What stands in for NULL."""
        return self.set({"noValue": text})

    def colour(self, name: str) -> "Field":
        return self.set({"color": {"mode": "fixed", "fixedColor": name}})

    def warns(self, steps: Mapping[float, str], base: str = NEUTRAL) -> "Field":
        """Takes each colour from its value upwards. In a table, add `coloured`."""
        return self.set({"color": {"mode": "thresholds"}, "thresholds": thresholds(base, steps)})

    def coloured(self) -> "Field":
        return self.set({"custom.cellOptions": {"type": "color-text"}})

    def marks(self, colours: Mapping[str, str]) -> "Field":
        """Gives some words a colour."""
        options = {word: {"color": colour} for word, colour in colours.items()}
        return self.colour(NEUTRAL).set({"mappings": [{"type": "value", "options": options}]})

    def states(self, colours: Mapping[str, str]) -> "Field":
        """A table's column of a few words, each in its colour."""
        return self.marks(colours).coloured()

    def dashed(self) -> "Field":
        style = {"custom.lineStyle": {"fill": "dash", "dash": [6, 6]}, "custom.fillOpacity": 0}
        return self.set(style | {"custom.showPoints": "never", "custom.lineInterpolation": "linear"})

    def points(self, size: int) -> "Field":
        return self.set(
            {"custom.drawStyle": "points", "custom.showPoints": "always", "custom.pointSize": size}
        )

    def wrapped(self) -> "Field":
        return self.set({"custom.wrapText": True})

    def bar(self) -> "Field":
        """A table cell with a bar, scaled to the largest in its column."""
        cell = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
        return self.colour(ACCENT).set({"custom.cellOptions": cell, "min": 0, "fieldMinMax": True})

    def links(self, *links: Json) -> "Field":
        return self.set({"links": list(links)})

    def override(self, target: str) -> Json:
        matcher = "byRegexp" if target.startswith("/") else "byName"
        properties = [{"id": name, "value": value} for name, value in self.properties.items()]
        return {"matcher": {"id": matcher, "options": target}, "properties": properties}


TEXT = Field()
HIDDEN = Field({"custom.hideFrom.viz": True})
USD = Field({"unit": "currencyUSD", "decimals": 2})
# Grafana would write thousands as K, and the column would not be seen to add up.
CENTS = Field({"unit": "currency:financial:$", "decimals": 2})
ESTIMATE = Field({"unit": "currencyUSD", "decimals": 0})
# For a chart, where fixed decimals would clutter the axis.
USD_AXIS = Field({"unit": "currencyUSD"})
COUNT = Field({"unit": "locale", "decimals": 0})
TOKENS = Field({"unit": "short"})
PERCENT = Field({"unit": "percentunit", "decimals": 0})
TIMES = Field({"unit": "suffix:×", "decimals": 1})
MILLISECONDS = Field({"unit": "ms"})
SECONDS = Field({"unit": "s", "decimals": 1})
TIME = Field({"unit": "time:MMM D, HH:mm"})
AGO = Field({"unit": "dateTimeFromNow"})
# A count that should be zero.
FAULTS = COUNT.warns({1: "orange"})

HIT = Field().colour("red").points(10)

# A project, machine or agent has the colour of its name, wherever it is drawn.
BY_NAME = {"color": {"mode": "palette-classic-by-name"}}
NAME = Field(BY_NAME)
# By pattern, the first match winning: a family keeps its hue, and other versions take other shades.
_MODEL_COLOURS = {
    "(fable|mythos)": "yellow",
    "opus-5$": "super-light-purple",
    "opus-[34]": "dark-purple",
    "opus": "purple",
    "sonnet-5-": "super-light-blue",
    "sonnet-[34]": "dark-blue",
    "sonnet": "blue",
    "haiku-5": "super-light-green",
    "haiku": "green",
}
# Of overrides, the last match wins.
MODEL_SERIES = {f"/{pattern}/": TEXT.colour(colour) for pattern, colour in reversed(_MODEL_COLOURS.items())}
MODEL = NAME.set(
    {
        "mappings": [
            {"type": "regex", "options": {"pattern": f".*{pattern}.*", "result": {"color": colour}}}
            for pattern, colour in _MODEL_COLOURS.items()
        ]
    }
)
THREADS = {"Main thread": TEXT.colour("blue"), "Subagents": TEXT.colour("purple")}
