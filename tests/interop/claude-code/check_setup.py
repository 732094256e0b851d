"""The real client, told nothing but what `setup` or the shipped settings say, must report."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from check import compare
from product import Product

MANAGED = Path(__file__).resolve().parents[3] / "otel-config/managed-settings.json"


def drive(machine, *variables):
    config_dir = machine.env["CLAUDE_CONFIG_DIR"]
    command = [sys.executable, "drive.py", "--claude", os.environ["CLAUDE"], "--scenario", "plain"]
    command += ["--config-dir", config_dir, *(f"--env={variable}" for variable in variables)]
    truth = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [request for request in truth["requests"] if "usage" in request]


def make_certificates(folder):
    def issue(name, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", f"/CN={name}"]
        command += ["-out", f"{name}.pem", "-keyout", f"{name}.key", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    issue("ca")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    issue("server", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        on_one_machine(scratch)
        in_a_team(scratch)
