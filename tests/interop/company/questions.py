"""What is asked of the ledger and of the model, with the ledger's answers put in the model's shape."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from operator import methodcaller

from calls import owner_name, team_on
from company import DAY, month_of


@dataclass
class Scope:
    first: date
    last: date
    # How that range is asked for.
    flags: tuple[str, ...] = ()
    owner: str | None = None
    team: str | None = None

    def admits(self, it):
        return self.owner in (None, it.owner) and self.team in (None, it.team)

    def only(self, **filters):
        flags = self.flags + tuple(f"--{name}={it}" for name, it in filters.items())
        return Scope(self.first, self.last, flags, **filters)


@dataclass
class Question:
    arguments: list[str]
    # Of the command's output.
    read: Callable
    # Of a model.
    expect: Callable


def keyed(rows, key):
    by_key = {key.format(**row): row for row in rows}
    assert len(by_key) == len(rows), f"a {key} is listed twice: {rows}"
    return by_key


def report(name, scope, expect, *flags, **keys):
    def read(text):
        answer = json.loads(text)
        return answer | {part: keyed(answer[part], key) for part, key in keys.items()}

    return Question(["report", name, "--json", *flags, *scope.flags], read, expect)


def people(scope):
    keys = {"rows": "{owner}", "teams": "{name}", "projects": "{name}", "limits": "{owner}"}
    return report("people", scope, methodcaller("people_report", scope), silent_machines="{machine}", **keys)


def chargeback(scope, by):
    return report("chargeback", scope, methodcaller("chargeback", scope, by), f"--by={by}", rows="{name}")


def chargeback_csv(scope, by):
    def read(text):
        rows = keyed(list(csv.DictReader(io.StringIO(text))), "{name}")
        for row in rows.values():
            for heading in row.keys() - {"workspace", "name"}:
                assert re.fullmatch(r"\d+(\.\d\d?)?", row[heading]), f"not in cents: {row}"
                row[heading] = float(row[heading])
        return rows

    arguments = ["report", "chargeback", "--csv", f"--by={by}", *scope.flags]
    return Question(arguments, read, lambda model: model.chargeback(scope, by)["rows"])


def sql(statement, key, method):
    def read(text):
        return keyed([json.loads(line) for line in text.splitlines()], key)

    return Question(["query", statement, "--format=JSONEachRow"], read, methodcaller(method))


USAGE = sql(
    "SELECT request_id, owner, team, project, billing, machine, value_usd FROM usage", "{request_id}", "usage"
)
ACTIVITY = sql(
    "SELECT session_id, metric, owner, team, value FROM activity", "{session_id} {metric}", "activity"
)


def questions(company, is_thorough):
    today, (first, last) = company.today, company.month
    recent, month = Scope(today - 29 * DAY, today), Scope(first, last, (f"--month={first:%Y-%m}",))
    whole = Scope(first + 5 * DAY, today - DAY, (f"--since={first + 5 * DAY}", f"--until={today - DAY}"))
    zoned = Scope(whole.first, whole.last, (*whole.flags, f"--timezone={company.zone}"))
    yield from [USAGE, ACTIVITY, people(recent), chargeback(month, "owner"), chargeback(whole, "project")]
    yield report("pull-requests", zoned, methodcaller("pull_requests", zoned), rows="{repository}#{number}")
    if not is_thorough:
        return
    yield people(Scope(first, last, (f"--since={first}", f"--until={last}")))
    yield chargeback(Scope(*month_of(today)), "team")
    for by in ("team", "owner", "project", "model"):
        yield from [chargeback(whole if by == "owner" else month, by), chargeback_csv(month, by)]
    yield chargeback(month, "machine")
    mover = next(it for it in company.people if it.laptop and len(it.places) > 1)
    for filters in ({"owner": mover.name}, {"team": team_on(mover, today)}):
        yield from [people(whole.only(**filters)), chargeback(month.only(**filters), "project")]
        yield report("daily", zoned.only(**filters), methodcaller("totals", zoned.only(**filters)))


def pseudonyms(ledger, company):
    """The ledger's name for each person off the roster, which is that on their first call."""
    owners = {it["request_id"]: it["owner"] for it in ledger.rows("SELECT request_id, owner FROM usage")}
    unlisted = [it for it in company.sessions if it.person and not it.person.places]
    names = {owner_name(it.person): owners[it.calls[0].id] for it in unlisted}
    assert all(re.fullmatch("p-[0-9a-f]{16}", it) for it in names.values()), names
    assert len(set(names.values())) == len(names) > 0, names
    return names


def answer(ledger, question, names):
    text = ledger.run(*question.arguments)
    for name, pseudonym in names.items():
        text = text.replace(pseudonym, name)
    return question.read(text)
