"""Calls of the views that count seats. As in reports, their days are those of the workspaces' time zone."""

from dataclasses import dataclass

from .fields import CENTS, FAULTS
from .panels import Panel, stat
from .sql import ZONE, chosen

NEW_TEAM = "`tokenledger workspace create NAME --kind team`"


@dataclass(frozen=True)
class Workspaces:
    """Those that meet a condition on the view `workspaces`."""

    condition: str

    def _select(self, value: str) -> str:
        return f"(SELECT {value} FROM workspaces WHERE {self.condition})"

    @property
    def zone(self) -> str:
        """The one that they all have, or else the viewer's."""
        shared = f"if(uniqExact(timezone) = 1 AND any(timezone) != '', any(timezone), {ZONE})"
        return f"assumeNotNull({self._select(shared)})"

    @property
    def today(self) -> str:
        return f"toDate(now(), {self.zone})"

    def _midnight(self, day: str) -> str:
        return f"toDateTime(toDateTime({day}, {self.zone}), 'UTC')"

    def view(self, name: str, first_day: str, day_after: str, dimension: str | None = None) -> str:
        # To a view, an empty list would mean all.
        names = self._select("arrayPushBack(groupArray(toString(workspace)), '')")
        arguments = [
            *([f"dimension = {dimension}"] if dimension else []),
            f"since = {self._midnight(first_day)}",
            f"until = {self._midnight(day_after)}",
            f"timezone = {self.zone}",
            f"filters = map('workspace', {names}, 'team', {chosen('team')}, 'owner', {chosen('person')})",
        ]
        return f"{name}_between(\n      " + ",\n      ".join(arguments) + ")"


def spend_totals(title: str, about: str, charges: str, *, empty: str) -> Panel:
    """The sums of a `chargeback` view. They are rounded only to be rid of what adding floats leaves."""
    return stat(
        title,
        f"{about} Seats are charged by the day. Metered spend is from the price book, after discounts. Calls "
        "and seats with no price are left out: see the Machines dashboard, and `tokenledger roster seat`.",
        f"""
        SELECT
          round(sum(total_usd), 2) AS "Total",
          round(sum(seat_usd), 2) AS "Seats",
          round(sum(metered_usd), 2) AS "Metered",
          round(sum(beyond_plan_usd), 2) AS "Beyond the plan",
          sum(unpriced_calls) AS "Unpriced calls",
          sum(unpriced_seats) AS "Unpriced seats"
        FROM {charges}
        HAVING count() > 0""",
        {
            **dict.fromkeys(["Total", "Seats", "Metered", "Beyond the plan"], CENTS),
            **dict.fromkeys(["Unpriced calls", "Unpriced seats"], FAULTS),
        },
        empty=empty,
    )
