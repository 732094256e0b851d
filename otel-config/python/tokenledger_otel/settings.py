"""Where usage goes."""

from __future__ import annotations

import os


def destination() -> str | None:
    def variable(name: str) -> str:
        return os.environ.get(name, "").strip()

    def from_base(name: str) -> str:
        base = variable(name).rstrip("/")
        return base and f"{'' if '://' in base else 'http://'}{base}/v1/traces"

    if variable("TOKENLEDGER_DISABLED").lower() not in ("", "0", "false", "no", "off"):
        return None
    return (
        from_base("TOKENLEDGER_ENDPOINT")
        or variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        or from_base("OTEL_EXPORTER_OTLP_ENDPOINT")
        or None
    )
