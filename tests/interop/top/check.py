"""Presses keys and sends signals to `top` in tmux, and reads what the terminal shows."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from machine import Machine
from product import eventually

RED, YELLOW = "\x1b[38;5;1m", "\x1b[38;5;3m"


class Terminal:
    """A shell that runs `top`, and then says how it ended and whether the modes are as before."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-S", str(self.machine.folder / "tmux"), "-f", "/dev/null", *arguments]
        environment = self.machine.env | {"PATH": os.environ["PATH"], "SHELL": "/bin/sh"}
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout.decode()

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, *patterns: str) -> None:
        try:
            eventually(patterns, lambda: all(re.search(pattern, self.screen()) for pattern in patterns))
        except AssertionError:
            print(self.screen())
            raise

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def resize(self, width: int, height: int) -> None:
        self.tmux("resize-window", "-x", str(width), "-y", str(height))

    def pid(self) -> int:
        return int((self.machine.folder / "pid").read_text())

    def is_restored(self) -> None:
        self.shows("before top\nended with 0, modes kept")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@contextlib.contextmanager
def top(machine: Machine, variables: str = "") -> Iterator[Terminal]:
    terminal, pid = Terminal(machine), shlex.quote(str(machine.folder / "pid"))
    command = shlex.quote(f"echo $$ >{pid}; exec {shlex.join(machine.command('top'))}")
    script = (
        f"modes=$(stty -g); echo before top; {variables} sh -c {command}; code=$?;"
        '[ "$modes" = "$(stty -g)" ] && echo "ended with $code, modes kept"; cat'
    )
    terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", script)
    server = int(terminal.tmux("display", "-p", "#{pid}"))
    try:
        terminal.shows("tokenledger top")
        yield terminal
    finally:
        terminal.tmux("kill-server")
        eventually("tmux to end", lambda: not is_running(server))


def is_running(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


def receiver(machine: Machine) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((machine.folder / "tokenledger/state/receiver.json").read_text())["pid"]
    return None


def with_no_receiver(desk: Machine) -> None:
    with top(desk) as terminal:
        terminal.shows("No session has made a request", "No limit is known", "q quit")
        desk.request("11111111-a", "shop", 200_000)
        desk.request("11111111-a", "shop", 50_000, subagent="Explore")
        desk.request("22222222-b", "日本語の店", 20_000)
        desk.read_meter("11111111-a", "five_hour", 75)
        desk.read_meter("11111111-a", "seven_day", 96)
        terminal.shows(r"shop .* 200K .* \$1\.25", r"Explore .* 50\.0K", "日本語の店", "!! ~?96%", " ! ~?75%")
        print(terminal.screen())
        assert RED in terminal.screen("-e") and YELLOW in terminal.screen("-e")
        assert len(desk.rows("SELECT request_id FROM usage")) == 3

        terminal.press("End", "Enter")
        terminal.shows("Session 22222222-b", "Esc back")
        printed = desk.run("report", "session", "22222222-b").splitlines()
        assert terminal.screen().splitlines()[1:23] == (printed + [""] * 22)[:22]
        terminal.resize(40, 8)
        terminal.shows(r"1-6 of \d+")
        terminal.press("Down")
        terminal.shows(r"2-7 of \d+")
        terminal.press("Escape")
        terminal.shows("Enter open")
        terminal.resize(20, 5)
        terminal.shows("Too small")
        terminal.resize(200, 50)
        terminal.shows("Requests", "Machine")
        terminal.resize(80, 24)

        # Its own receiver gives way to one that is started, and comes back when that one stops.
        stand_in = receiver(desk)
        serve = subprocess.Popen(desk.command("serve"), env=desk.env, stderr=subprocess.DEVNULL)
        try:
            eventually("the new receiver", lambda: receiver(desk) == serve.pid)
            desk.request("11111111-a", "shop", 400_000)
            terminal.shows(r"shop .* 400K .* \$3\.25")
            assert not is_running(stand_in)
        finally:
            serve.terminate()
            serve.wait()
        desk.request("11111111-a", "shop", 100_000)
        terminal.shows(r"shop .* 100K .* \$3\.75")
        terminal.press("q")
        terminal.is_restored()
        eventually("its receiver to stop", lambda: receiver(desk) is None)


def logged_in_elsewhere(desk: Machine, laptop: Machine) -> None:
    with contextlib.ExitStack() as serving:
        laptop.log_in(desk, serving.enter_context(desk.serving())["http"])
        for ending in [signal.SIGTERM, signal.SIGHUP, signal.SIGINT]:
            with top(laptop) as terminal:
                os.kill(terminal.pid(), ending)
                terminal.is_restored()
        with top(laptop) as terminal:
            closed = terminal.pid()
        eventually("top to end with its terminal", lambda: not is_running(closed))

        with top(laptop, "NO_COLOR=1") as terminal:
            laptop.request("33333333-c", "api", 60_000)
            terminal.shows("shop .* desk", r"api .* laptop .* 60\.0K", "!! ")
            assert "[38;" not in terminal.screen("-e")
            terminal.press("l")
            terminal.shows("Limits since")
            terminal.press("Escape")
            serving.close()
            terminal.press("r")
            terminal.shows("Cannot refresh, and will retry", r"\d+[sm] old", "api .* laptop")
            print(terminal.screen())
            terminal.press("C-c")
            terminal.is_restored()


with tempfile.TemporaryDirectory() as work:
    desk, laptop = Machine(Path(work, "desk")), Machine(Path(work, "laptop"))
    with_no_receiver(desk)
    logged_in_elsewhere(desk, laptop)
print("top works in tmux")
