"""Both sources go through the Collector, and must give the ledger that they give directly."""

import contextlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

from product import Product, eventually
from relay import COLLECTOR, CONFIGS, collector, post, wait_for_empty_queue

ROOT = Path(__file__).resolve().parents[3]
CAPTURES = [ROOT / "tests/fixtures/captures" / name for name in ("tools", "subagents", "web-search")]
# This one has traces.
CAPTURES.append(ROOT / "tests/fixtures/captures/sensitive")
OURS, OTHER, DIRECT = 5001, 5002, 5003
GRPC_EXPORTER = {
    "endpoint": "${env:TOKENLEDGER_ENDPOINT}",
    "tls": {"insecure": True},
    "headers": {"authorization": "Bearer ${env:TOKENLEDGER_TOKEN}"},
}
UNQUEUED = {"sending_queue": {"enabled": False}, "retry_on_failure": {"enabled": False}}
OVER_GRPC = {
    "exporters": {"otlp_grpc/records": GRPC_EXPORTER | UNQUEUED, "otlp_grpc": GRPC_EXPORTER},
    "service": {
        "pipelines": {name: {"exporters": ["otlp_grpc"]} for name in ("logs/telemetry", "metrics", "traces")}
        | {"logs/records": {"exporters": ["otlp_grpc/records"]}}
    },
}


def serving(receiver, port, *more):
    ports = ["--http", f"127.0.0.1:{port}", "--grpc", "127.0.0.1:0", "--sql", "127.0.0.1:0"]
    return receiver.serving(*ports, *more)


def export_arguments(endpoint):
    return ["export", "--endpoint", endpoint, *(f"--claude-dir={capture}" for capture in CAPTURES)]


def telemetry():
    for capture in CAPTURES:
        for sent in json.loads((capture / "otlp-requests.json").read_text()):
            body = (capture / "otlp" / sent["file"]).read_bytes()
            yield sent["path"], body, sent["headers"]["Content-Type"]


def send_telemetry(endpoint):
    for path, body, content_type in telemetry():
        assert post(endpoint + path, body, content_type) == 200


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
    receiver, endpoint = Product(folder), f"http://127.0.0.1:{DIRECT}"
    with serving(receiver, DIRECT):
        receiver.run(*export_arguments(endpoint))
        send_telemetry(endpoint)
        truths = [json.loads((capture / "truth.json").read_text()) for capture in CAPTURES]
        served = [truth["totals"]["served"] for truth in truths]
        [totals] = receiver.rows("SELECT sum(requests) AS calls, sum(output_tokens) AS output FROM usage")
        assert totals["calls"] == sum(each["requests"] for each in served), totals
        assert totals["output"] == sum(each["output_tokens"] for each in served), totals
        return ledger(receiver)


def relay_settings(receiver):
    receiver.run("workspace", "create", "acme", "--kind", "team")
    return {
        "TOKENLEDGER_ENDPOINT": f"http://127.0.0.1:{OURS}",
        "TOKENLEDGER_TOKEN": receiver.run("token", "create", "relay", "--relay", "--workspace=acme").strip(),
        "OTHER_ENDPOINT": f"http://127.0.0.1:{OTHER}",
    }


def check(folder, configs, expected):
    ours, other, machine = (Product(folder / name) for name in ("ours", "other", "machine"))
    with collector(folder, configs, relay_settings(ours)), contextlib.ExitStack() as receivers:
        has_other = "OTHER_ENDPOINT" in configs[0].read_text()
        if has_other:
            receivers.enter_context(serving(other, OTHER))
        # While the receiver is down, the exporter must not be told that its records are safe.
        refused = subprocess.run(
            machine.command(*export_arguments(COLLECTOR)), env=machine.env, capture_output=True
        )
        assert refused.returncode == 1, refused
        # Claude Code sends only this once.
        send_telemetry(COLLECTOR)

        receivers.enter_context(serving(ours, OURS, "--require-token"))
        # A gRPC client waits a while before it connects again.
        export = machine.command(*export_arguments("http://127.0.0.1:4317"), "--protocol", "grpc")
        eventually("an export", lambda: subprocess.run(export, env=machine.env).returncode == 0)
        wait_for_empty_queue()
        assert ledger(ours) == expected
        if has_other:
            assert ledger(other) == expected


def check_full_queue(folder):
    """What does not fit is refused, and not dropped behind a 200."""
    path, body, content_type = next(sent for sent in telemetry() if "protobuf" in sent[2])
    settings = relay_settings(Product(folder / "ours")) | {"COLLECTOR_QUEUE_BYTES": str(len(body) * 7 // 2)}
    with collector(folder, [CONFIGS / "collector.yaml"], settings):
        statuses = [post(COLLECTOR + path, body, content_type) for _ in range(5)]
    assert statuses == [200, 200, 200, 503, 503], statuses
    print("ok: a full queue answers 503")


def main():
    # The other files there are settings for senders, or go after one of these.
    files = sorted(CONFIGS.rglob("*.y*ml"))
    files = [file for file in files if re.search(r"^service:", file.read_text(), re.MULTILINE)]
    assert len(files) >= 2
    with tempfile.TemporaryDirectory() as scratch:
        expected = direct_ledger(Path(scratch, "direct"))
        assert all(expected)
        runs = [[file] for file in files] + [[CONFIGS / "collector.yaml", f"yaml:{json.dumps(OVER_GRPC)}"]]
        for number, configs in enumerate(runs):
            check(Path(scratch, str(number)), configs, expected)
            print(f"ok: {configs[0].name}{', over gRPC' * (len(configs) > 1)}: {len(expected[0])} calls")
        check_full_queue(Path(scratch, "full"))


if __name__ == "__main__":
    main()
