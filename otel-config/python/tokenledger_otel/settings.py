"""Where usage goes."""

from __future__ import annotations

import os
from urllib.parse import urlsplit


def destination() -> str | None:
    if _variable("TOKENLEDGER_DISABLED").lower() not in ("", "0", "false", "no", "off"):
        return None
    return _from_base("TOKENLEDGER_ENDPOINT") or _standard_endpoint() or None


def is_standard(endpoint: str) -> bool:
    """Whether this is the place that the standard variables name, and so the one their headers are for."""
    try:
        return _origin(endpoint) == _origin(_standard_endpoint())
    except ValueError:
        return False


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _from_base(name: str) -> str:
    base = _variable(name).rstrip("/")
    return base and f"{'' if '://' in base else 'http://'}{base}/v1/traces"


def _standard_endpoint() -> str:
    return _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _from_base("OTEL_EXPORTER_OTLP_ENDPOINT")


def _origin(endpoint: str) -> tuple[str, str | None, int]:
    url = urlsplit(endpoint)
    host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
    return url.scheme, host, url.port or (443 if url.scheme == "https" else 80)
