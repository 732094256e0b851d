"""Sends test messages and real alerts to aiosmtpd, and reads them with Python's mail parser."""

import email
import email.policy
import json
import logging
import os
import queue
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

USER, PASSWORD = "ledger@example.test", "CANARY p@ss wörd"
RECIPIENTS = ["ops@example.test", "lead@example.test"]
PROMISED_SECONDS = 10
AGENTS = ["plain", "naïve 日本語 <b>&amp; " + "long " * 8 + "name", "=?utf-8?b?QmNj?= Bcc: nobody"]


class Mailbox:
    def __init__(self):
        self.letters = queue.Queue()
        self.refusals = 0

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            self.refusals -= 1
            return f"451 4.7.1 {envelope.rcpt_tos[0]} is greylisted"
        assert envelope.rcpt_tos == RECIPIENTS and envelope.mail_from == USER
        self.letters.put(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=tuple(login) == (USER.encode(), PASSWORD.encode()), handled=False)


def start_smtp(mailbox, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Controller(mailbox, hostname="127.0.0.1", port=port, authenticator=authenticate, **options).start()
    return port


def environment(work, port, security, **overrides):
    return {
        "HOME": f"{work}/home",
        "CLAUDE_CONFIG_DIR": f"{work}/claude",
        "TOKENLEDGER_HOME": str(work),
        "TOKENLEDGER_ENGINE": os.environ["TOKENLEDGER_ENGINE"],
        **{f"TOKENLEDGER_{name}": "127.0.0.1:0" for name in ["HTTP", "GRPC", "SQL"]},
        "SSL_CERT_FILE": f"{work}/ca.pem",
        "TOKENLEDGER_ALERTS_EMAIL": ", ".join(RECIPIENTS),
        "TOKENLEDGER_ALERTS_SMTP_HOST": "127.0.0.1",
        "TOKENLEDGER_ALERTS_SMTP_PORT": str(port),
        "TOKENLEDGER_ALERTS_SMTP_SECURITY": security,
        "TOKENLEDGER_ALERTS_SMTP_USER": USER,
        "TOKENLEDGER_ALERTS_SMTP_PASSWORD": PASSWORD,
        **overrides,
    }


def tokenledger(variables, *arguments):
    command = [os.environ["TOKENLEDGER_BIN"], *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)


def check_test_messages(work, mailbox, ports):
    for security, port in ports.items():
        done = tokenledger(environment(work, port, security), "alerts", "test")
        assert done.returncode == 0, done.stderr
        assert mailbox.letters.get_nowait()["Subject"] == "A test from tokenledger"

    trustme.CA().cert_pem.write_to_path(work / "other.pem")
    for expected, port, overrides in [
        ("535", ports["starttls"], {"TOKENLEDGER_ALERTS_SMTP_PASSWORD": "CANARY wrong"}),
        ("certificate", ports["starttls"], {"SSL_CERT_FILE": f"{work}/other.pem"}),
        ("STARTTLS", ports["none"], {}),
    ]:
        done = tokenledger(environment(work, port, "starttls", **overrides), "alerts", "test")
        assert done.returncode == 1 and expected in done.stderr and "CANARY" not in done.stderr, done.stderr
    assert mailbox.letters.empty()


def spend(address, agent):
    """One call of $5."""
    values = {
        "gen_ai.operation.name": {"stringValue": "chat"},
        "gen_ai.request.model": {"stringValue": "claude-opus-5"},
        "gen_ai.usage.input_tokens": {"intValue": 1_000_000},
        "gen_ai.usage.output_tokens": {"intValue": 0},
        "tokenledger.agent": {"stringValue": agent},
    }
    span = {
        "traceId": os.urandom(16).hex(),
        "spanId": os.urandom(8).hex(),
        "startTimeUnixNano": time.time_ns() - 10**9,
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": value} for key, value in values.items()],
    }
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    headers = {"content-type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(f"http://{address}/v1/traces", body, headers)).close()


def check_alerts(work, mailbox, receiver, variables):
    while not (running := work / "state/receiver.json").exists():
        assert receiver.poll() is None
        time.sleep(0.1)
    address = json.loads(running.read_text())["addresses"]["http"]
    delays = []
    for agent in AGENTS:
        started = time.monotonic()
        spend(address, agent)
        letter = mailbox.letters.get(timeout=120)
        delays.append(time.monotonic() - started)
        title = f"Daily budget for agent {agent} reached"
        assert letter["Subject"] == title.replace("=?", "= ?"), letter["Subject"]
        assert letter.get_content_type() == "text/plain" and letter.get_content().startswith(title)
        assert letter["Message-ID"] and letter["Date"] and not letter["Bcc"] and not letter.defects
    print("From request to mailbox:", ", ".join(f"{delay:.1f} s" for delay in delays))
    # The best of three, so that a busy machine passes and waiting for the timer does not.
    assert min(delays) < PROMISED_SECONDS

    mailbox.refusals = 2
    spend(address, "greylisted")
    assert "greylisted" in mailbox.letters.get(timeout=120)["Subject"]
    assert tokenledger(variables, "query", "SELECT max(attempts) FROM alerts").stdout.split()[-1] == "3"


def main(work):
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(work / "ca.pem")
    mailbox = Mailbox()
    ports = {
        "none": start_smtp(mailbox, auth_require_tls=False),
        "tls": start_smtp(mailbox, ssl_context=tls, auth_require_tls=False),
        "starttls": start_smtp(mailbox, tls_context=tls, require_starttls=True, auth_required=True),
    }
    check_test_messages(work, mailbox, ports)

    # About noon, so that the day does not end meanwhile.
    zone = f"timezone = '{12 - time.gmtime().tm_hour:+03}:00'"
    (work / "config.toml").write_text(zone + "\nalerts.rules.a = {usd = 5, period = 'day', each = 'agent'}")
    variables = environment(work, ports["starttls"], "starttls")
    with (work / "log").open("w") as log:
        receiver = subprocess.Popen([os.environ["TOKENLEDGER_BIN"], "serve"], env=variables, stderr=log)
    try:
        check_alerts(work, mailbox, receiver, variables)
    finally:
        receiver.terminate()
        receiver.wait()
        print(log := (work / "log").read_text())
    assert "451" in log and "CANARY" not in log and "example.test" not in log
    assert mailbox.letters.empty()


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder))
