"""Write a made-up Codex history of a given size, and its true totals.

    python3 make_codex_history.py --mb 200 --out DIR

DIR serves as CODEX_HOME, and gets truth.json. Three threads in four are in
today's format and the rest in that of version 0.130, whose forks copy their
parent's usage. Tool output is most of the bytes, and every 500 MB has one
line of 40 MB. The same arguments give the same bytes. One MB is 1,000,000.
"""

from __future__ import annotations

import argparse
import json
import random
import uuid
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from make_history import PROJECTS, WORDS

START_MS = int(datetime(2026, 10, 1, tzinfo=UTC).timestamp() * 1000)
SPAN_MS = 30 * 86_400_000
WINDOWS = {"primary": 300, "secondary": 10_080}
HUGE_EVERY = 500_000_000
Json = dict[str, object]


class Thread:
    """One rollout file."""

    def __init__(self, history: History, start_ms: int, is_old: bool) -> None:
        self.history, self.now, self.is_old = history, start_ms, is_old
        self.id = self.new_id()
        self.lines: list[tuple[int, str]] = []
        self.total: Counter[str] = Counter()
        self.prompt = 9000

    def new_id(self) -> str:
        bits = self.history.random.getrandbits
        return str(uuid.UUID(int=self.now << 80 | 7 << 76 | bits(12) << 64 | 2 << 62 | bits(62)))

    def add(self, kind: str, payload: Json) -> None:
        text = json.dumps({"type": kind, "payload": payload}, separators=(",", ":"), ensure_ascii=False)
        self.lines.append((self.now, text))

    def begin(self, parent: Thread | None) -> None:
        history = self.history
        header: Json = {
            "id": self.id,
            "timestamp": stamp(self.now),
            "cwd": f"/home/user/{history.random.choice(PROJECTS)}",
            "originator": "codex_cli_rs",
            "cli_version": "0.130.0" if self.is_old else "0.177.3",
            "model_provider": "openai",
            "base_instructions": {"text": history.text(14_000)},
            "git": {"branch": "main"},
        }
        self.add("session_meta", header | ({"forked_from_id": parent.id} if parent else {}))
        if parent:
            self.total, self.prompt = parent.total.copy(), parent.prompt
            self.lines += [(self.now, text) for _, text in parent.lines if self.is_old]

    def turn(self) -> None:
        history = self.history
        self.now += history.random.randint(5_000, 200_000)
        turn, began = self.new_id(), self.now
        self.add("event_msg", {"type": "task_started", "turn_id": turn})
        self.add("turn_context", {"turn_id": turn, "model": "gpt-5.5", "effort": "medium"})
        self.message("user", history.text(300))
        for left in reversed(range(history.random.randint(2, 20))):
            self.request(turn, has_tool=left > 0)
        self.add("event_msg", {"type": "task_complete", "turn_id": turn, "duration_ms": self.now - began})

    def message(self, role: str, text: str) -> None:
        content = [{"type": "text", "text": text}]
        self.add("response_item", {"type": "message", "role": role, "content": content})

    def request(self, turn: str, has_tool: bool) -> None:
        history, chance = self.history, self.history.random
        self.now += chance.randint(1_500, 15_000)
        cached, output = self.prompt // 128 * 128, chance.randint(40, 900)
        self.prompt = (self.prompt + chance.randint(300, 3000)) % 250_000 + 300
        cached = min(cached, self.prompt)
        usage = Counter(input_tokens=self.prompt, cached_input_tokens=cached, output_tokens=output)
        usage.update(reasoning_output_tokens=output // 3, total_tokens=self.prompt + output)
        self.total.update(usage)
        history.truth.update(requests=1, input=self.prompt - cached, output=output, cache_read=cached)

        call = f"call_{chance.getrandbits(96):024x}"
        self.add("response_item", {"type": "reasoning", "encrypted_content": chance.randbytes(700).hex()})
        if has_tool:
            arguments = json.dumps({"cmd": f"rg {history.text(80)}"})
            self.add(
                "response_item",
                {"type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": call},
            )
        else:
            self.message("assistant", history.text(1200))
        if not self.is_old:
            ids = {"thread_id": self.id, "turn_id": turn, "session_id": self.id}
            sums = {"usage": usage, "turn_token_usage": self.total, "thread_token_usage": self.total}
            response = f"resp_{chance.getrandbits(200):050x}"
            self.add("token_usage_record", {**ids, "response_id": response, "model": "gpt-5.5", **sums})
        if has_tool:
            self.tool_result(call)
        for _ in range(1 + self.is_old):
            info = {"total_token_usage": self.total, "last_token_usage": usage}
            self.add("event_msg", {"type": "token_count", "info": info, "rate_limits": self.limits()})

    def tool_result(self, call: str) -> None:
        self.now += self.history.random.randint(20, 3_000)
        output = self.history.text(int(self.history.random.lognormvariate(7.7, 1.1)))
        if not self.is_old:
            item = {"type": "CommandExecution", "id": call, "status": "completed", "exit_code": 0}
            self.add("event_msg", {"type": "item_completed", "item": item | {"aggregated_output": output}})
        if self.history.written >= self.history.huge_at and not self.is_old:
            self.history.huge_at += HUGE_EVERY
            output = "A" * 40_000_000
        self.add("response_item", {"type": "function_call_output", "call_id": call, "output": output})

    def limits(self) -> Json:
        limits: Json = {"limit_id": "codex"}
        for slot, minutes in WINDOWS.items():
            window, elapsed = divmod(self.now // 1000, minutes * 60)
            used, reset = float(elapsed * 80 // (minutes * 60)), (window + 1) * minutes * 60
            limits[slot] = {"used_percent": used, "window_minutes": minutes, "resets_at": reset}
        return limits


class History:
    def __init__(self) -> None:
        self.random = random.Random(1)
        self.words = " ".join(self.random.choice([*WORDS, "\n"]) for _ in range(200_000))
        self.truth: Counter[str] = Counter()
        self.written, self.huge_at = 0, 0

    def text(self, length: int) -> str:
        start = self.random.randrange(len(self.words) // 2)
        return self.words[start : start + length]

    def write(self, out: Path, size: int) -> None:
        last: Thread | None = None
        while self.written < size:
            parent = last if self.random.random() < 0.1 else None
            start = parent.now + 1000 if parent else START_MS + SPAN_MS * self.written // size
            last = Thread(self, start, parent.is_old if parent else self.random.random() < 0.25)
            last.begin(parent)
            for _ in range(self.random.randint(1, 20)):
                last.turn()
            began = stamp(start)[:19]
            path = out / "sessions" / began[:10].replace("-", "/")
            path.mkdir(parents=True, exist_ok=True)
            text = "".join(f'{{"timestamp":"{stamp(time)}",{line[1:]}\n' for time, line in last.lines)
            name = f"rollout-{began.replace(':', '-')}-{last.id}.jsonl"
            self.written += (path / name).write_bytes(text.encode())
        (out / "truth.json").write_text(json.dumps(self.truth))


def stamp(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{time_ms % 1000:03}Z"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    History().write(arguments.out, arguments.mb * 1_000_000)


if __name__ == "__main__":
    main()
