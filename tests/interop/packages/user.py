"""A new user, on any system: an empty home, a short history, and no Rust."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import urllib.request
from pathlib import Path
from urllib.parse import urljoin

ROOT = Path(__file__).resolve().parents[3]
HISTORY = ROOT / "tests/fixtures/captures/tools"
TRUTH = json.loads((HISTORY / "truth.json").read_text())
IS_WINDOWS = sys.platform == "win32"
INHERITED = ("TOKENLEDGER_ENGINE", "SYSTEMROOT", "COMSPEC", "PATHEXT")
RUST = ("cargo", "rustc")
NOBODY = "http://127.0.0.1:9"


class User:
    def __init__(self, folder):
        self.folder, self.home, self.claude = folder, folder / "home", folder / "claude"
        self.home.mkdir(parents=True)
        shutil.copytree(HISTORY / "projects", self.claude / "projects")
        search = [sysconfig.get_path("scripts"), *os.get_exec_path()]
        search = [path for path in search if not any(shutil.which(it, path=path) for it in RUST)]
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "PATH": os.pathsep.join(search),
            "CLAUDE_CONFIG_DIR": str(self.claude),
            "TOKENLEDGER_HOME": str(folder / "tokenledger"),
            "UV_PYTHON": sys.executable,
            "UV_OFFLINE": "1",
            "PIP_NO_INDEX": "1",
            "npm_config_registry": NOBODY,
            "npm_config_fetch_retries": "0",
            "npm_config_update_notifier": "false",
            "npm_config_audit": "false",
        }
        for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP"):
            self.env[name] = str(self.home)

    def start(self, command, **more):
        program = shutil.which(str(command[0]), path=self.env["PATH"])
        assert program, f"there is no {command[0]}"
        more = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True} | more
        words = [program, *map(str, command[1:])]
        return subprocess.Popen(words, env=self.env, cwd=self.folder, encoding="utf-8", **more)

    def run(self, command, given="", code=0):
        """Gives its output, or its errors where it is to fail."""
        process = self.start(command, stderr=subprocess.PIPE)
        output, errors = process.communicate(given, timeout=600)
        assert process.returncode == code, f"{command} ended with {process.returncode}:\n{output}{errors}"
        return errors if code else output

    @contextlib.contextmanager
    def running(self, command, **more):
        with self.start(command, **more) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGTERM)
                # It ends when the last program below has.
                process.stdout.read()


def check_overview(link):
    """Signs in by the link, and holds the page's totals against Claude Code's own."""
    no_proxy = urllib.request.ProxyHandler({})
    browser = urllib.request.build_opener(no_proxy, urllib.request.HTTPCookieProcessor())

    def fetch(path, body=None):
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(urljoin(link, path), data, {"content-type": "application/json"})
        with browser.open(request, timeout=120) as reply:
            return reply.read().decode()

    fetch(link)
    assert "main.js" in fetch("/dashboards/overview")
    assert json.loads(fetch("/dashboards/api/ledger"))["hasUsage"]
    choices = {"from": 1_700_000_000, "to": 2_000_000_000, "timezone": "UTC"}
    answer = json.loads(fetch(f"/dashboards/api/overview/panels/{totals_panel()['id']}", choices))
    check_totals(dict(zip((column["name"] for column in answer["meta"]), *answer["data"], strict=True)))


def totals_panel():
    panels = json.loads((ROOT / "dashboards/overview.json").read_text("utf-8"))["panels"]
    return next(panel for panel in panels if panel["title"] == "In this range")


def check_totals(shown):
    assert int(shown["Requests"]) == len(TRUTH["requests"]), shown
    assert abs(float(shown["Value"]) - TRUTH["runs"][0]["client_total_cost_usd"]) < 1e-6, shown
