"""What a user sees when `clickhouse.url` names a real server that cannot be used."""

import contextlib
import os
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from product import Product, eventually, is_listening

CAPTURE = Path(__file__).resolve().parents[2] / "fixtures/captures/tools"
CONFIG = """<yandex>
  <logger><level>error</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host><http_port>8123</http_port><tcp_port>9000</tcp_port>
  <path>{folder}/data/</path><mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
  <users_config>config.xml</users_config>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><default>
    <password>CANARY-right</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </default></users>
</yandex>"""


@contextlib.contextmanager
def old_server(folder):
    root = Path(os.environ["CLICKHOUSE_ROOT"])
    (folder / "config.xml").write_text(CONFIG.format(folder=folder))
    libraries = [root / "usr/lib", *root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]
    env = {"HOME": str(folder), "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    command = [root / "usr/sbin/clickhouse-server", f"--config-file={folder}/config.xml"]
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log)
    try:
        eventually("ClickHouse", lambda: server.poll() is not None or is_listening(9000))
        assert server.poll() is None, (folder / "server.log").read_text()
        yield
    finally:
        server.kill()
        server.wait()


def refusal(product, arguments, **settings):
    env = product.env | {f"TOKENLEDGER_CLICKHOUSE_{name.upper()}": text for name, text in settings.items()}
    done = subprocess.run(product.command(*arguments), env=env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 1 and "CANARY" not in done.stderr, done
    print(done.stderr.strip())
    return done.stderr


def metrics(receiver):
    with urllib.request.urlopen(f"http://{receiver['http']}/metrics") as reply:
        return reply.read().decode()


def main(folder):
    product = Product(folder / "product")
    product.run("query", "SELECT 1")
    product.run("backup", folder / "backup")
    product.env["TOKENLEDGER_CLICKHOUSE_URL"] = "http://127.0.0.1:8123"
    product.env["TOKENLEDGER_CLICKHOUSE_PASSWORD"] = "CANARY-right"
    assert "Connection refused" in refusal(product, ["query", "SELECT 1"])

    with contextlib.ExitStack() as running:
        # A receiver that started first cannot know what it will find, and must keep its rows.
        with product.serving("--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0") as receiver:
            product.run("export", "--endpoint", f"http://{receiver['http']}", "--claude-dir", CAPTURE)
            running.enter_context(old_server(folder))
            # Longer than the longest pause between the drain's tries.
            time.sleep(6)
            assert 'tokenledger_spool_files{state="waiting"} 1\n' in metrics(receiver)
            assert "tokenledger_store_up 0\n" in metrics(receiver)

        restore = ["restore", folder / "backup"]
        for arguments in (["serve"], ["query", "SELECT 1"], ["migrate-store"], restore):
            assert "ClickHouse 18.16.1, which is too old" in refusal(product, arguments)
        assert "Wrong password" in refusal(product, ["serve"], password="CANARY-wrong")
        assert "Unknown user" in refusal(product, ["serve"], user="nobody")
        assert "clickhouse-client" in refusal(product, ["query", "SELECT 1"], url="http://127.0.0.1:9000")
        assert "unavailable" in refusal(product, ["query", "SELECT 1"], url="https://127.0.0.1:8123")
    print("ok")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
