"""The ledger must match the mock API's own, for each agent and customer."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import mock_openai
from drive import client_env, require_loopback_only
from mock_api import tool
from product import Product, patiently

APP, PYTHON = os.environ["APP"], os.environ["PYTHON"]
SCRIPTS = {"coder": [{"blocks": [tool("Bash", command="sh delegate.sh", description="CANARY_WHY")]}]}
# Each bot: how it is started alone, what the recipe adds, and its exit code.
BOTS = {
    "node-esm": (["node", "bot.mjs"], {"NODE_OPTIONS": "--import tokenledger-otel"}, 0),
    "node-cjs": (["node", "bot.cjs"], {"NODE_OPTIONS": "--require tokenledger-otel"}, 3),
    "python": ([PYTHON, "bot.py"], {}, 0),
}
# The Python recipe is installed. As a folder, it also follows the standard variables alone.
AS_FOLDER = {"PYTHONPATH": os.environ["RECIPE"]}
CAPTURE_CONTENT = {
    "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_and_event",
}
COLUMNS = "requests input_tokens output_tokens cache_read_tokens cache_write_5m_tokens cache_write_1h_tokens"
# What the mock's compaction adds to each.
COMPACTED = [0, 1, 20, 300, 4000, 50_000]


class Machine:
    """Where the programs run: a throwaway home, with the mock as both providers' API."""

    def __init__(self, folder):
        self.folder, self.api = folder, mock_openai.start(SCRIPTS, APP)
        for name in ("bin", "home/tmp", "claude", "configured"):
            (folder / name).mkdir(parents=True)
        programs = {"claude": os.environ["CLAUDE"], "tokenledger": os.environ["TOKENLEDGER_BIN"]}
        for name, path in (programs | {"node": shutil.which("node")}).items():
            (folder / "bin" / name).symlink_to(path)
        places = SimpleNamespace(home=folder / "home", config_dir=folder / "claude")
        self.env = client_env(places, self.api.url) | {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "OPENAI_BASE_URL": f"{self.api.url}/v1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "TOKENLEDGER_HOME": str(folder / "tokenledger"),
        }

    def start(self, command, variables, code=0):
        done = subprocess.run(
            command, cwd=APP, env=self.env | variables, stdin=subprocess.DEVNULL, capture_output=True,
            text=True, timeout=300,
        )
        assert done.returncode == code, f"{command} ended with {done.returncode}:\n{done.stderr}"
        return done

    def run(self, flags, command, variables, code=0):
        """Returns what the program printed, less the one line that `run` adds."""
        done = self.start(["tokenledger", "run", *flags.split(), "--", *command], variables, code)
        line, _, errors = done.stderr.partition("\n")
        assert " is active: " in line, done.stderr
        return done.stdout, errors

    def run_bot(self, name, variables):
        command, recipe, code = BOTS[name]
        flags = f"--agent {name} --attr customer=acme"
        return self.run(flags, [*command, f"key/{name}/acme"], recipe | variables, code)


def served(calls):
    totals = defaultdict(Counter)
    for call in (call for call in calls if "usage" in call):
        usage, writes = call["usage"], call["usage"].get("cache_creation", {})
        counts = [1, usage["input_tokens"], usage["output_tokens"], usage["cache_read_input_tokens"]]
        counts += [writes.get(f"ephemeral_{span}_input_tokens", 0) for span in ("5m", "1h")]
        if "iterations" in usage:
            counts = map(sum, zip(counts, COMPACTED, strict=True))
        whose = tuple(unquote(call["key"]).split("/")[1:])
        totals[whose].update(dict(zip(COLUMNS.split(), counts, strict=True)))
        totals[whose]["thinking_tokens"] += usage.get("reasoning", 0)
    return {whose: dict(counts) for whose, counts in totals.items()}


@patiently
def compare(product, calls):
    sums = ", ".join(f"sum(u.{name}) AS {name}" for name in [*COLUMNS.split(), "thinking_tokens"])
    rows = product.rows(f"SELECT agent, attributes['customer'] AS who, {sums} FROM usage AS u GROUP BY 1, 2")
    found, wanted = {(row.pop("agent"), row.pop("who")): row for row in rows}, served(calls)
    for whose in found.keys() | wanted.keys():
        assert found.get(whose) == wanted.get(whose), f"{whose}:\n{found.get(whose)}\n{wanted.get(whose)}"

    for place, by in enumerate(["agent", "attr:customer"]):
        requests = Counter()
        for whose, counts in wanted.items():
            requests[whose[place]] += counts["requests"]
        report = json.loads(product.run("report", "agents", "--by", by, "--json"))
        assert {row["name"]: row["requests"] for row in report["rows"]} == requests, report


def text(product, sql):
    return product.run("query", sql).replace("\t", " ").splitlines()


def check_bots(machine, product, alone):
    for name in BOTS:
        assert machine.run_bot(name, {}) == alone[name], name
    machine.run("--agent node-tasks", ["node", "--import", "tokenledger-otel", "tasks.mjs"], {})
    # It ends before anything has been sent.
    brief = "from tokenledger_otel import task\nwith task(): pass"
    assert machine.run("--agent brief", [PYTHON, "-c", brief], {}) == ("", "")
    # `run` waits only a second for the receiver, and leaves the rest in the outbox.
    product.run("export")
    calls = machine.api.ledger
    compare(product, calls)
    uncounted = sum("usage" not in call for call in calls)
    remedy = "SELECT count() FROM calls_without_usage WHERE remedy LIKE '%include_usage%'"
    assert text(product, remedy) == [str(uncounted)]
    assert [call["was_cancelled"] for call in calls if "was_cancelled" in call] == [True] * 5
    assert text(product, "SELECT count() FROM errors WHERE model = 'refused'") == ["6"]
    assert text(product, "SELECT DISTINCT model FROM usage WHERE value_usd IS NULL") == []
    assert text(product, "SELECT DISTINCT owner, billing FROM usage WHERE agent = 'node-tasks'") == [
        "from-baggage metered"
    ]
    tasks = "SELECT depth, task_type, outcome FROM runs WHERE agent = 'node-tasks' AND depth > 0 ORDER BY ALL"
    assert text(product, tasks) == [*["1 answer success"] * 2, "1 escalate failure", "2 escalate failure"]
    print(f"{len(calls)} calls of the SDKs match")


def check_orchestrator(machine, product, endpoint):
    before = len(machine.api.ledger)
    settings = {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=shop",
        "OTEL_RESOURCE_ATTRIBUTES": "team=shop,agent=outranked",
        "OTEL_LOG_USER_PROMPTS": "1",
    }
    configured = machine.folder / "configured"
    (configured / "settings.json").write_text(json.dumps({"env": settings}))
    command = [PYTHON, "orchestrator.py", configured]
    machine.run("--agent orchestrator --ticket SHOP-7", command, AS_FOLDER)
    calls = machine.api.ledger
    assert {"coder", "plain", "tester", "reviewer"} <= {call.get("kind") for call in calls}, calls[before:]
    compare(product, calls)
    # The transcripts add nothing, and take no call from its run.
    folders = ["--claude-dir", machine.folder / "claude", "--claude-dir", configured]
    product.run("export", "--endpoint", endpoint, *folders)
    compare(product, calls)

    ours = "WHERE ticket = 'SHOP-7'"
    assert text(product, f"SELECT depth, agent, task_type, outcome FROM runs {ours} ORDER BY ALL") == [
        "0 orchestrator  success",
        *["1 orchestrator fix success"] * 2,
        *["1 orchestrator plan success"] * 2,
        "2 coder fix success",
        "2 reviewer fix success",
        "3 tester fix success",
    ]
    count = str(sum("usage" in call for call in calls[before:]))
    assert text(product, f"SELECT requests FROM runs {ours} AND depth = 0") == [count]
    assert text(product, f"SELECT DISTINCT owner FROM usage {ours}") == ["from-baggage"]
    assert text(product, "SELECT DISTINCT agent FROM usage WHERE attributes['team'] = 'shop'") == ["reviewer"]
    print(f"{count} calls under nested runs match")


def check_prices(machine, product):
    untraced = os.pathsep.join([os.environ["RECIPE"], os.environ["UNTRACED_SDK"]])
    programs = {
        "esm": (["node", "priced.mjs"], BOTS["node-esm"][1]),
        "cjs": (["node", "priced.cjs"], BOTS["node-cjs"][1]),
        "traced": ([PYTHON, "priced.py"], BOTS["python"][1]),
        "untraced": ([PYTHON, "priced.py"], {"PYTHONPATH": untraced}),
    }
    for name, (command, recipe) in programs.items():
        machine.run(f"--agent {name} --attr customer=priced", [*command, f"key/{name}/priced"], recipe)
    product.run("export")
    compare(product, machine.api.ledger)
    for name in programs:
        select = f"SELECT model, speed, service_tier, web_searches FROM usage WHERE agent = '{name}'"
        found = sorted(text(product, select))
        assert found == [
            *["claude-opus-5 fast priority 3"] * 3,
            *["gpt-5.4 standard flex 0"] * 2,
            *["gpt-5.4 standard flex 2"] * 2,
        ], (name, found)
    # The second bit of a call's pricing.
    in_us = "SELECT uniqExact(request_id) FROM request_facts WHERE bitTest(o_counts.6, 1)"
    assert text(product, in_us) == [str(3 * len(programs))]
    print("searches, fast mode, tiers, regions and compactions are as the responses had them")


def check_library(machine, product):
    child = ["tokenledger", "run", "--agent", "child", "true"]
    machine.run("--agent triage", [os.environ["EXAMPLE"], *child], {})
    calls = "SELECT attributes['customer'], input_tokens, cache_read_tokens FROM usage WHERE agent = 'triage'"
    assert text(product, f"{calls} ORDER BY 1") == ["acme 700 2000", "globex 1100 2000"]
    # A run whose receiver was slow leaves its record in the outbox.
    product.run("export")
    children = "SELECT depth, task_type, outcome FROM runs WHERE agent = 'child'"
    assert text(product, children) == ["2 classify success"] * 2
    print("the library's example is recorded")


def check_no_content_leaves(machine):
    for name in ("node-esm", "python"):
        machine.api.telemetry.clear()
        machine.run_bot(name, CAPTURE_CONTENT | {"OTEL_EXPORTER_OTLP_ENDPOINT": machine.api.url})
        sent = b"".join(machine.api.telemetry)
        assert b"gpt-5.4" in sent and b"claude-haiku-4-5" in sent and b"canary" not in sent.lower(), sent
    print("no content leaves a process, even with capture switched on")


def check_headers_stay_with_their_endpoint(machine):
    ledger, vendor = machine.api.url, machine.api.url.replace("127.0.0.1", "127.0.0.2")
    variables = {
        "TOKENLEDGER_ENDPOINT": ledger,
        "TOKENLEDGER_TOKEN": "ours",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-api-key=general",
    }
    own = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": vendor, "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "x-api-key=own"}
    for standard, key in [
        ({}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": vendor}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ledger} | own, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ledger.replace("127.0.0.1", "localhost")}, "general"),
    ]:
        for name in ("node-esm", "python"):
            command, recipe, code = BOTS[name]
            machine.api.telemetry_headers.clear()
            machine.start([*command, f"key/{name}/acme"], recipe | variables | standard, code)
            names = ("authorization", "content-type", "x-api-key")
            sent = {tuple(map(headers.get, names)) for headers in machine.api.telemetry_headers}
            assert sent == {("Bearer ours", "application/x-protobuf", key)}, (name, standard, sent)
    machine.api.telemetry_headers.clear()
    machine.start([PYTHON, "bot.py", "key/python/acme"], {"OTEL_EXPORTER_OTLP_ENDPOINT": vendor})
    assert not machine.api.telemetry_headers, "the installed recipe started unasked"
    print("the standard headers go only to the standard endpoint")


def check_receiver_down(folder, machine, alone):
    machine.api.ledger.clear()
    product = Product(folder / "later")
    machine.env["TOKENLEDGER_HOME"] = product.env["TOKENLEDGER_HOME"]
    del machine.env["TOKENLEDGER_TOKEN"]
    for name in BOTS:
        assert machine.run_bot(name, CAPTURE_CONTENT) == alone[name], name
    # With no run above them, and killed as soon as their calls have returned.
    secrets = "customer=acme,api_key=CANARY,process.command=CANARY,tokenledger.attr.repo=/CANARY/shop"
    for name, command in [("node-esm", ["node", "killed.mjs"]), ("python", [PYTHON, "killed.py"])]:
        variables = AS_FOLDER | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": "http://me:CANARY@localhost:4318",
            "OTEL_RESOURCE_ATTRIBUTES": f"agent=killed-{name},{secrets}",
        }
        machine.start([*command, f"key/killed-{name}/acme"], BOTS[name][1] | variables, -signal.SIGKILL)

    claude = ["claude", "-p", "CANARY_PROMPT", "--no-session-persistence"]
    calls = list(machine.api.ledger)
    bare = machine.start(claude, {})
    machine.api.ledger[:] = calls
    configured = {"CLAUDE_CONFIG_DIR": str(folder / "set-up")}
    (folder / "set-up").mkdir()
    shutil.copy(Path(os.environ["RECIPE"]).with_name("settings.json"), folder / "set-up")
    for agent, variables in [("plain", {}), ("set-up", configured)]:
        key = {"ANTHROPIC_API_KEY": f"key/{agent}/acme"}
        said = machine.run(f"--agent {agent} --attr customer=acme", claude, variables | key)
        assert said == (bare.stdout, bare.stderr) and "CANARY_REPLY" in bare.stdout, said

    waiting = Path(product.env["TOKENLEDGER_HOME"], "state/exporter/undelivered")
    for file in waiting.iterdir():
        assert file.stat().st_mode & 0o777 == 0o600 and "canary" not in file.read_text().lower(), file
    # The home's first ledger.
    product.run("query", "SELECT 1")
    product.run("export")
    assert not list(waiting.iterdir())
    compare(product, machine.api.ledger)
    assert text(product, "SELECT requests > 0 AND finished IS NOT NULL FROM runs") == ["1"] * 5

    assert machine.run("", [os.environ["EXAMPLE"]], {}) == ("", "The calls could not be sent.\n")
    product.run("export")
    assert text(product, "SELECT count() FROM usage WHERE task_type = 'classify'") == ["2"]
    print(f"with the receiver down, the programs behave the same, and {len(machine.api.ledger)} calls wait")


def main():
    require_loopback_only()
    with tempfile.TemporaryDirectory() as folder:
        machine, product = Machine(Path(folder)), Product(folder)
        alone = {}
        for name, (command, _, code) in BOTS.items():
            done = machine.start([*command, "key/alone/alone"], {}, code)
            assert "CANARY_REPLY" in done.stdout
            alone[name] = (done.stdout, done.stderr)
        machine.api.ledger.clear()

        with product.serving("--require-token") as addresses:
            token = product.run("token", "create", "fleet").strip()
            machine.env["TOKENLEDGER_TOKEN"] = product.env["TOKENLEDGER_TOKEN"] = token
            check_bots(machine, product, alone)
            check_orchestrator(machine, product, f"http://{addresses['http']}")
            check_prices(machine, product)
            check_library(machine, product)
            assert not list((product.folder / "tokenledger/state/exporter/undelivered").iterdir())
            assert not any(call["baggage"] for call in machine.api.ledger)
            assert "canary" not in product.dump().lower()
        check_no_content_leaves(machine)
        check_headers_stay_with_their_endpoint(machine)
        check_receiver_down(Path(folder), machine, alone)


if __name__ == "__main__":
    main()
