"""Gives each service definition awkward paths and values, and has another program read it."""

import os
import plistlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

PROXY = "http://me:100%25&$HOME<@127.0.0.1:1"
MACHINE = "my $HOME 100%h laptop"


def check(folder):
    program = folder / "odd $HOME %h & dir/tokenledger"
    program.parent.mkdir()
    shutil.copy(os.environ["TOKENLEDGER_BIN"], program)
    env = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "CLAUDE_CONFIG_DIR": str(folder / "claude"),
        "TOKENLEDGER_HOME": str(folder / "a & b"),
        "HTTPS_PROXY": PROXY,
    }

    def definition(manager, command):
        line = [program, "service", "--manager", manager, "print", command, "--machine", MACHINE]
        return subprocess.run(line, env=env, check=True, capture_output=True).stdout

    def verify(text, **variables):
        unit = folder / "tokenledger.service"
        unit.write_bytes(text)
        line = ["systemd-analyze", "--user", "verify", unit]
        return subprocess.run(line, env=env | variables, capture_output=True, text=True)

    for command in ["up", "export"]:
        unit = definition("systemd", command)
        verdict = verify(unit)
        assert (verdict.returncode, verdict.stderr) == (0, ""), verdict
        understood = verify(unit, SYSTEMD_LOG_LEVEL="debug").stdout
        for part in [f"Environment: HTTPS_PROXY={PROXY}\n", "Nice: 10", MACHINE.replace("$", r"\$")]:
            assert part in understood, f"{part} is not in\n{understood}"
    assert verify(unit.replace(b"dir/tokenledger", b"dir/missing")).returncode != 0
    print("systemd-analyze accepts both units")

    agent = plistlib.loads(definition("launchd", "up"))
    assert agent["ProgramArguments"] == [str(program), "up", "--machine", MACHINE], agent
    assert agent["EnvironmentVariables"]["HTTPS_PROXY"] == PROXY
    task = ElementTree.fromstring(definition("windows", "up").split(b"@echo off")[0])
    assert task.findtext(".//{*}WorkingDirectory") == str(folder / "a & b/state")
    print("the launchd agent and the Windows task parse")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
