"""The ledger must match the mock API's own, request by request, over each OTLP protocol."""

import json
import os
import subprocess
import sys
import tempfile

from product import Product, patiently

RUNS = [
    ("http/protobuf", "http", "subagents"),
    ("http/json", "http", "compact"),
    ("grpc", "grpc", "tools"),
]


def drive(scenario, config_dir, endpoint, protocol):
    command = [sys.executable, "drive.py", "--claude", os.environ["CLAUDE"], "--scenario", scenario]
    command += ["--config-dir", config_dir, "--otlp-endpoint", endpoint, "--protocol", protocol]
    truth = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [request for request in truth["requests"] if "usage" in request]


def expected(request, in_transcript):
    usage = request["usage"]
    return {
        "request_id": request["request_id"],
        "session_id": request["session_id"],
        "model": request["model"],
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "cache_read_tokens": usage["cache_read_input_tokens"],
        "cache_write_5m_tokens": usage["cache_creation"]["ephemeral_5m_input_tokens"],
        "cache_write_1h_tokens": usage["cache_creation"]["ephemeral_1h_input_tokens"],
        "in_otel": True,
        "in_transcript": in_transcript,
    }


@patiently
def compare(product, served, in_transcript):
    wanted = sorted((expected(r, in_transcript) for r in served), key=lambda r: r["request_id"])
    sessions = ", ".join(f"'{session}'" for session in {r["session_id"] for r in served})
    rows = f"FROM usage WHERE session_id IN ({sessions})"
    found = product.rows(f"SELECT {', '.join(wanted[0])} {rows} ORDER BY request_id")
    assert found == wanted, f"the ledger has\n{found}\nand the API served\n{wanted}"
    for row in product.rows(f"SELECT value_usd, reported_usd {rows}"):
        assert abs(row["value_usd"] - row["reported_usd"]) < 1e-6, row


def main():
    with tempfile.TemporaryDirectory() as folder:
        product = Product(folder)
        with product.serving() as addresses:
            for protocol, port, scenario in RUNS:
                config_dir, endpoint = f"{folder}/{scenario}", f"http://{addresses[port]}"
                served = drive(scenario, config_dir, endpoint, protocol)
                compare(product, served, in_transcript=False)
                product.run(
                    "export", "--claude-dir", config_dir, "--endpoint", endpoint, "--protocol", protocol
                )
                compare(product, served, in_transcript=True)
                print(f"{protocol}: {len(served)} requests of `{scenario}` match")
            assert product.rows("SELECT count() AS n FROM tool_calls")[0]["n"] > 0
            sessions = product.rows("SELECT sum(value) AS n FROM activity WHERE metric = 'sessions'")
            assert sessions == [{"n": 6}], sessions
            assert "canary" not in product.dump().lower()


if __name__ == "__main__":
    main()
