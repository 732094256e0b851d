"""The estimates of what filled the context must be near what the real client's prompts held.

The mock counts each block of each prompt, so the source of every token that it bills is known.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import drive
from mock_api import MockApi, text, tool
from product import Product, patiently
from scenarios import agent, run, step

Json = dict[str, Any]
MODEL = "claude-opus-5"
READ_RATE, WRITE_RATE = 0.5e-6, 6.25e-6
# Not the four that the estimate assumes.
BYTES_PER_TOKEN = 3.3
TOLERANCE = 0.1
FILES = {"large.txt": 1200, "small.txt": 150, "middle.txt": 500}


def read(name: str, offset: int = 1) -> Json:
    return tool("Read", file_path=f"{{cwd}}/{name}", offset=offset)


def numbers(count: int) -> Json:
    return tool("Bash", command=f"seq {count}", description="CANARY_WHY")


SEARCH = tool("mcp__tracker__search")
SCENARIO = {
    "tools": ["Read", "Agent", "Bash(seq *)", SEARCH["name"]],
    "scripts": {
        "first": [
            step(text("CANARY_REPLY " * 300), read("large.txt")),
            step(read("small.txt"), numbers(4000), SEARCH),
            step(agent("helper", run_in_background=False)),
            step(read("large.txt", 2), numbers(20)),
            *[step(numbers(100 + nth)) for nth in range(8)],
            step(),
        ],
        "helper": [step(read("middle.txt"), numbers(3000)), step(numbers(10)), step()],
        "second": [step(SEARCH, read("middle.txt")), *[step(numbers(300 + nth)) for nth in range(8)], step()],
    },
}


def serve_mcp() -> None:
    """A server with one tool, whose answer is long."""
    for line in sys.stdin:
        request = json.loads(line)
        results = {
            "initialize": {
                "protocolVersion": request.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "tracker", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "search", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [text("CANARY_ISSUE is open\n" * 1200)]},
        }
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        answer = {"result": results[request["method"]]} if request["method"] in results else unknown
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


def tokens(value: object) -> int:
    return round(len(json.dumps(value).replace("\\n", "\n").replace("\\t", "\t")) / BYTES_PER_TOKEN)


def blocks_of(body: Json, is_subagent: bool) -> list[tuple[str, int]]:
    """A prompt in order, as (source, tokens). All before the first reply is the prefix."""
    prefix = "prefix subagents" if is_subagent else "prefix main"
    blocks, tools = [(prefix, tokens([body.get("tools"), body.get("system")]))], {}
    has_replied = False
    for message in body["messages"]:
        has_replied |= message["role"] == "assistant"
        content = message["content"]
        for block in [text(content)] if isinstance(content, str) else content:
            source = "replies" if message["role"] == "assistant" else "prompts" if has_replied else prefix
            if block["type"] == "tool_use":
                server = block["name"].split("__")[1:2]
                tools[block["id"]] = f"mcp_server {server[0]}" if server else f"tool {block['name']}"
            elif block["type"] == "tool_result":
                source = tools[block["tool_use_id"]]
            elif "CANARY_SUMMARY" in block.get("text", ""):
                source, has_replied = "summary", True
            blocks.append((source, tokens({key: it for key, it in block.items() if key != "cache_control"})))
    return blocks


class CountingApi(MockApi):
    """Its cache holds whatever a thread's last prompt began with."""

    truth: Counter[str] = Counter()
    last_prompts: dict[str | None, list[tuple[str, int]]] = {}

    def plan(self, body: Json, request_headers: Any) -> Any:
        chosen, entry, message = super().plan(body, request_headers)
        blocks = blocks_of(body, bool(entry["agent_id"]))
        before, self.last_prompts[entry["agent_id"]] = self.last_prompts.get(entry["agent_id"], []), blocks
        cached = len(os.path.commonprefix([before, blocks]))
        for place, (source, size) in enumerate(blocks):
            self.truth[source] += size * (READ_RATE if place < cached else WRITE_RATE)  # type: ignore[assignment]
        written = sum(size for _, size in blocks[cached:])
        message["usage"] |= {
            "input_tokens": 0,
            "output_tokens": sum(map(tokens, message["content"])),
            "cache_read_input_tokens": sum(size for _, size in blocks[:cached]),
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
        }
        return chosen, entry, message


def compare(product: Product, session: str, truth: dict[str, float]) -> float:
    """Gives the largest error, as a share of the prompts' value."""
    context = json.loads(product.run("report", "session", session, "--json"))["context"]
    found = {f"{it['kind']} {it['name']}".strip(): it["value_usd"] for it in context["shares"]}
    whole = sum(truth.values())
    assert abs(context["prompt_usd"] - whole) < 1e-6, (context["prompt_usd"], whole)
    worst = max(abs(found.get(source, 0) - truth.get(source, 0)) for source in found | truth) / whole
    assert worst < TOLERANCE, f"estimated\n{found}\nbut the prompts held\n{truth}"
    return worst


def main() -> None:
    drive.require_loopback_only()
    drive.MockApi = CountingApi  # type: ignore[misc]
    with tempfile.TemporaryDirectory() as folder:
        product = Product(folder)
        with product.serving() as addresses:
            endpoint = f"http://{addresses['http']}"
            flags = ["--claude", os.environ["CLAUDE"], "--scenario", "context", "--otlp-endpoint", endpoint]
            args = drive.parse_args([*flags, "--config-dir", product.env["CLAUDE_CONFIG_DIR"]], ["context"])
            project = drive.make_project(args)
            for name, lines in FILES.items():
                (project / name).write_text("CANARY_FILE_CONTENT on a line\n" * lines)
            server = {"command": sys.executable, "args": [str(Path(__file__).absolute()), "mcp"]}
            alike = ["--model", MODEL, "--mcp-config", json.dumps({"mcpServers": {"tracker": server}})]
            runs = [
                run("first", *alike, "--session-id", "{a}"),
                run("/compact", *alike, "--resume", "{a}"),
                run("second", *alike, "--resume", "{a}"),
            ]
            session = drive.drive(args, SCENARIO | {"runs": runs})["runs"][0]["session_id"]

            truth = dict(CountingApi.truth)
            assert all(truth[it] > 0.05 for it in ["tool Read", "tool Bash", "mcp_server tracker"]), truth
            # So far the ledger has only telemetry.
            alone = product.rows(
                "SELECT countIf(result_bytes IS NULL) AS unsized, count() > 20 AS has_many FROM tool_calls"
            )
            assert alone == [{"unsized": 0, "has_many": 1}], alone
            product.run("export", "--endpoint", endpoint)
            worst = patiently(compare)(product, session, truth)
            print(f"context: each share is within {worst:.1%} of the prompts' value")
            assert "large.txt" in product.run("report", "session", session)
            assert "canary" not in product.dump().lower()


if __name__ == "__main__":
    serve_mcp() if sys.argv[1:] == ["mcp"] else main()
