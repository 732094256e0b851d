#!/usr/bin/env python3
"""Runs Grafana with the boards in a container, against this machine's running receiver."""

import argparse
import http.client
import json
import os
import secrets
import shutil
import sys
from pathlib import Path

IMAGE = "docker.io/grafana/grafana:13.2.3"
PLUGIN = "grafana-clickhouse-datasource@4.20.0"
FOLDER = Path(__file__).resolve().parent
BOARDS = "/etc/tokenledger/dashboards"


def state_folder() -> Path:
    """Where tokenledger keeps its state."""
    if home := os.environ.get("TOKENLEDGER_HOME"):
        return Path(home, "state")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/tokenledger/state"
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "tokenledger")


def data_source(state: Path) -> dict[str, str]:
    """The variables that the provisioned data source reads."""
    try:
        receiver = json.loads((state / "receiver.json").read_text(encoding="utf-8"))
        address = receiver["local"]["sql"] or sys.exit("This ledger is on a ClickHouse server: use Compose.")
        # A receiver that was killed leaves its file behind.
        probe = http.client.HTTPConnection(address, timeout=10)
        probe.request("GET", "/ping")
        probe.getresponse()
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"No receiver is running; start one with `tokenledger up`. ({error})")
    host, port = address.rsplit(":", 1)
    return {
        "LEDGER_SQL_HOST": host,
        "LEDGER_SQL_PORT": port,
        "LEDGER_SQL_USER": "reader",
        "LEDGER_SQL_PASSWORD": receiver["sql_password"],
    }


def admin_password(path: Path) -> str:
    """Kept, because Grafana takes it only at its first start."""
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(secrets.token_urlsafe(18))
    return path.read_text().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=3000, help="Grafana's port on 127.0.0.1 (3000)")
    port = parser.parse_args().port
    engine = shutil.which("docker") or shutil.which("podman") or sys.exit("This needs docker or podman.")
    state = state_folder()
    password_file = state / "grafana-password"
    settings = data_source(state) | {
        "GF_SERVER_HTTP_ADDR": "127.0.0.1",
        "GF_SERVER_HTTP_PORT": str(port),
        "GF_SECURITY_ADMIN_PASSWORD": admin_password(password_file),
        "GF_PLUGINS_PREINSTALL_SYNC": PLUGIN,
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": f"{BOARDS}/overview.json",
        "GF_ANALYTICS_REPORTING_ENABLED": "false",
        "GF_LOG_LEVEL": "warn",
    }
    # Only on the host's network does a container reach a port that listens on loopback.
    command = [engine, "run", "--rm", "--name=tokenledger-grafana", "--network=host"]
    command += [
        "--volume=tokenledger-grafana:/var/lib/grafana",
        f"--volume={FOLDER / 'provisioning'}:/etc/grafana/provisioning:ro",
        f"--volume={FOLDER.parents[1] / 'dashboards'}:{BOARDS}:ro",
    ]
    # By name alone, so that no password shows in the list of processes.
    command += [f"--env={name}" for name in settings]
    print(f"Grafana starts on http://127.0.0.1:{port}. Ctrl-C stops it.", file=sys.stderr)
    print(f"Sign in as `admin`; the password is in {password_file}.", file=sys.stderr, flush=True)
    os.execve(engine, [*command, IMAGE], os.environ | settings)


if __name__ == "__main__":
    main()
