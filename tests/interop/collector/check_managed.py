"""The real client, told nothing but the shipped managed settings, names its person, machine and project."""

import json
import socket
import subprocess
import tempfile
from pathlib import Path

from certificates import make_certificates
from desk import Desk
from drive import require_loopback_only
from mock_plans import Account, PlansApi, hours_from_now
from product import Product
from relay import CONFIGS, collector, wait_for_empty_queue

# This namespace's, but not loopback's, so the receiver makes its own certificate.
NEIGHBOUR = "192.0.2.1"
ROSTER = "email,name\ncanary@example.com,Person One\nsecond@example.com,Person Two\n"


class ManagedDesk(Desk):
    def env(self, folder, with_key=False):
        """Leaves telemetry to the settings."""
        return {name: it for name, it in super().env(folder, with_key).items() if "OTEL" not in name}


def manage(folder, file, url, **variables):
    """As the user's settings, since a check has no business in the system's folders."""
    text = (CONFIGS / file).read_text()
    settings = json.loads(text.replace(json.loads(text)["env"]["OTEL_EXPORTER_OTLP_ENDPOINT"], url))
    settings["env"] |= variables
    (folder / "settings.json").write_text(json.dumps(settings))


def main(scratch):
    subprocess.run(["ip", "address", "add", f"{NEIGHBOUR}/32", "dev", "lo"], check=True)
    make_certificates(scratch)
    account = Account("11111111-1111-4111-8111-111111111111", hours_from_now(3), 1)
    api = PlansApi({}, [account])
    desk, folder = ManagedDesk(Product(scratch / "laptop"), api), scratch / "laptop/claude"
    shop = desk.repository("shop")
    desk.sign_in(folder, account)

    owner, url = Product(scratch / "owner"), f"https://{NEIGHBOUR}:5001"
    owner.run("workspace", "create", "acme", "--kind", "team")
    (scratch / "roster.csv").write_text(ROSTER)
    owner.run("roster", "import", scratch / "roster.csv")
    certificate = str(owner.folder / "tokenledger/state/tls/certificate.pem")
    settings = {
        "TOKENLEDGER_ENDPOINT": url,
        "TOKENLEDGER_TOKEN": owner.run("token", "create", "relay", "--relay", "--workspace=acme").strip(),
        "TOKENLEDGER_CA_CERT": certificate,
        "COLLECTOR_HOST": "0.0.0.0",
        "COLLECTOR_TLS_CERT": str(scratch / "server.pem"),
        "COLLECTOR_TLS_KEY": str(scratch / "server.key"),
    }

    def expect(session, *wanted):
        wait_for_empty_queue()
        columns = "[owner, machine, project, billing] AS it, account != '' AS has_account"
        rows = owner.rows(f"SELECT DISTINCT {columns} FROM usage WHERE session_id = '{session}'")
        assert rows == [{"it": list(wanted), "has_account": "subscription" in wanted}], rows

    configs = [CONFIGS / "collector.yaml", CONFIGS / "collector-tls.yaml"]
    ports = ["--http", "0.0.0.0:5001", "--grpc", "127.0.0.1:0"]
    with owner.serving(*ports), collector(scratch, configs, settings):
        # The certificate names 127.0.0.1, so only a connection shows where else the Collector listens.
        socket.create_connection((NEIGHBOUR, 4318)).close()
        relayed = (folder, "managed-settings-collector.json", "https://127.0.0.1:4318")
        trust, host = {"NODE_EXTRA_CA_CERTS": str(scratch / "ca.pem")}, socket.gethostname()
        manage(*relayed, **trust)
        expect(desk.ask(folder, shop, "plain"), "Person One", host, "shop", "subscription")
        manage(*relayed, **trust, OTEL_RESOURCE_ATTRIBUTES="user.email=second@example.com")
        expect(desk.ask(folder, shop, "plain", with_key=True), "Person Two", host, "shop", "metered")
        print("ok: with no tokenledger installed, a seat and a key report through the Collector, over TLS")

        code = owner.run("machine", "invite", "--workspace=acme").strip()
        desk.product.run("login", url, "--code", code, "--machine", "enrolled")
        path = f"{Path(desk.product.command()[0]).parent}:/usr/bin:/bin"
        manage(folder, "managed-settings.json", url, NODE_EXTRA_CA_CERTS=certificate, PATH=path)
        expect(desk.ask(folder, shop, "plain"), "Person One", "enrolled", "shop", "subscription")
        print("ok: a logged-in machine reports straight to the receiver")
    api.shutdown()


if __name__ == "__main__":
    require_loopback_only()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
