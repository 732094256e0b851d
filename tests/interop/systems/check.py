"""Uses the Windows program as a person would: `python check.py tokenledger.exe`.

On Windows itself there is no engine for a receiver, so only what needs none is checked.
"""

import contextlib
import json
import os
import shlex
import shutil
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

from product import Product, eventually, patiently
from windows import HERE, IS_WINE, PATIENCE, Windows, spelt

FIXTURES = HERE.parents[1] / "fixtures"
CASE = FIXTURES / "cases/subagent-in-both-files"
OWN_LINE = """jq -r '"[\\(.model.id)]"' | /c/bin/paint 100% $HOME"""
AWAY = {"TOKENLEDGER_ENDPOINT": "http://127.0.0.1:9"}
DIRECT = urllib.request.ProxyHandler({})


def engine_message(pc):
    for line in [
        "",
        "report daily",
        "up",
        "up --demo",
        "serve",
        "engine",
        "dashboard --print-url",
        "top",
        "query SELECT(1)",
        "backup ledger.bak",
        "machine invite",
        "service install",
    ]:
        said = pc.call(*line.split(), code=1)[1]
        assert "WSL" in said, (line, said)
    assert not (pc.home / "data").exists()
    assert "WSL" in "".join(pc.call("doctor", code=1))


def hook_words(line):
    """As a POSIX shell reads them. PowerShell would print a line that starts with a quote."""
    assert line[1] == ":", line
    return shlex.split(line)


def setup(pc):
    file = pc.claude / "settings.json"
    own = {"statusLine": {"type": "command", "command": OWN_LINE}}
    before = ("\ufeff" + json.dumps(own, indent=2).replace("\n", "\r\n")).encode()
    file.write_bytes(before)
    pc.run("setup", "--statusline", "--guard", "--mcp")
    settings = json.loads(file.read_text("utf-8-sig"))
    program = spelt(pc.program).replace("\\", "/")
    guard = hook_words(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"])
    assert guard == [program, "guard"], guard
    event = {"session_id": "s", "hook_event_name": "PreToolUse"}
    assert pc.call("guard", given=json.dumps(event)) == ("", "")
    server = json.loads((pc.claude / ".claude.json").read_text())["mcpServers"]["tokenledger"]
    assert (server["command"], server["args"]) == (program, ["mcp"]), server

    first, *words = hook_words(settings["statusLine"]["command"])
    limits = {"five_hour": {"used_percentage": 41, "resets_at": int(time.time()) + 9000}}
    given = json.dumps({"session_id": "s", "rate_limits": limits})
    shown = pc.run(*words, given=given, env={"CLAUDE_CODE_GIT_BASH_PATH": spelt(pc.helper)})
    assert first == program and shown.startswith(f"{OWN_LINE} of {len(given)} bytes · 5h 41%"), shown

    if (pc.home / "state/credentials.json").exists():
        script = pc.folder / "headers.cmd"
        script.write_text("@" + settings["otelHeadersHelper"])
        headers = json.loads(pc.run("/c", spelt(script), program="cmd"))
        assert headers["Authorization"].startswith("Bearer "), headers
    pc.run("setup")
    assert json.loads(file.read_text("utf-8-sig")) == settings
    pc.run("setup", "--remove")
    assert file.read_bytes() == before and not (pc.claude / ".claude.json").exists()


def real_shells(pc):
    """Git Bash and PowerShell each run the line that `setup` writes."""
    file = pc.claude / "settings.json"
    file.write_text(json.dumps({"statusLine": {"type": "command", "command": 'echo "my own"'}}))
    pc.run("setup", "--statusline")
    line = json.loads(file.read_text())["statusLine"]["command"]
    bash = Path(os.environ["ProgramFiles"], "Git/bin/bash.exe")
    for shell, *flags in [(bash, "-c"), ("powershell", "-NoProfile", "-Command")]:
        shown = pc.run(*flags, line, program=shell, given="{}")
        assert shown.strip() == "my own", (shell, shown)
    pc.run("setup", "--remove")


def exit_codes(pc):
    def apart(words):
        line = f'"{spelt(pc.program)}" run --agent "{words}" -- helper {words}'
        return int(pc.run("apart", line, program=pc.helper))

    assert [apart("exit 0"), apart("exit 256"), apart("ctrl-c handled")] == [0, 256, 7]
    # Wine gives a program that Ctrl-C has ended the code 0.
    assert apart("ctrl-c") == int(pc.run("apart", f'"{spelt(pc.helper)}" ctrl-c', program=pc.helper))
    assert "cannot run missing" in pc.call("run", "--", "missing", code=127)[1]

    # As npm installs a program: a script for Git Bash, and one for cmd.
    (pc.bin / "agent").write_text("#!/bin/sh\n")
    (pc.bin / "agent.cmd").write_text('@"%~dp0helper.exe" words %*\n')
    words = ["-p", "this & that"]
    assert pc.run("run", "--", "agent", *words, code=5).splitlines() == words


def send_from_run(pc, request_id, outlives=False):
    """Sends an event where a program of a run is told to."""
    run = pc.start("run", "--agent", "reviewer", "--", "helper", "leave" if outlives else "wait")
    variables = dict(line.rstrip("\n").split("=", 1) for line in iter(run.stdout.readline, "\n"))
    if outlives:
        run.wait(PATIENCE)
    values = {"event.name": "api_request", "request_id": request_id, "model": "claude-opus-4-8"}
    values |= {"session.id": "in-run", "output_tokens": "50"}
    resource = dict(pair.split("=") for pair in variables["OTEL_RESOURCE_ATTRIBUTES"].split(",") if pair)

    def attributes(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    record = {"timeUnixNano": str(time.time_ns()), "attributes": attributes(values)}
    record["body"] = {"stringValue": "claude_code.api_request"}
    logs = {"resource": {"attributes": attributes(resource)}, "scopeLogs": [{"logRecords": [record]}]}
    headers = dict(pair.split("=", 1) for pair in variables["OTEL_EXPORTER_OTLP_HEADERS"].split(","))
    endpoint, body = variables["OTEL_EXPORTER_OTLP_ENDPOINT"], json.dumps({"resourceLogs": [logs]})
    headers["Content-Type"] = "application/json"
    request = urllib.request.Request(f"{endpoint}/v1/logs", body.encode(), headers)

    def is_taken():
        with contextlib.suppress(OSError):
            return urllib.request.build_opener(DIRECT).open(request).close() is None

    # An SDK tries again too, while the relay changes hands.
    eventually("the relay", is_taken)
    said = run.communicate(timeout=PATIENCE)[1]
    assert run.returncode == 3, said
    eventually("the relay to close", lambda: not is_taken())


@contextlib.contextmanager
def service(pc, **options):
    """Installs it, and at the end removes it and sees that its program has stopped."""
    state = pc.home / "state"
    pc.run("service", "install", **options)
    if IS_WINE:
        # Wine's scheduler takes a task but runs none, and its conhost has other options.
        task = ElementTree.parse(state / "service.xml")
        assert task.findtext(".//{*}WorkingDirectory") == spelt(state)
        _, shell, *words = task.findtext(".//{*}Arguments").split()
        lacking = dict.fromkeys(["TOKENLEDGER_HOME", "CLAUDE_CONFIG_DIR"], "")
        program = pc.start(*words, program=shell, cwd=state, env=lacking)
    try:
        eventually("the service", (state / "exporter/watching").exists)
        assert "already running" in pc.call("export", **options)[1]
        yield
    finally:
        pc.run("service", "uninstall")
    assert "already running" not in pc.start("export", **options).communicate(timeout=PATIENCE)[1]
    assert [file.name for file in state.glob("service.*")] == ["service.log"]
    if IS_WINE:
        program.wait(PATIENCE)


@patiently
def assert_rows(receiver, sql, expected):
    rows = [list(row.values()) for row in receiver.rows(sql)]
    assert rows == expected, rows


def export(pc, receiver):
    expected = json.loads((CASE / "expected.json").read_text())
    pc.run("export")
    assert "Nothing new" in pc.call("export")[1]
    totals = json.loads(pc.run("report", "daily", "--json"))["totals"]
    assert totals == json.loads(receiver.run("report", "daily", "--json"))["totals"]
    assert totals["requests"] == expected["requests"], totals
    for name in ["input", "output", "cache_read"]:
        assert totals[f"{name}_tokens"] == expected[name], totals

    capture = shutil.copytree(FIXTURES / "agents/opencode/resume", pc.folder / "opencode #1")
    pc.run("config", "set", "agent_dirs.opencode", spelt(capture / ".local/share/opencode"))
    pc.run("export")
    served = json.loads((capture / "truth.json").read_text())["requests"]
    usages = [request["usage"] for request in served if request["in_files"]]
    outputs = [usage["text_output"] + usage.get("reasoning", 0) for usage in usages]
    sql = "SELECT toInt32(output_tokens) FROM usage WHERE sender = 'opencode' ORDER BY 1"
    assert_rows(receiver, sql, [[output] for output in sorted(outputs)])


def watching(pc, receiver):
    transcript = pc.claude / "projects/C--Users-CANARY-src-mill/live.jsonl"
    sql = "SELECT request_id, project FROM usage WHERE session_id = 'live' ORDER BY 1"
    with service(pc):
        transcript.parent.mkdir()
        for count in [1, 2]:
            message = {"id": f"msg_{count}", "model": "claude-opus-4-8", "stop_reason": "end_turn"}
            line = {"type": "assistant", "sessionId": "live", "requestId": f"req_{count}"}
            line |= {"timestamp": time.strftime("%FT%TZ", time.gmtime()), "cwd": r"C:\Users\CANARY\src\mill"}
            line["message"] = message | {"usage": {"input_tokens": 1, "output_tokens": count}}
            with transcript.open("a", newline="\r\n") as file:
                print(json.dumps(line), file=file)
            assert_rows(receiver, sql, [[f"req_{n + 1}", "mill"] for n in range(count)])


def dashboard(pc, url):
    link = pc.run("dashboard", "--print-url").strip()
    assert link.startswith(url), link
    browser = urllib.request.build_opener(DIRECT, urllib.request.HTTPCookieProcessor())
    assert b"<html" in browser.open(link).read()


def mcp(pc):
    server = pc.start("mcp")

    def ask(method, params, **more):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | more), file=server.stdin)
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"] if more else None

    client = {"name": "check", "version": "1"}
    ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=1)
    ask("notifications/initialized", {})
    answer = ask("tools/call", {"name": "sessions", "arguments": {}}, id=2)
    assert not answer["isError"] and "mill" in answer["content"][0]["text"], answer
    server.communicate(timeout=PATIENCE)


def top(pc):
    import fcntl
    import struct
    import termios

    ours, its = os.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    os.set_blocking(ours, False)
    program, screen = pc.start("top", stdin=its, stdout=its, stderr=its), bytearray()

    def read():
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(ours, 1 << 16))
        return screen

    eventually("a session in top", lambda: b"mill" in read() or program.poll() is not None)
    os.write(ours, b"q")
    eventually("top to end", lambda: read() and program.poll() is not None)
    assert program.returncode == 0 and b"mill" in screen, screen


def passes(check, *arguments):
    check(*arguments)
    print(f"Windows: {check.__name__.replace('_', ' ')}", flush=True)


def with_receiver(pc, receiver):
    url = "http://127.0.0.1:4318"
    with receiver.serving("--require-token"):
        pc.run("login", url, "--code", receiver.run("machine", "invite").strip())
        passes(export, pc, receiver)
        passes(setup, pc)
        passes(exit_codes, pc)
        passes(watching, pc, receiver)
        passes(dashboard, pc, url)
        passes(mcp, pc)
        passes(top, pc)
        send_from_run(pc, "req_direct")
    send_from_run(pc, "req_kept")
    send_from_run(pc, "req_late", outlives=True)
    with receiver.serving("--require-token"):
        pc.run("export")
        sql = "SELECT request_id, agent FROM usage WHERE session_id = 'in-run' ORDER BY 1"
        assert_rows(receiver, sql, [[f"req_{which}", "reviewer"] for which in ["direct", "kept", "late"]])
        sql = "SELECT exit_code, outcome FROM runs WHERE agent IN ('exit 256', 'ctrl-c handled') ORDER BY 1"
        assert_rows(receiver, sql, [[7, "failure"], [255, "failure"]])
        assert_rows(receiver, "SELECT DISTINCT used_percentage FROM meter_readings", [[41]])
        print("Windows: a run's telemetry, also while the receiver is away")
        assert "CANARY" not in receiver.dump()
        pc.run("uninstall", "--yes", "--delete-ledger")
        assert not pc.home.exists(), list(pc.home.rglob("*"))
        print("Windows: uninstall")


def alone(pc):
    passes(setup, pc)
    passes(real_shells, pc)
    passes(exit_codes, pc)
    # It would replace the task of whoever uses this machine.
    if os.environ.get("CI"):
        with service(pc, env=AWAY):
            print("Windows: the service")
    else:
        print("SKIPPED: the service, outside CI")
    print("SKIPPED: all that needs a receiver")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        with Windows(folder / "windows", sys.argv[1]).switched_on() as pc:
            shutil.copytree(CASE / "projects", pc.claude / "projects")
            passes(engine_message, pc)
            with_receiver(pc, Product(folder)) if IS_WINE else alone(pc)
