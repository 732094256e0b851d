"""Every figure of a company's ledger must be the model's, and no address may be kept."""

import copy
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

from addresses import all_rows, leaks
from calls import person_of
from company import DAY, Company
from model import Model
from questions import answer, pseudonyms, questions
from rollout import Rollout

PLAN_PRICE = 200
# Far below a cent, and above what adding floats loses.
TOLERANCE = 1e-6


def differences(found, wanted, path):
    """A table must have just the wanted rows. A row may have more fields than the model knows."""
    if isinstance(wanted, dict):
        is_table = all(isinstance(it, dict) for it in wanted.values()) and "totals" not in wanted
        for key in sorted(wanted.keys() | (found.keys() if is_table else set())):
            if key in found and key in wanted:
                yield from differences(found[key], wanted[key], f"{path} / {key}")
            else:
                yield f"{path} / {key}: only the {'ledger' if key in found else 'model'} has it"
    elif isinstance(wanted, Fraction) and found is not None:
        if abs(found - wanted) > TOLERANCE:
            yield f"{path}: the ledger has {found}, and the model {float(wanted)}"
    elif found != wanted:
        yield f"{path}: the ledger has {found!r}, and the model {wanted!r}"


def faults(answers, model):
    for question, found in answers:
        yield from differences(found, question.expect(model), " ".join(question.arguments))


def compare(stage, ledger, model, is_thorough=False):
    asked = list(questions(model.company, is_thorough))
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda question: answer(ledger, question, model.pseudonyms), asked)
        answers = list(zip(asked, found, strict=True))
    wrong = list(faults(answers, model))
    assert not wrong, "\n".join([f"{stage}: {len(wrong)} figures differ", *wrong[:40]])
    print(f"ok: {stage}: {len(asked)} answers about {len(model.calls)} calls")
    return answers


def require_every_case(model, answers):
    """A seed that left a case out would pass for the wrong reason."""
    reports = [found for question, found in answers if question.arguments[1] == "people"]
    rows = [row for found in reports for row in found["rows"].values()]
    states = {"", "left", "reporting", "not_started", "never_reported", "stopped"}
    assert {row["state"] for row in rows} == states
    assert {row["advice"] for row in rows} == {"", "idle_seat", "cheaper_on_key", "cheaper_on_seat"}
    assert len({row["advised_seat"] for row in rows} - {""}) >= 2
    assert {call.billing for call in model.calls} == {"subscription", "metered", "beyond_plan"}
    assert all(found["merges_with_usage"] for _, found in answers if "merges_with_usage" in found)


def require_small_errors_to_show(model, answers):
    def move_a_day_later(company):
        next(it for it in company.people if it.places[1:] and it.habit == "none").places[1].first += DAY

    def raise_a_price_by_a_cent(company):
        company.seat_prices[0] = ("standard", None, "30.01")

    def lose_a_call(company):
        company.sessions[0].calls.pop(0)

    def discount_a_day_later(company):
        company.bedrock_discount = (company.bedrock_discount[0], company.then + DAY)

    reports = [it for it in answers if it[0].arguments[0] == "report"]
    for alter in (move_a_day_later, raise_a_price_by_a_cent, lose_a_call, discount_a_day_later):
        altered = copy.deepcopy(model.company)
        alter(altered)
        assert any(faults(reports, Model(altered, model.pseudonyms))), f"{alter.__name__} went unseen"
    print("ok: a model that is off by a day, a cent or a call does not match")


def require_no_address(ledger, scratch, company):
    found = leaks(ledger, scratch, known=company.people[0].name)
    assert not found, f"an address is in {found}"
    print("ok: no address is in the tables, the receiver's files, its log or a backup")


def require_an_address_to_show(rollout, scratch):
    """A seat's name is kept as it was typed."""
    person = rollout.company.people[0]
    rollout.price_seat(person.address.partition("@")[0].upper(), None, 1)
    assert {"the tables", "the backup's rows"} <= set(leaks(rollout.owner, scratch, known=person.name))
    print("ok: an address that is planted is found")


def traces(ledger, company, people):
    """The tables that hold one of these people's names or requests."""
    sessions = [it for it in company.sessions if person_of(company, it) in people]
    marks = [rf"{it.name}\b" for it in people] + [call.id for it in sessions for call in it.calls]
    pattern = re.compile("|".join(marks).encode())
    return {row.partition(b"\t")[0] for row in all_rows(ledger).splitlines() if pattern.search(row)}


def main(scratch, company):
    with Rollout(scratch, company) as rollout:
        ledger = rollout.owner
        rollout.start()
        rollout.send_everything()
        names = pseudonyms(ledger, company)
        model = Model(company, names)
        answers = compare("as sent", ledger, model, is_thorough=True)
        require_every_case(model, answers)
        require_small_errors_to_show(model, answers)
        require_no_address(ledger, scratch / "first", company)

        ledger.run("workspace", "set", "acme", "--plan-name=Max", f"--plan-price={PLAN_PRICE}")
        # One has a laptop and limits, and a build machine names the other two as owners.
        deleted = [next(it for it in company.people if it.meter), *company.people[-15:-13]]
        assert traces(ledger, company, deleted)
        for typed in (deleted[0].address.upper(), deleted[1].address, deleted[2].name):
            ledger.run("delete", "--owner", typed, "--yes")
        model = Model(company, names, PLAN_PRICE, deleted)
        compare("with a plan's price, and three people deleted", ledger, model)
        rollout.send_again(without=deleted)
        compare("after everything was sent again", ledger, model)
        assert not (tables := traces(ledger, company, deleted)), f"deleted people are in {tables}"
        require_no_address(ledger, scratch / "second", company)
        require_an_address_to_show(rollout, scratch / "planted")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Company(int(os.environ.get("COMPANY_SEED", 1))))
