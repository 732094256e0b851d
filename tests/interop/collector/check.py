"""Both sources go through the Collector, and must give the ledger that they give directly."""

import contextlib
import functools
import json
import os
import re
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from product import Product, eventually, is_listening

ROOT = Path(__file__).resolve().parents[3]
CAPTURES = [ROOT / "tests/fixtures/captures" / name for name in ("tools", "subagents", "web-search")]
# This one has traces.
CAPTURES.append(ROOT / "tests/fixtures/captures/sensitive")
COLLECTOR = "http://127.0.0.1:4318"
OURS, OTHER, DIRECT = 5001, 5002, 5003
OVER_GRPC = (
    "yaml:{exporters: {otlp_grpc: {endpoint: '${env:TOKENLEDGER_ENDPOINT}', tls: {insecure: true}, "
    "headers: {authorization: 'Bearer ${env:TOKENLEDGER_TOKEN}'}, sending_queue: {enabled: false}, "
    "retry_on_failure: {enabled: false}}}, service: {pipelines: {logs: {exporters: [otlp_grpc]}, "
    "metrics: {exporters: [otlp_grpc]}, traces: {exporters: [otlp_grpc]}}}}"
)


def product(folder):
    made = Product(folder)
    return made


def serving(receiver, port, *more):
    ports = ["--http", f"127.0.0.1:{port}", "--grpc", "127.0.0.1:0", "--sql", "127.0.0.1:0"]
    return receiver.serving(*ports, *more)


@contextlib.contextmanager
def collector(folder, configs, token):
    env = {
        "HOME": str(folder),
        "TOKENLEDGER_ENDPOINT": f"http://127.0.0.1:{OURS}",
        "TOKENLEDGER_TOKEN": token,
        "OTHER_ENDPOINT": f"http://127.0.0.1:{OTHER}",
    }
    command = [os.environ["OTELCOL"], *(f"--config={config}" for config in configs)]
    with open(folder / "collector.log", "w+") as log:
        process = subprocess.Popen(command, env=env, stderr=log)
        try:
            eventually("the Collector", lambda: process.poll() is not None or is_listening(4318))
            assert process.poll() is None, "the Collector did not take its configuration"
            yield
        except BaseException:
            print(Path(log.name).read_text())
            raise
        finally:
            process.terminate()
            process.wait()
    assert "deprecated" not in (folder / "collector.log").read_text().lower()


def export_arguments(endpoint):
    return ["export", "--endpoint", endpoint, *(f"--claude-dir={capture}" for capture in CAPTURES)]


def is_accepted(request):
    """A 503 asks the sender to try again. The Collector answers so until it has reconnected, which
    over gRPC each signal does in its own time."""
    try:
        urllib.request.urlopen(request).close()
    except urllib.error.HTTPError as error:
        if error.code != 503:
            raise
        return False
    return True


def send_telemetry(endpoint):
    for capture in CAPTURES:
        for sent in json.loads((capture / "otlp-requests.json").read_text()):
            body = (capture / "otlp" / sent["file"]).read_bytes()
            headers = {"Content-Type": sent["headers"]["Content-Type"]}
            request = urllib.request.Request(endpoint + sent["path"], body, headers)
            eventually(sent["path"], functools.partial(is_accepted, request))


def ledger(receiver):
    calls = "request_id, time, project, total_tokens, value_usd, duration_ms, in_transcript, in_otel"
    return [
        receiver.rows(f"SELECT {columns} FROM {view} ORDER BY ALL")
        for view, columns in [
            ("usage", calls),
            ("tool_calls", "session_id, time, tool, success"),
            ("activity", "session_id, metric, type, value"),
        ]
    ]


def direct_ledger(folder):
    receiver, endpoint = product(folder), f"http://127.0.0.1:{DIRECT}"
    with serving(receiver, DIRECT):
        receiver.run(*export_arguments(endpoint))
        send_telemetry(endpoint)
        truths = [json.loads((capture / "truth.json").read_text()) for capture in CAPTURES]
        served = [truth["totals"]["served"] for truth in truths]
        [totals] = receiver.rows("SELECT sum(requests) AS calls, sum(output_tokens) AS output FROM usage")
        assert totals["calls"] == sum(each["requests"] for each in served), totals
        assert totals["output"] == sum(each["output_tokens"] for each in served), totals
        return ledger(receiver)


def check(folder, configs, expected):
    ours, other, machine = (product(folder / name) for name in ("ours", "other", "machine"))
    token = ours.run("token", "create", "collector").strip()
    with collector(folder, configs, token), contextlib.ExitStack() as receivers:
        has_other = "OTHER_ENDPOINT" in configs[0].read_text()
        if has_other:
            receivers.enter_context(serving(other, OTHER))
        # While the receiver is down, the exporter must not be told that its records are safe.
        refused = subprocess.run(
            machine.command(*export_arguments(COLLECTOR)), env=machine.env, capture_output=True
        )
        assert refused.returncode == 1, refused

        receivers.enter_context(serving(ours, OURS, "--require-token"))
        # A gRPC client waits a while before it connects again.
        export = machine.command(*export_arguments("http://127.0.0.1:4317"), "--protocol", "grpc")
        eventually("an export", lambda: subprocess.run(export, env=machine.env).returncode == 0)
        send_telemetry(COLLECTOR)
        assert ledger(ours) == expected
        if has_other:
            eventually("the other back end", lambda: ledger(other) == expected)


def main():
    # The other files there are settings for senders.
    files = sorted((ROOT / "otel-config").rglob("*.y*ml"))
    files = [file for file in files if re.search(r"^service:", file.read_text(), re.MULTILINE)]
    assert len(files) >= 2
    with tempfile.TemporaryDirectory() as scratch:
        expected = direct_ledger(Path(scratch, "direct"))
        assert all(expected)
        runs = [[file] for file in files] + [[ROOT / "otel-config/collector.yaml", OVER_GRPC]]
        for number, configs in enumerate(runs):
            folder = Path(scratch, str(number))
            folder.mkdir()
            check(folder, configs, expected)
            print(f"ok: {configs[0].name}{', over gRPC' * (len(configs) > 1)}: {len(expected[0])} calls")


if __name__ == "__main__":
    main()
