"""The Compose stack takes a machine's history to both kinds of dashboard, and keeps it."""

import json
import secrets
import urllib.error
import urllib.request

from common import BIN, ROOT, check_overview, check_totals, new_user, patiently, stack
from grafana_api import Grafana

RECEIVER = "http://127.0.0.1:4318"
USERS = ("RECEIVER_SQL", "READER_SQL", "GRAFANA_ADMIN")
PASSWORDS = {f"{name}_PASSWORD": secrets.token_hex(16) for name in USERS}


def check_token_is_needed():
    upload = urllib.request.Request(f"{RECEIVER}/v1/logs", b"{}", {"content-type": "application/json"})
    try:
        urllib.request.urlopen(upload).close()
    except urllib.error.HTTPError as refusal:
        assert refusal.code == 401, refusal
    else:
        raise AssertionError("an upload with no token was taken")


def check_dashboards(inside):
    patiently(lambda: check_overview(inside("dashboard", "--print-url").strip()))
    grafana = Grafana("http://127.0.0.1:3000", PASSWORDS["GRAFANA_ADMIN_PASSWORD"], 1.7e9, 2e9)
    patiently(grafana.check_provisioned)
    check_totals(grafana.totals())
    return grafana


with new_user() as user, stack(ROOT / "deploy/compose.yaml", PASSWORDS) as compose:

    def inside(*words):
        return compose("exec", "-T", "receiver", "tokenledger", *words)

    patiently(lambda: inside("query", "SELECT count() FROM usage"))
    check_token_is_needed()
    code = json.loads(inside("machine", "invite", "--json"))["code"]
    user.run([BIN, "login", RECEIVER, "--code", code])
    user.run([BIN, "export"])
    assert check_dashboards(inside).run_every_query()["tokenledger-overview"]
    compose("down")
    compose("up", "--detach")
    check_dashboards(inside)
print("ok")
