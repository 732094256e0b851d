"""Keeps each call on disk until the receiver has it. `tokenledger` sends what is left there."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan

from .resource import is_read
from .settings import is_own, token_for

VERSION = 1
MAX_BYTES = 256 << 20
MAX_FILES = 10_000
FILE_BYTES = 2 << 20
MEASURE_EVERY_SECONDS = 60


class Journal:
    """It never raises: a disk that cannot be written must not keep a call from being sent."""

    def __init__(self, endpoint: str, resource: Mapping[str, object], most_queued: int) -> None:
        token = token_for(endpoint)
        to = {
            "endpoint": re.sub("://[^/]*@", "://", re.sub("[?#].*", "", endpoint)),
            "is_own": is_own(endpoint),
            "token_id": token and hashlib.sha256(os.fsencode(token)).hexdigest()[:16],
        }
        kept = _fields({key: value for key, value in resource.items() if is_read(key)})
        self.head = {"version": VERSION, "to": to, "resource": kept}
        self.most_queued = most_queued
        self.folder: Path | None = None
        self.room, self.measured_at, self.file_bytes = 0, -math.inf, 0
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            # A child must not remove its parent's files.
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self.lock = threading.RLock()
        self.files: list[Path] = []
        self.queued: dict[int, bytes] = {}

    def add(self, span: ReadableSpan) -> None:
        line = f"{json.dumps(self.head | {'records': [_record(span)]}, separators=(',', ':'))}\n".encode()
        with self.lock:
            if len(self.queued) >= self.most_queued:
                # This process may never send them all, so their files are left to an export.
                self.files, self.queued = [], {}
            self.queued[span.context.span_id] = line
            self._append(line)

    def remove(self, delivered: Iterable[ReadableSpan]) -> None:
        with self.lock:
            for span in delivered:
                self.queued.pop(span.context.span_id, None)
            earlier, self.files = self.files, []
            if not self.queued or self._append(b"".join(self.queued.values())):
                for file in earlier:
                    with suppress(OSError):
                        file.unlink()

    def _append(self, lines: bytes) -> bool:
        try:
            self.folder = folder = self.folder or _state_folder() / "exporter" / "undelivered"
            for missing in [each for each in [*reversed(folder.parents), folder] if not each.exists()]:
                missing.mkdir(0o700, exist_ok=True)
            if time.monotonic() - self.measured_at > MEASURE_EVERY_SECONDS:
                self.room, self.measured_at = _room_in(folder), time.monotonic()
            if len(lines) > self.room:
                return False
            if not self.files or self.file_bytes >= FILE_BYTES:
                self.files.append(folder / f"{time.time_ns() // 1_000_000}-{os.urandom(8).hex()}.jsonl")
                self.file_bytes = 0
            while True:
                with open(self.files[-1], "ab", opener=partial(os.open, mode=0o600)) as file:
                    file.write(lines)
                # An export renames a file before it reads it.
                if self.files[-1].exists():
                    break
        except (OSError, RuntimeError):
            # Nothing may follow a torn line.
            self.file_bytes = FILE_BYTES
            return False
        self.room -= len(lines)
        self.file_bytes += len(lines)
        return True


def _state_folder() -> Path:
    if home := os.environ.get("TOKENLEDGER_HOME"):
        return Path(home, "state").absolute()
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA", ""), "tokenledger/data/state")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/tokenledger/state"
    chosen = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (chosen if chosen.is_absolute() else Path.home() / ".local/state") / "tokenledger"


def _room_in(folder: Path) -> int:
    files, room = list(folder.iterdir()), MAX_BYTES
    for file in files:
        with suppress(FileNotFoundError):
            room -= file.stat().st_size
    return room if len(files) < MAX_FILES else 0


def _record(span: ReadableSpan) -> dict[str, object]:
    return {
        "kind": "span",
        "name": span.name,
        "trace_id": f"{span.context.trace_id:032x}",
        "span_id": f"{span.context.span_id:016x}",
        "parent_id": f"{span.parent.span_id:016x}" if span.parent else "",
        "start": str(span.start_time),
        "end": str(span.end_time),
        "failed": not span.status.is_ok,
        "attributes": _fields(span.attributes or {}),
    }


def _fields(attributes: Mapping[str, object]) -> dict[str, object]:
    """Plain values only, short, and a path as its last part."""
    return {
        key: _short(value.strip()) if isinstance(value, str) else value
        for key, value in attributes.items()
        if not re.search(r"[/\\]", key)
        and (isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)))
    }


def _short(text: str) -> str:
    if re.match(r"~?[/\\]|file:|.:[/\\]", text):
        text = re.split(r"[/\\]", text.rstrip("/\\"))[-1]
    return text.encode(errors="replace")[:256].decode(errors="ignore")
