"""The Compose file, the sidecar's command and the metrics that are scraped."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import yaml
from product import Product, eventually
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[3]
DEPLOY = ROOT / "deploy"
PASSWORDS = {"RECEIVER_SQL_PASSWORD": "one", "READER_SQL_PASSWORD": "two", "GRAFANA_ADMIN_PASSWORD": "three"}


def compose_config(folder, variables):
    command = [os.environ["COMPOSE"], "-f", DEPLOY / "compose.yaml", "--env-file", os.devnull]
    env = {"HOME": str(folder), **variables}
    return subprocess.run([*command, "config", "--format=json"], env=env, capture_output=True, text=True)


def check_compose(folder):
    for missing in PASSWORDS:
        refused = compose_config(folder, PASSWORDS | {missing: ""})
        assert refused.returncode != 0 and missing in refused.stderr, refused
    accepted = compose_config(folder, PASSWORDS)
    assert accepted.returncode == 0 and not accepted.stderr, accepted.stderr
    services = json.loads(accepted.stdout)["services"]
    assert set(services) == {"clickhouse", "receiver", "grafana"}
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        for mount in service["volumes"]:
            assert mount["type"] == "volume" or Path(mount["source"]).exists(), mount

    for source in (DEPLOY / "grafana/provisioning/datasources").iterdir():
        wanted = set(re.findall(r": \$(\w+)", source.read_text()))
        assert wanted and wanted <= set(services["grafana"]["environment"]), wanted
    wanted = set(re.findall(r'from_env="(\w+)"', (DEPLOY / "clickhouse/users.xml").read_text()))
    assert wanted == set(services["clickhouse"]["environment"])
    assert f" AS {services['receiver']['build']['target']}\n" in (DEPLOY / "Dockerfile").read_text()
    return services["receiver"]["environment"]


def check_receiver(folder, environment):
    """It starts with its Compose settings and no engine, before ClickHouse can be reached."""
    receiver = Product(folder)
    receiver.env |= environment | {"TOKENLEDGER_CLICKHOUSE_URL": "http://127.0.0.1:8123"}
    del receiver.env["TOKENLEDGER_ENGINE"]
    with receiver.serving():
        request = urllib.request.Request("http://127.0.0.1:4318/v1/logs", b"{}")
        request.add_header("Content-Type", "application/json")
        for probe in (request, "http://127.0.0.1:4318/healthz", "http://127.0.0.1:4318/readyz"):
            urllib.request.urlopen(probe).close()
        with urllib.request.urlopen("http://127.0.0.1:4318/metrics") as reply:
            text = reply.read().decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert all(family.type != "unknown" and family.samples for family in families.values())
    assert families["tokenledger_exports"].samples[0].value == 1
    assert families["tokenledger_store_up"].samples[0].value == 0


def check_sidecar(folder):
    """Lines written just before the pod ends still arrive."""
    job = yaml.safe_load((DEPLOY / "kubernetes/exporter-sidecar.yaml").read_text())
    [sidecar] = job["spec"]["template"]["spec"]["initContainers"]
    receiver, pod = Product(folder / "receiver"), Product(folder / "pod")
    pod.env["TOKENLEDGER_TOKEN"] = receiver.run("token", "create", "jobs").strip()
    pod.env["PATH"] = f"{Path(os.environ['TOKENLEDGER_BIN']).parent}:/usr/bin:/bin"
    projects, captures = folder / "pod/claude/projects", ROOT / "tests/fixtures/captures"
    shutil.copytree(captures / "plain/projects", projects)

    def calls():
        return receiver.rows("SELECT count() AS calls FROM usage WHERE machine = 'jobs'")[0]["calls"]

    with receiver.serving("--require-token"):
        shell = subprocess.Popen(sidecar["command"] + sidecar["args"], env=pod.env)
        try:
            eventually("the sidecar's first export", lambda: shell.poll() is not None or calls() > 0)
            assert shell.poll() is None
            shutil.copytree(captures / "tools/projects", projects, dirs_exist_ok=True)
        finally:
            shell.terminate()
            shell.wait(timeout=90)
        eventually("the last lines", lambda: calls() == 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        check_receiver(scratch / "first", check_compose(scratch))
        check_sidecar(scratch)
    print("ok")
