"""Runs the built tokenledger in a throwaway home, with a cleared environment."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path


def eventually(what, check):
    deadline = time.monotonic() + 90
    while not check():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.2)


def patiently(check):
    """Repeats a failing check for a while: a sender may exit before its last batch is stored."""

    def repeated(*arguments, **named):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            with contextlib.suppress(AssertionError):
                return check(*arguments, **named)
            time.sleep(0.5)
        return check(*arguments, **named)

    return repeated


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Product:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {
            "HOME": str(self.folder / "home"),
            "CLAUDE_CONFIG_DIR": str(self.folder / "claude"),
            "TOKENLEDGER_HOME": str(self.folder / "tokenledger"),
            "TOKENLEDGER_ENGINE": os.environ["TOKENLEDGER_ENGINE"],
        }

    def command(self, *arguments):
        return [os.environ["TOKENLEDGER_BIN"], *map(str, arguments)]

    def run(self, *arguments):
        done = subprocess.run(self.command(*arguments), env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self, sql):
        output = self.run("query", sql, "--format", "JSONEachRow")
        return [json.loads(line) for line in output.splitlines()]

    def dump(self):
        """Every stored row, for looking for what must not be there."""
        tables = self.rows(
            "SELECT name FROM system.tables WHERE database = 'ledger' AND engine LIKE '%MergeTree'"
        )
        assert tables
        return "".join(self.run("query", f"SELECT * FROM {table['name']}") for table in tables)

    @contextlib.contextmanager
    def serving(self, *arguments, command="serve"):
        announcement = self.folder / "tokenledger/state/receiver.json"
        receiver = subprocess.Popen(self.command(command, *arguments), env=self.env)
        try:
            deadline = time.monotonic() + 120
            while not announcement.exists():
                assert receiver.poll() is None and time.monotonic() < deadline, "no receiver"
                time.sleep(0.05)
            yield json.loads(announcement.read_text())["addresses"]
        finally:
            receiver.terminate()
            receiver.wait()
