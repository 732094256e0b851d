"""A model server that plays scripts and keeps its own ledger. A prompt names its script with [[name]]."""

import json
import re
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dialects import ANSWER, BY_PATH, Call, ChatCompletions, Dialect, Json, Usage

# A step is a tool's call, an answer, or makes a call from the request's text.
Step = Call | str | Callable[[str], Call]
# Each window's slot, minutes and used percent.
METER = {"five_hour": ("primary", 300, 23.5), "seven_day": ("secondary", 10080, 41.0)}


@dataclass(frozen=True)
class Aside:
    """A request that an agent makes for itself, known by words that only such a request has."""

    kind: str
    words: str
    stored: bool
    answer: str = ANSWER


@dataclass(frozen=True)
class Served:
    kind: str
    at: str
    model: str
    response_id: str
    usage: Usage
    wire_usage: Json
    stored: bool
    reply: Call | str


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts: dict[str, list[Step]] = {}
        self.asides: list[Aside] = []
        self.served: list[Served] = []
        self.surprises: list[str] = []
        # Added to the next request's input, to make an agent find its context full.
        self.padding = 0
        self.started = int(time.time())
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self, minutes: int) -> int:
        """Each window is about half over, and ends on the hour."""
        return (self.started + minutes * 30) // 3600 * 3600

    def next_usage(self, dialect: Dialect) -> Usage:
        """No two counts are equal, so neither two requests nor two columns can be taken for each other."""
        n, padding, self.padding = len(self.served), self.padding, 0
        usage = Usage(1009 + 37 * n + padding, 4096 + 128 * n, 601 + 11 * n, 211 + 7 * n, 53 + 3 * n)
        return replace(usage, **dict.fromkeys(dialect.lacks, 0))

    def serve(self, dialect: Dialect, model: str, text: str) -> Served | None:
        prompts = dialect.prompts(json.loads(text))
        names = re.findall(r"\[\[(\w+)\]\]", " ".join(prompts))
        reply: Call | str
        if aside := next((aside for aside in self.asides if aside.words in text), None):
            kind, reply, stored = aside.kind, aside.answer, aside.stored
        elif names and self.scripts.get(names[-1]):
            step = self.scripts[names[-1]].pop(0)
            kind, reply, stored = names[-1], step(text) if callable(step) else step, True
        else:
            self.surprises.append(f"{text[:400]} ... {prompts[-1][:400]}")
            return None
        usage = self.next_usage(dialect)
        at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        key = f"resp_{uuid.uuid4().hex[:24]}"
        self.served.append(Served(kind, at, model, key, usage, dialect.usage(usage), stored, reply))
        return self.served[-1]


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        path = self.path.partition("?")[0]
        dialect = next((dialect for end, dialect in BY_PATH.items() if path.endswith(end)), None)
        if not dialect:
            # Codex, with telemetry on, asks any provider what its turns cost.
            return self.send_error(404)
        # Gemini's API has the model in the path.
        model = json.loads(text).get("model") or re.split("[/:]", path)[-2]
        with self.server.lock:
            served = self.server.serve(dialect, model, text)
        if not served:
            return self.send_error(400)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        for slot, minutes, percent in METER.values():
            self.send_header(f"x-codex-{slot}-used-percent", str(percent))
            self.send_header(f"x-codex-{slot}-window-minutes", str(minutes))
            self.send_header(f"x-codex-{slot}-reset-at", str(self.server.reset(minutes)))
        self.end_headers()
        for event in dialect.stream(served.response_id, model, served.reply, served.wire_usage):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if isinstance(dialect, ChatCompletions):
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_: object) -> None:
        pass
