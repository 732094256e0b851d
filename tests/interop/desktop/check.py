"""Stands in for a desktop's notification server, on a session bus of its own."""

import contextlib
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from jeepney import HeaderFields, MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection
from machine import Machine
from product import eventually

SETTING = "[alerts]\ndesktop = true\n"
# Unlike the system's own configuration, it can start no program.
BUS = """<busconfig><type>session</type><listen>{address}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""


class Desktop:
    def __init__(self, address: str) -> None:
        self.shown: list[tuple[str, str]] = []
        self.connection = open_dbus_connection(address)
        self.connection.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        with contextlib.suppress(ConnectionError):
            while call := self.connection.receive():
                if call.header.message_type != MessageType.method_call:
                    continue
                if call.header.fields[HeaderFields.member] == "GetCapabilities":
                    self.connection.send(new_method_return(call, "as", (["body", "body-markup"],)))
                    continue
                program, _, _, title, body, *_ = call.body
                assert program == "tokenledger"
                self.shown.append((title, body))
                self.connection.send(new_method_return(call, "u", (len(self.shown),)))

    def takes(self) -> tuple[str, str]:
        eventually("a notification", lambda: self.shown)
        print(self.shown[0])
        return self.shown.pop(0)


@contextlib.contextmanager
def running(command: list[str], environment: dict[str, str]) -> Iterator[None]:
    process = subprocess.Popen(command, env=environment)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def on_the_receivers_machine(desk: Machine, colleague: Machine, address: str, desktop: Desktop) -> None:
    desk.run("alerts", "test", "desktop")
    assert desktop.takes() == ("A test from tokenledger", "The channel desktop works. Nothing is wrong.")

    colleague.log_in(desk, address, "acme")
    colleague.read_meter("theirs", "five_hour", 90)
    colleague.run("export")
    desk.request("mine", "<b>R&D", 200_000)
    hit = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": int(time.time()) + 3600}
    desk.add_line("mine", "<b>R&D", {"message": {"model": "<synthetic>", "content": []}, "quotaLimits": hit})
    shown = dict([desktop.takes(), desktop.takes()])
    assert " in &lt;b&gt;R&amp;D on desk." in shown["Five-hour limit hit"]
    assert "100% of the five-hour limit is used" in shown
    rules = json.loads(desk.run("alerts", "list", "--json"))["rules"]
    assert any("90%" in title for rule in rules for title in rule["firing"])
    assert desk.rows("SELECT DISTINCT workspace FROM alerts") == [{"workspace": "default"}]


def on_a_laptop(desk: Machine, laptop: Machine, address: str, desktop: Desktop) -> None:
    account = {"accountUuid": "CANARY-id", "emailAddress": "me@CANARY.example"}
    (laptop.folder / "claude/.claude.json").write_text(json.dumps({"oauthAccount": account}))
    laptop.log_in(desk, address, "away")
    laptop.request("s", "CANARY", 2000)
    raised = laptop.folder / "tokenledger/state/desktop-alerts.json"
    # After a restart, only what is new is shown.
    for window, name in [("five_hour", "five-hour"), ("seven_day", "weekly")]:
        laptop.read_meter("s", window, 84)
        laptop.run("export")
        with running(laptop.command("export", "--watch"), laptop.env):
            title, body = desktop.takes()
            assert title == f"84% of the {name} limit is used" and body.startswith("16% left")
            eventually(
                "it to be noted", lambda window=window: raised.exists() and window in raised.read_text()
            )
    assert "canary" not in raised.read_text().lower() and json.loads(raised.read_text())["version"] == 1


with tempfile.TemporaryDirectory() as work:
    bus = f"unix:path={work}/bus"
    Path(work, "bus.conf").write_text(BUS.format(address=bus))
    desk = Machine(Path(work, "desk"), SETTING)
    laptop = Machine(Path(work, "laptop"), SETTING + "rules.limit_projected.enabled = false")
    # A systemd user service is sure to have only this.
    desk.env["XDG_RUNTIME_DIR"] = work
    laptop.env["DBUS_SESSION_BUS_ADDRESS"] = bus
    with running(["/usr/bin/dbus-daemon", "--nofork", f"--config-file={work}/bus.conf"], {}):
        eventually("the bus", Path(work, "bus").exists)
        refused = subprocess.run(desk.command("alerts", "test"), env=desk.env, capture_output=True, text=True)
        assert refused.returncode == 1 and "no desktop takes notifications" in refused.stderr, refused.stderr
        print(refused.stderr)

        desktop = Desktop(bus)
        with desk.serving(command="up") as addresses:
            for workspace in ["acme", "away"]:
                desk.run("workspace", "create", workspace)
            on_the_receivers_machine(desk, Machine(Path(work, "colleague")), addresses["http"], desktop)
            on_a_laptop(desk, laptop, addresses["http"], desktop)
        assert not desktop.shown, desktop.shown
print("desktop notifications arrive")
