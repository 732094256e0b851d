"""With nothing but `up` and `setup`, the ledger must hold each request that the mock served an agent."""

import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from agents import AGENTS, Agent, Codex
from dialects import Call
from mock_provider import METER
from product import Product, patiently
from workplace import Workplace

FREE_PORTS = [word for port in ["--http", "--grpc", "--sql"] for word in [port, "127.0.0.1:0"]]
USAGE = """
    SELECT sender, model, input_tokens, cache_read_tokens, cache_write_5m_tokens + cache_write_1h_tokens,
           output_tokens, thinking_tokens, requests, in_transcript, in_otel, is_subagent, project
    FROM usage
"""


def compare_usage(product: Product, agent: Agent) -> None:
    served = Counter(
        (agent.sender, request.model, usage.uncached_input, usage.cache_read, usage.cache_write)
        + (usage.output, usage.reasoning, 1, request.stored, agent.has_telemetry)
        + (request.kind == "helper", "shop")
        for request in agent.place.provider.served
        if request.stored or agent.has_telemetry
        for usage in [request.usage]
    )
    found = Counter(tuple(row.values()) for row in product.rows(USAGE))
    differences = [f"only served: {row}" for row in (served - found).elements()]
    differences += [f"only found:  {row}" for row in (found - served).elements()]
    assert not differences, "\n".join([USAGE, *differences])


def compare_tools(product: Product, agent: Agent) -> None:
    """Counts alone, since the ledger may give a tool another name."""
    asked = Counter(r.reply.name for r in agent.place.provider.served if isinstance(r.reply, Call))
    rows = product.rows("SELECT tool, project, count() AS calls FROM tool_calls GROUP BY tool, project")
    assert sorted(row["calls"] for row in rows) == sorted(asked.values()), f"{rows} is not {asked}"
    assert {row["project"] for row in rows} == {"shop"}, rows


def compare_meter(product: Product, agent: Agent) -> None:
    rows = product.rows(
        "SELECT window, official_percent, toUnixTimestamp(resets_at) FROM limit_status"
        " WHERE official_percent IS NOT NULL ORDER BY window"
    )
    # Every agent is sent the headers, but only Codex stores them.
    windows = METER.items() if isinstance(agent, Codex) else []
    reset = agent.place.provider.reset
    sent = [(name, int(percent), reset(minutes)) for name, (_, minutes, percent) in windows]
    assert [tuple(row.values()) for row in rows] == sent, f"{rows} is not {sent}"


def look_for_content(product: Product) -> None:
    assert "canary" not in product.dump().lower(), "content in the ledger"
    state = [path for path in (product.folder / "tokenledger/state").rglob("*") if path.is_file()]
    assert state
    leaks = [path for path in state if b"canary" in bytes(path).lower() + path.read_bytes().lower()]
    assert not leaks, f"content in {leaks}"


def check(kind: type[Agent], folder: Path) -> None:
    product = Product(folder)
    agent = kind(Workplace(Path(product.env["HOME"])))

    def settings() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in agent.place.written}

    with product.serving(*FREE_PORTS, command="up"):
        original = settings()
        product.run("setup")
        assert (settings() != original) == agent.has_telemetry, f"setup left {settings()}"
        product.run("setup", "--remove")
        assert settings() == original, f"setup --remove left {settings()}"

        product.run("setup")
        agent.start()
        agent.resume()
        agent.fork()
        # No export is asked for: `up` must notice files in folders that were not there when it began.
        for compare in compare_usage, compare_tools, compare_meter:
            patiently(compare)(product, agent)
        look_for_content(product)

        # By now the agent may have written to its settings too.
        product.run("setup", "--remove")
        for path, text in settings().items():
            assert b"otlp" not in text.lower(), f"setup --remove left {text!r} in {path}"


if __name__ == "__main__":
    failed = []
    for kind in [AGENTS[name] for name in sys.argv[1:] or AGENTS]:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                check(kind, Path(scratch).resolve())
                print(f"{kind.sender}: the ledger matches the mock's ({time.monotonic() - started:.0f} s)")
            except AssertionError:
                traceback.print_exc()
                failed.append(kind.sender)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
