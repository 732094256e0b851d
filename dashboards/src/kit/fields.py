"""How one column or series is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .sql import FILTERS

Json = dict[str, Any]

NEUTRAL = "text"
ACCENT = "blue"


def uid(board: str) -> str:
    return f"tokenledger-{board}"


def link(board: str, title: str, times: tuple[str, str] | None = None, **variables: str) -> Json:
    """A link to a board that keeps the time range and filters.

    `variable=column` sets a variable from a column of the clicked row, made with `sql.key`.
    `times` names two columns of Unix milliseconds, as text, that replace the range.
    """

    def cell(column: str) -> str:
        return f"${{__data.fields.{column}:percentencode}}"

    parts = [f"from={cell(times[0])}&to={cell(times[1])}" if times else "${__url_time_range}"]
    parts += [f"${{{name}:queryparam}}" for name in FILTERS if name not in variables]
    parts += [f"var-{name}={cell(column)}" for name, column in variables.items()]
    return {"title": title, "url": f"/d/{uid(board)}?{'&'.join(parts)}"}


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

# By pattern, the last match winning: a family keeps its hue, and older versions take other shades.
MODEL_COLOURS = {
    "/(fable|mythos)/": "yellow",
    "/opus/": "purple",
    "/opus-5$/": "super-light-purple",
    "/opus-[34]/": "dark-purple",
    "/sonnet/": "blue",
    "/sonnet-5-/": "super-light-blue",
    "/sonnet-[34]/": "dark-blue",
    "/haiku/": "green",
    "/haiku-5/": "super-light-green",
}
