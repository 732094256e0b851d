"""The real client, told nothing but what `setup` or the shipped settings say, must report."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from certificates import make_certificates
from check import compare
from product import Product

MANAGED = Path(__file__).resolve().parents[3] / "otel-config/managed-settings.json"
NEIGHBOUR = "192.0.2.1"


def drive(machine, *variables):
    config_dir = machine.env["CLAUDE_CONFIG_DIR"]
    command = [sys.executable, "drive.py", "--claude", os.environ["CLAUDE"], "--scenario", "plain"]
    command += ["--config-dir", config_dir, *(f"--env={variable}" for variable in variables)]
    truth = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [request for request in truth["requests"] if "usage" in request]


def on_one_machine(folder):
    machine = Product(f"{folder}/alone")
    with machine.serving():
        machine.run("setup", "--statusline")
        compare(machine, drive(machine), in_transcript=False)
        assert "yes; its last request" in machine.run("doctor")
        machine.run("setup", "--remove")
        assert drive(machine)
        assert machine.rows("SELECT count() AS n FROM usage") == [{"n": 1}]
    print("one machine: telemetry arrives after setup, and stops after --remove")


def in_a_team(folder):
    make_certificates(folder)
    owner = Product(f"{folder}/owner")
    tls = ["--tls-cert", f"{folder}/server.pem", "--tls-key", f"{folder}/server.key"]
    with owner.serving("--require-token", *tls) as addresses:
        url = "https://" + addresses["http"].replace("127.0.0.1", "localhost")

        def enrol(name):
            machine = Product(f"{folder}/{name}'s machine")
            machine.env["TOKENLEDGER_CA_CERT"] = f"{folder}/ca.pem"
            code = owner.run("machine", "invite").strip()
            machine.run("login", url, "--code", code, "--machine", name)
            return machine

        def expect(name, served):
            compare(owner, served, in_transcript=False)
            rows = owner.rows(f"SELECT count() AS n FROM usage WHERE machine = '{name}'")
            assert rows == [{"n": len(served)}], rows
            print(f"{name}: telemetry arrives with the machine's token, under a private authority")

        for protocol in ["http", "grpc"]:
            machine = enrol(protocol)
            machine.run("setup", "--protocol", protocol)
            expect(protocol, drive(machine))

        # As the user's settings, since a check has no business in the system's folders.
        machine = enrol("managed")
        settings = Path(machine.env["CLAUDE_CONFIG_DIR"]) / "settings.json"
        settings.parent.mkdir()
        settings.write_text(MANAGED.read_text().replace("https://ledger.example:4318", url))
        variables = [
            f"PATH={Path(os.environ['TOKENLEDGER_BIN']).parent}:/usr/bin:/bin",
            f"TOKENLEDGER_HOME={machine.env['TOKENLEDGER_HOME']}",
            f"NODE_EXTRA_CA_CERTS={folder}/ca.pem",
        ]
        expect("managed", drive(machine, *variables))


def with_a_second_machine(folder):
    """The receiver makes its own certificate. `NEIGHBOUR` is this namespace's, but not loopback's."""
    subprocess.run(["ip", "address", "add", f"{NEIGHBOUR}/32", "dev", "lo"], check=True)
    first = Product(f"{folder}/first")
    first.run("setup")

    def status(url):
        headers = {"Content-Type": "application/json", "Host": "localhost"}
        request = urllib.request.Request(f"{url}/v1/logs", b"{}", headers)
        trust = ssl.create_default_context(cafile=first.folder / "tokenledger/state/tls/certificate.pem")
        handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)]
        try:
            return urllib.request.build_opener(*handlers).open(request).status
        except urllib.error.HTTPError as refusal:
            return refusal.status

    with first.serving("--http", "0.0.0.0:4318"):
        compare(first, drive(first), in_transcript=False)
        assert "yes; its last request" in first.run("doctor")
        for protocol in ["http", "grpc"]:
            machine = Product(f"{folder}/second over {protocol}")
            invite = first.command("machine", "invite")
            invited = subprocess.run(invite, env=first.env, capture_output=True, text=True)
            login = re.search(r"tokenledger (login .*)", invited.stderr)[1].split()
            assert login[1] == f"https://{NEIGHBOUR}:4318", invited.stderr
            machine.run(*login, "--machine", protocol)
            machine.env["NODE_EXTRA_CA_CERTS"] = f"{folder}/ca.pem"
            machine.run("setup", "--protocol", protocol)
            served = drive(machine)
            compare(first, served, in_transcript=False)
            rows = first.rows(f"SELECT count() AS n FROM usage WHERE machine = '{protocol}'")
            assert rows == [{"n": len(served)}], rows
            assert "yes; its last request" in machine.run("doctor")
        fetch = f"fetch('{login[1]}/healthz').then((reply) => console.log(reply.status))"
        assert machine.run("run", "--", shutil.which("node"), "-e", fetch) == "200\n"
        assert [status(f"{scheme}://{NEIGHBOUR}:4318") for scheme in ["https", "http"]] == [401, 426]
    with first.serving("--http", "0.0.0.0:4318", "--plain-http"):
        assert [status(f"http://{host}:4318") for host in [NEIGHBOUR, "127.0.0.1"]] == [401, 401]
    print("a second machine: the client trusts the receiver's own certificate, and the first needs no token")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        on_one_machine(scratch)
        in_a_team(scratch)
        with_a_second_machine(scratch)
