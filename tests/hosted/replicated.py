"""A ledger on two real replicas outlives either, and the storage tests pass on it."""

import json
import os
import secrets
import shutil
import subprocess
import urllib.request
from pathlib import Path

from common import BIN, ROOT, TRUTH, new_user, patiently, stack

PASSWORD = secrets.token_hex(16)
ONE, TWO = "127.0.0.1:18123", "127.0.0.1:28123"
LATER = ROOT / "tests/fixtures/captures/plain"


def ask(node, sql, user="default"):
    headers = {"x-clickhouse-user": user, "x-clickhouse-key": PASSWORD}
    with urllib.request.urlopen(urllib.request.Request(f"http://{node}", sql.encode(), headers)) as reply:
        return reply.read().decode().split()


def check_holds(node, requests):
    """In its own table, and once each in the view."""
    ids = sorted(request["request_id"] for request in requests)
    assert sorted(ask(node, "SELECT DISTINCT request_id FROM ledger.request_facts_local")) == ids
    totals = [str(len(ids)), str(sum(request["usage"]["output_tokens"] for request in requests))]
    assert ask(node, "SELECT count(), sum(output_tokens) FROM ledger.usage", "reader") == totals


def receiver(user, node):
    user.env |= {
        "TOKENLEDGER_CLICKHOUSE_URL": f"http://tokenledger:{PASSWORD}@{node}",
        "TOKENLEDGER_CLICKHOUSE_CLUSTER": "ledger",
    }
    return user.running([BIN, "serve", "--http=127.0.0.1:0", "--grpc=127.0.0.1:0"])


def export(user):
    patiently(Path(user.env["TOKENLEDGER_HOME"], "state/receiver.json").read_text)
    user.run([BIN, "export"])


def check_replication(compose):
    with new_user() as first, receiver(first, ONE):
        export(first)
        patiently(lambda: check_holds(TWO, TRUTH["requests"]))
    replicas = "SELECT min(active_replicas) FROM system.replicas WHERE database = 'ledger'"
    assert ask(TWO, replicas) == ["2"]

    with new_user() as second, receiver(second, TWO):
        # The same history again, which must not count twice.
        export(second)
        compose("stop", "one")
        shutil.copytree(LATER / "projects", second.claude / "projects", dirs_exist_ok=True)
        export(second)
        both = TRUTH["requests"] + json.loads((LATER / "truth.json").read_text())["requests"]
        patiently(lambda: check_holds(TWO, both))
        compose("start", "one")
        patiently(lambda: check_holds(ONE, both))


with stack(ROOT / "tests/hosted/replicated/compose.yaml", {"PASSWORD": PASSWORD}) as compose:
    for node in (ONE, TWO):
        patiently(lambda node=node: ask(node, "SELECT name FROM system.zookeeper WHERE path = '/'"))
    check_replication(compose)
    cluster = {
        "TOKENLEDGER_TEST_CLICKHOUSE_URL": f"http://default:{PASSWORD}@{ONE}",
        "TOKENLEDGER_TEST_CLICKHOUSE_CLUSTER": "ledger",
    }
    tests = ["cargo", "test", "--locked", "--test=e2e", "--", "::server", "clickhouse_server::", "backup::"]
    subprocess.check_call(tests, cwd=ROOT, env=os.environ | cluster)
print("ok")
