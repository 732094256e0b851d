"""Records tests/fixtures/agents/AGENT/SCENARIO for each such argument, or all that are listed here."""

import dataclasses
import json
import shutil
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from agents import AGENTS
from dialects import Json
from mock_provider import Served
from scrub import Scrubber
from workplace import PACKAGES, Workplace

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/agents"
SCENARIOS = {
    "copilot/resume": ["start", "resume"],
    "copilot/fork": ["start", "fork"],
    "copilot/compaction": ["start", "compact"],
    "pi/resume": ["start", "resume"],
    "pi/fork": ["start", "fork"],
    "pi/compaction": ["start", "compact"],
    "qwen-code/resume": ["start", "resume"],
    "qwen-code/fork": ["start", "fork"],
    "qwen-code/compaction": ["start", "compact"],
    "qwen-code/memory": ["remember"],
    "gemini/subagent": ["start"],
    "opencode/subagent-compaction": ["start", "compact"],
}
# Each folder's sender, its package, and the files to keep.
SOURCES = {
    "copilot": ("copilot", "@github/copilot", [".copilot/session-state/*/events.jsonl", ".copilot/*.db"]),
    "pi": ("pi", "@earendil-works/pi-coding-agent", [".pi/agent/sessions/*/*"]),
    "qwen-code": ("qwen-code", "@qwen-code/qwen-code", [".qwen/**/*.jsonl", ".qwen/projects/**/*.meta.json"]),
    "gemini": (
        "gemini-cli",
        "@google/gemini-cli",
        [".gemini/projects.json", ".gemini/tmp/*/.project_root", ".gemini/tmp/*/chats/**/*.jsonl"],
    ),
    "opencode": ("opencode", "opencode-linux-*", [".local/share/opencode/opencode.db"]),
}


def record_telemetry(place: Workplace) -> None:
    """Keeps Gemini CLI's OTLP log bodies under otlp/ in the home."""

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            if self.path == "/v1/logs":
                number = len(list(place.home.glob("otlp/*")))
                place.write(f"otlp/{number:03}-run{len(place.runs) + 1}-logs.json", body.decode())
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    sink = HTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    settings = {
        "ENABLED": "true",
        "OTLP_PROTOCOL": "http",
        "OTLP_ENDPOINT": f"http://127.0.0.1:{sink.server_port}",
    }
    place.env |= {f"GEMINI_TELEMETRY_{name}": value for name, value in settings.items()}


def totals(requests: list[Served]) -> Json:
    counts = ["uncached_input", "cache_read", "cache_write", "tool_prompt", "text_output", "reasoning"]
    sums = {name: sum(getattr(request.usage, name, 0) for request in requests) for name in counts}
    return {"requests": len(requests)} | sums


def truth(place: Workplace) -> Json:
    numbered = [(number, request) for number, run in enumerate(place.runs, 1) for request in run.served]
    return {
        "runs": [{"run": number, "what": run.what, "exit": 0} for number, run in enumerate(place.runs, 1)],
        "totals_served": totals(place.provider.served),
        "totals_in_files": totals([request for request in place.provider.served if request.stored]),
        "requests": [
            {
                "n": n,
                "run": run,
                "kind": request.kind,
                "at": request.at,
                "model": request.model,
                "status": 200,
                "completed": True,
                "response_id": request.response_id,
                "usage": dataclasses.asdict(request.usage),
                "wire_usage": request.wire_usage,
                "in_files": request.stored,
                "session_header": None,
            }
            | ({} if request.stored else {"why_not": f"{request.kind} call"})
            for n, (run, request) in enumerate(numbered, 1)
        ],
    }


def capture(scenario: str, home: Path) -> None:
    folder, target = scenario.split("/")[0], FIXTURES / scenario
    sender, package, patterns = SOURCES[folder]
    place, scrubber = Workplace(home), Scrubber(home)
    agent = AGENTS[sender](place)
    if folder == "gemini":
        record_telemetry(place)
    for step in SCENARIOS[scenario]:
        getattr(agent, step)()
    shutil.rmtree(target, ignore_errors=True)
    for pattern in [*patterns, "otlp/*"]:
        for path in home.glob(pattern):
            scrubber.copy(path, target / scrubber.text(str(path.relative_to(home))))
    manifest = json.loads(next(PACKAGES.glob(f"node_modules/{package}/package.json")).read_text())
    ledger = {"agent": folder, "version": manifest["version"]} | truth(place)
    (target / "truth.json").write_text(json.dumps(ledger, indent=1) + "\n")
    print(scenario, ledger["totals_in_files"])


if __name__ == "__main__":
    for scenario in sys.argv[1:] or SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch:
            capture(scenario, Path(scratch).resolve() / "home")
