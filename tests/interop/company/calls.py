"""Whose each call is and what it is worth, by docs/chargeback.md, docs/second-account.md and the prices."""

import tomllib
from dataclasses import dataclass
from datetime import date, datetime
from fractions import Fraction
from pathlib import Path

from company import Person, Session

BOOK = tomllib.loads((Path(__file__).resolve().parents[3] / "receiver/prices.toml").read_text())["model"]
RATES = ["input", "output", "cache_read", "cache_write_5m", "cache_write_1h"]
REGIONAL_FACTOR = Fraction("1.1")


@dataclass
class Charged:
    """A call as the ledger should have it."""

    id: str
    session: Session
    time: datetime
    day: date
    person: Person | None
    owner: str
    team: str
    machine: str
    project: str
    branch: str
    model: str
    billing: str
    tokens: int
    value: Fraction | None


def owner_name(person):
    """The ledger's names for those off the roster are salted, so `answers` puts these in their place."""
    return person.name if person.places else f"unlisted {person.number}"


def place_on(person, day):
    started = [it for it in person.places if (it.first or date.min) <= day] if person else []
    latest = max(started, key=lambda it: it.first or date.min, default=None)
    return latest if latest and day <= (latest.last or date.max) else None


def team_on(person, day):
    place = place_on(person, day)
    return place.team if place else ""


def person_of(company, session):
    """Each session with a person gives their address or account, or is from their bound machine."""
    named = (it for it in company.people if session.owner.lower() in (it.address, it.name.lower()))
    return session.person or next(named, None)


def list_value(model, call):
    entries = [entry for entry in BOOK if model in entry["ids"]]
    if not entries:
        return None
    [entry] = entries
    assert not {"from", "long_prompt_above", "regional_factor"} & entry.keys(), f"{model} is no longer plain"
    value = sum(Fraction(str(entry["rates"][name])) * n for name, n in zip(RATES, call.tokens, strict=True))
    return value / 10**6 * (REGIONAL_FACTOR if call.model.startswith("eu.") else 1)


def billing_of(session, call, hits):
    if session.route != "login":
        return "metered"
    is_beyond = any(person is session.person and at < call.time < reset for person, at, reset in hits)
    return "beyond_plan" if is_beyond else "subscription"


def charged_calls(company):
    hits = [(it.person, *it.hit) for it in company.sessions if it.hit]
    percent, discounted_from = company.bedrock_discount
    for session in company.sessions:
        person = person_of(company, session)
        for call in session.calls:
            day = call.time.astimezone(company.zone).date()
            model = call.model.rpartition(".")[2].removesuffix("-20251001")
            value = list_value(model, call)
            if session.route == "bedrock" and call.time.date() >= discounted_from:
                value *= 1 - Fraction(percent, 100)
            yield Charged(
                id=call.id,
                session=session,
                time=call.time,
                day=day,
                person=person,
                owner=owner_name(person) if person else session.owner,
                team=team_on(person, day),
                machine=session.host,
                project=session.repository,
                branch=session.branch if session.in_transcript else "",
                model=model,
                billing=billing_of(session, call, hits),
                tokens=sum(call.tokens),
                value=value,
            )
