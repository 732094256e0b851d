"""What the real client passes to the model from each tool must be what the mock API served."""

import json
import os
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from desk import Desk
from drive import require_loopback_only
from mock_api import tool
from mock_plans import Account, Json, PlansApi, hours_from_now, value
from product import Product
from scenarios import agent, step

PREFIX = "mcp__tokenledger__"
CALLS = {
    "limits": tool(f"{PREFIX}limits"),
    "active": tool(f"{PREFIX}active"),
    "usage": tool(f"{PREFIX}usage", by=["subagent-type"], filters={"project": ["shop"]}),
    "sessions": tool(f"{PREFIX}sessions", filters={"branch": ["main"]}),
    "insights": tool(f"{PREFIX}insights"),
    "mistake": tool(f"{PREFIX}usage", by=["colour"]),
}


class Trial:
    """Some work in the project `shop`, and then a session in `mill` that asks about it."""

    def __init__(self, folder: str) -> None:
        self.account = Account("aaaaaaaa-1111-4111-8111-111111111111", hours_from_now(2), 10)
        scripts = {"work": [step(agent("helper", run_in_background=False)), step()]}
        self.api = PlansApi(scripts, [self.account])
        self.product = Product(folder)
        self.desk = Desk(self.product, self.api)
        self.claude = Path(self.product.env["CLAUDE_CONFIG_DIR"])
        self.shop, self.mill = self.desk.repository("shop"), self.desk.repository("mill")
        self.desk.sign_in(self.claude, self.account)
        self.bodies: list[Json] = []

    def work(self) -> list[Json]:
        """Gives the requests that a transcript has, and records the meter after them."""
        session = self.desk.ask(self.claude, self.shop, "work")
        meter = {"used_percentage": self.account.percent, "resets_at": self.account.resets_at}
        status = json.dumps({"session_id": session, "rate_limits": {"five_hour": meter}})
        subprocess.run(self.product.command("statusline"), env=self.product.env, input=status,
                       text=True, check=True, stdout=subprocess.DEVNULL)
        self.product.run("up", "--once")
        return [it for it in self.api.ledger if "usage" in it and not it["kind"].startswith("side:")]

    def register(self) -> None:
        """Makes the server known to the client. Telemetry is left off, since no receiver may be running."""
        self.product.run("setup", "--mcp")
        (self.claude / "settings.json").unlink()

    def ask(self, calls: dict[str, Json]) -> dict[str, Json]:
        """Has the model make all the calls at once, and gives the results that it is then sent."""
        self.api.scripts["ask"] = [step(*calls.values()), step()]
        self.api.on_request = lambda _entry, _headers, body: self.bodies.append(body)
        first = len(self.api.ledger)
        command = [os.environ["CLAUDE"], "-p", "CANARY [[ask]]", "--permission-mode", "manual"]
        env = self.desk.env(self.claude) | {"TOKENLEDGER_ENGINE": self.product.env["TOKENLEDGER_ENGINE"]}
        subprocess.run([*command, "--allowedTools", "mcp__tokenledger"], cwd=self.mill, env=env,
                       timeout=300, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        made = next(it["tool_calls"] for it in self.api.ledger[first:] if it["kind"] == "ask")
        contents = (message["content"] for body in self.bodies for message in body["messages"])
        blocks = (block for content in contents if isinstance(content, list) for block in content)
        results = {block["tool_use_id"]: block for block in blocks if block["type"] == "tool_result"}
        return {name: results[call["id"]] for name, call in zip(calls, made, strict=True)}


def answer(result: Json) -> Any:
    assert not result.get("is_error"), result
    content = result["content"]
    text = content if isinstance(content, str) else content[0]["text"]
    print(text)
    # The client may add a reminder of its own.
    return json.JSONDecoder().raw_decode(text)[0]


def assert_worth(row: Json, requests: list[Json]) -> None:
    assert requests and row["requests"] == len(requests), (row, len(requests))
    assert abs(row["value_usd"] - sum(map(value, requests))) < 1e-4, row


def compare(results: dict[str, Json], served: list[Json], account: Account, percent: int) -> None:
    [limit] = [it for it in answer(results["limits"])["limits"] if it["window"] == "five_hour"]
    assert (limit["used_percent"], limit["left_percent"]) == (percent, 100 - percent), limit
    assert datetime.fromisoformat(limit["resets_at"]).timestamp() == account.resets_at, limit

    rows = {row["subagent_type"]: row for row in answer(results["usage"])["rows"]}
    assert sorted(rows) == ["(none)", "general-purpose"], rows
    assert_worth(rows["(none)"], [it for it in served if not it["agent_id"]])
    assert_worth(rows["general-purpose"], [it for it in served if it["agent_id"]])

    [listed] = [row for row in answer(results["sessions"])["rows"] if row["project"] == "shop"]
    assert listed["session_id"] == served[0]["session_id"], listed
    assert_worth(listed, served)
    assert_worth(answer(results["session"])["session"], served)
    threads = [row for row in answer(results["active"])["rows"] if row["session_id"] == listed["session_id"]]
    assert [row.get("name") for row in threads] == [None, "general-purpose"], threads
    assert threads[0]["value_usd"] == listed["value_usd"], threads
    assert isinstance(answer(results["insights"])["rows"], list)
    assert results["mistake"]["is_error"] and "not a dimension" in str(results["mistake"]), results


def main() -> None:
    require_loopback_only()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(folder)
        served = trial.work()
        percent = trial.account.percent
        calls = CALLS | {"session": tool(f"{PREFIX}session", id=served[0]["session_id"][:8])}
        trial.register()
        results = trial.ask(calls)
        compare(results, served, trial.account, percent)
        assert "canary" not in json.dumps([it["content"] for it in results.values()]).lower()
        assert "before you start several subagents" in json.dumps(trial.bodies), "no instructions"
        print(f"with no receiver: {len(calls)} calls at once match the {len(served)} requests served")

        with trial.product.serving(command="up"):
            usage = answer(trial.ask({"usage": CALLS["usage"]})["usage"])
        assert_worth(usage["totals"], served)
        print("beside `up`: the total matches")


if __name__ == "__main__":
    main()
