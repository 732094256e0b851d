"""The figures that docs/chargeback.md promises, in exact fractions. It shares nothing with the product."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from operator import attrgetter

from calls import charged_calls, owner_name, person_of, place_on, team_on
from company import DAY, Person, days, month_of

IDLE, UNPRICED = "(idle seats)", "(seats with no price)"
COLUMNS = ["seat_usd", "metered_usd", "beyond_plan_usd"]


@dataclass
class SeatDay:
    person: Person
    owner: str
    team: str
    cost: Fraction | None


def seat_name(kind):
    return f"${float(kind):.2f}" if kind[:1].isdigit() else kind


def worth(calls, *billings):
    return sum(Fraction(it.value or 0) for it in calls if not billings or it.billing in billings)


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def amounts(calls):
    return {
        "requests": len(calls),
        "total_tokens": sum(it.tokens for it in calls),
        "value_usd": worth(calls),
        "unpriced_calls": sum(it.value is None for it in calls),
    }


def in_cents(exact, shown):
    """By largest remainder. `shown` gives the name by which the ledger would break a tie."""
    cents = {name: math.floor(usd * 100) for name, usd in exact.items()}
    lacking = math.floor(sum(exact.values()) * 100 + Fraction(1, 2)) - sum(cents.values())
    for name in sorted(exact, key=lambda name: (cents[name] - exact[name] * 100, shown(name)))[:lacking]:
        cents[name] += 1
    return {name: Fraction(it, 100) for name, it in cents.items()}


class Model:
    def __init__(self, company, pseudonyms, plan_price=None, deleted=()):
        self.company, self.pseudonyms, self.plan_price = company, pseudonyms, plan_price
        self.people = [it for it in company.people if it not in deleted]
        self.sessions = [it for it in company.sessions if person_of(company, it) not in deleted]
        calls = list(charged_calls(company))
        self.calls = [it for it in calls if it.person not in deleted]
        workers = grouped(calls, lambda it: (it.project, it.branch))
        alone = [{person} for person in deleted]
        gone = {work for work, its in workers.items() if {it.person for it in its} in alone}
        self.merges = [it for it in company.merges if (it.repository, it.branch) not in gone]

    def calls_in(self, scope):
        return [it for it in self.calls if scope.first <= it.day <= scope.last and scope.admits(it)]

    def seat_cost(self, kind, day):
        """For that one day."""
        prices = [
            (since or date.min, price) for name, since, price in self.company.seat_prices if name == kind
        ]
        _, price = max((it for it in prices if it[0] <= day), default=(None, self.plan_price))
        price = kind if kind[:1].isdigit() else price
        return price and Fraction(price) / month_of(day)[1].day

    def seat_days(self, scope):
        span = days(scope.first, scope.last)
        on_plans = {it.person for it in self.calls if it.billing != "metered" and it.day in span}
        held = []
        for person in self.people:
            for day in span:
                place, owner = place_on(person, day), owner_name(person)
                if place and place.seat:
                    held.append(SeatDay(person, owner, place.team, self.seat_cost(place.seat, day)))
                elif not person.places and person in on_plans:
                    held.append(SeatDay(person, owner, "", self.seat_cost("", day)))
        return [it for it in held if scope.admits(it)]

    def seat_shares(self, scope, by):
        """Each name's part of each seat."""
        on_seats = [it for it in self.calls_in(scope) if it.billing == "subscription"]
        work = grouped(on_seats, lambda it: (it.person, it.team))
        for holding, held in grouped(self.seat_days(scope), lambda it: (it.person, it.team)).items():
            cost, calls = sum(it.cost or 0 for it in held), work[holding]
            if by in ("team", "owner"):
                yield getattr(held[0], by), cost
            elif held[0].cost is None:
                yield UNPRICED, 0
            elif not calls:
                yield IDLE, cost
            else:
                for name, its in grouped(calls, attrgetter(by)).items():
                    yield name, cost * worth(its) / worth(calls)

    def chargeback(self, scope, by):
        calls, seats = grouped(self.calls_in(scope), attrgetter(by)), Counter()
        for name, cost in self.seat_shares(scope, by):
            seats[name] += cost
        names = set(calls) | set(seats)
        exact = [
            seats,
            *({it: worth(calls[it], kind) for it in names} for kind in ("metered", "beyond_plan")),
        ]
        columns = [in_cents(column, lambda name: self.pseudonyms.get(name, name)) for column in exact]
        rows = {}
        for name in names:
            costs = {heading: it.get(name, 0) for heading, it in zip(COLUMNS, columns, strict=True)}
            counts = {key: amounts(calls[name])[key] for key in ("requests", "unpriced_calls")}
            rows[name] = costs | counts | {"total_usd": sum(costs.values())}
        totals = {key: sum(row[key] for row in rows.values()) for key in [*COLUMNS, "total_usd", "requests"]}
        totals["unpriced_calls"] = sum(row["unpriced_calls"] for row in rows.values())
        totals["unpriced_seats"] = len({it.person for it in self.seat_days(scope) if it.cost is None})
        return {"rows": rows, "totals": totals}

    def state(self, owner, person):
        today, places = self.company.today, person.places if person else []
        started = [it for it in places if (it.first or date.min) <= today]
        seen = [it.time for it in self.calls if it.owner == owner]
        if person and person.laptop == "exports":
            seen.append(self.company.now)
        if places and started == places and not place_on(person, today):
            return "left"
        if seen and max(seen) > self.company.now - 7 * DAY:
            return "reporting"
        if places and not started:
            return "not_started"
        return "stopped" if seen else "never_reported"

    def advice(self, scope, calls, held):
        """The advice, the seat that it names, and what it saves."""
        if held:
            cost = None if any(it.cost is None for it in held) else sum(it.cost for it in held)
            if all(it.billing == "metered" for it in calls):
                return "idle_seat", "", cost
            on_seat = worth(calls, "subscription")
            return ("cheaper_on_key", "", cost - on_seat) if cost and on_seat < cost else ("", "", None)
        span, metered = days(scope.first, scope.last), worth(calls, "metered")
        kinds = {kind for kind, _, _ in self.company.seat_prices} | ({"plan"} if self.plan_price else set())
        kinds |= {it.seat for person in self.people for it in person.places if it.seat[:1].isdigit()}
        offers = [(sum(self.seat_cost(kind, day) for day in span), kind) for kind in kinds]
        cost, kind = max((it for it in offers if it[0] < metered), default=(0, ""))
        return ("cheaper_on_seat", seat_name(kind), metered - cost) if kind else ("", "", None)

    def person_row(self, scope, owner, person, calls, held):
        seat = sum(it.cost or 0 for it in held)
        projects = grouped(calls, lambda it: it.project)
        row = amounts(calls) | {
            "state": self.state(owner, person) if person else "",
            "on_roster": bool(person and person.places),
            "sessions": len({it.session.id for it in calls}),
            "subscription_usd": worth(calls, "subscription"),
            "seat_usd": seat if any(it.cost for it in held) else None,
            "metered_usd": worth(calls, "metered"),
            "beyond_plan_usd": worth(calls, "beyond_plan"),
            "spend_usd": seat + worth(calls, "metered", "beyond_plan"),
            "projects": sorted(projects, key=lambda name: -worth(projects[name])),
        }
        if place := self.last_place(scope, person):
            row |= {
                "team": place.team,
                "seat": seat_name(place.seat),
            }
        else:
            row |= {"team": "", "seat": "plan" if held else ""}
        advice = self.advice(scope, calls, held) if person else ("", "", None)
        return row | dict(zip(["advice", "advised_seat", "savings_usd"], advice, strict=True))

    def last_place(self, scope, person):
        places = (place_on(person, day) for day in reversed(days(scope.first, scope.last)))
        return next((it for it in places if it and scope.team in (None, it.team)), None)

    def people_report(self, scope):
        calls = grouped(self.calls_in(scope), lambda it: it.owner)
        held = grouped(self.seat_days(scope), lambda it: it.owner)
        people = {owner_name(it): it for it in self.people}
        listed = {name for name, it in people.items() if self.last_place(scope, it)}
        owners = set(calls) | {name for name in listed if scope.owner in (None, name)}
        by_team, today = self.chargeback(scope, "team"), self.company.today
        todays = [SeatDay(it, owner_name(it), team_on(it, today), None) for it in self.people]
        todays = [it for it in todays if scope.admits(it)]
        limits = {
            it.owner: {"team": it.team, "window": window, "used_percent": it.person.meter[window]}
            for it in todays
            if (window := max(it.person.meter, key=it.person.meter.get, default=None))
        }
        return {
            "rows": {it: self.person_row(scope, it, people.get(it), calls[it], held[it]) for it in owners},
            "totals": amounts(self.calls_in(scope)) | {"spend_usd": by_team["totals"]["total_usd"]},
            "teams": by_team["rows"],
            "projects": self.chargeback(scope, "project")["rows"],
            "limits": limits,
            "silent_machines": {
                it.person.host: {"owner": it.owner, "team": it.team, "last_seen": None}
                for it in todays
                if it.person.laptop == "silent"
            },
        }

    def pull_requests(self, scope):
        merges = sorted(self.merges, key=lambda it: it.time)

        def merge_of(call):
            work = (call.project, call.branch)
            its = (it for it in merges if (it.repository, it.branch) == work and it.time >= call.time)
            return next((f"{it.repository}#{it.number}" for it in its), None)

        calls, rows = grouped(filter(scope.admits, self.calls), merge_of), {}
        for merge in merges:
            name = f"{merge.repository}#{merge.number}"
            if scope.first <= merge.time.astimezone(self.company.zone).date() <= scope.last:
                sessions = len({it.session.id for it in calls[name]})
                rows[name] = amounts(calls[name]) | {"branch": merge.branch, "sessions": sessions}
                if first := min(calls[name], key=lambda it: it.time, default=None):
                    rows[name] |= {"owner": first.owner, "team": first.team}
        used = [row["value_usd"] for row in rows.values() if row["requests"]]
        average = sum(used) / len(used) if used else None
        return {"rows": rows, "merges_with_usage": len(used), "usd_per_merge": average}

    def usage(self):
        keys = ["owner", "team", "machine", "project", "billing"]
        return {it.id: {key: getattr(it, key) for key in keys} | {"value_usd": it.value} for it in self.calls}

    def activity(self):
        """It has its session's owner and team, which are those of the first call."""
        firsts = {it.session.id: it for it in reversed(self.calls)}
        return {
            f"{it.id} {metric}": {"owner": firsts[it.id].owner, "team": firsts[it.id].team, "value": value}
            for it in self.sessions
            for metric, value in [("sessions", 1), ("lines", it.lines_added)]
            if it.in_telemetry
        }

    def totals(self, scope):
        return {"totals": amounts(self.calls_in(scope))}
