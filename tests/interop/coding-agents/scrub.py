"""Copies what an agent wrote, without this machine's paths and without long texts."""

import contextlib
import json
import re
import socket
import sqlite3
from pathlib import Path
from typing import Any

from workplace import PACKAGES

LONGEST = 300


class Scrubber:
    def __init__(self, home: Path) -> None:
        inner = str(home).lstrip("/")
        # pi and Qwen Code name a folder after the project's path, each in its own way.
        slugs = [inner.replace("/", "-"), re.sub("[^a-zA-Z0-9]", "-", inner)]
        self.names = {inner: "home/user"} | dict.fromkeys(slugs, "home-user")
        self.names[str(PACKAGES)] = "/opt/agents"

    def text(self, text: str) -> str:
        for real, made_up in self.names.items():
            text = text.replace(real, made_up)
        return text

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.value(inner) for inner in value]
        if value == socket.gethostname():
            return "laptop"
        if isinstance(value, str):
            return self.text(value) if len(value) <= LONGEST else "CANARY"
        return value

    def json(self, text: str) -> str:
        return json.dumps(self.value(json.loads(text)), ensure_ascii=False, separators=(",", ":"))

    def cell(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("{", "[")):
            with contextlib.suppress(ValueError):
                return self.json(value)
        return self.value(value)

    def database(self, source: Path, target: Path) -> None:
        with contextlib.closing(sqlite3.connect(source)) as original:
            original.execute("VACUUM INTO ?", [str(target)])
        with contextlib.closing(sqlite3.connect(target, isolation_level=None)) as copy:
            copy.create_function("scrubbed", 1, self.cell)
            tables = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            for (table,) in copy.execute(tables).fetchall():
                for (column,) in copy.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
                    copy.execute(f'UPDATE "{table}" SET "{column}" = scrubbed("{column}")')
            copy.executescript("PRAGMA page_size = 1024; VACUUM")

    def copy(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".db":
            self.database(source, target)
        elif source.suffix == ".jsonl":
            target.write_text("".join(self.json(line) + "\n" for line in source.read_text().splitlines()))
        elif source.suffix == ".json":
            target.write_text(self.json(source.read_text()) + "\n")
        else:
            target.write_text(self.text(source.read_text()))
        left = [name for name in self.names if name.encode() in target.read_bytes()]
        assert not left, f"{target} still has {left}"
