"""Where usage goes."""

from __future__ import annotations

import os
from urllib.parse import unquote, urlsplit


def destination() -> str | None:
    if _variable("TOKENLEDGER_DISABLED").lower() not in ("", "0", "false", "no", "off"):
        return None
    return _from_base("TOKENLEDGER_ENDPOINT") or _standard_endpoint() or None


def is_standard(endpoint: str) -> bool:
    """Whether this is the place that the standard variables name, and so the one their headers are for."""
    return _is_same_place(endpoint, _standard_endpoint())


def is_own(endpoint: str) -> bool:
    """Whether the run above says that this is its home's own ledger."""
    return _is_same_place(endpoint, _variable("TOKENLEDGER_OWN_ENDPOINT"))


def own_token() -> str:
    # The standard endpoint may be another service's.
    return _variable("TOKENLEDGER_ENDPOINT") and _variable("TOKENLEDGER_TOKEN")


def token_for(endpoint: str) -> str:
    """The token that uploads to `endpoint` carry, if any."""
    headers = _variable("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or _variable("OTEL_EXPORTER_OTLP_HEADERS")
    pairs = [pair.partition("=") for pair in headers.split(",") if is_standard(endpoint)]
    logins = [unquote(value) for name, _, value in pairs if name.strip().lower() == "authorization"]
    return own_token() or "".join(" ".join(logins).split()[-1:])


def _is_same_place(one: str, other: str) -> bool:
    try:
        return _origin(one) == _origin(other)
    except ValueError:
        return False


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _past_relay(name: str) -> str:
    """A run's relay is for programs that cannot keep their own calls, and ends with the run."""
    url, relay = _variable(name), _variable("TOKENLEDGER_RELAY")
    if relay and url.startswith(relay):
        return _variable("TOKENLEDGER_RELAYED_ENDPOINT") + url.removeprefix(relay)
    return url


def _from_base(name: str) -> str:
    base = _past_relay(name).rstrip("/")
    return base and f"{'' if '://' in base else 'http://'}{base}/v1/traces"


def _standard_endpoint() -> str:
    return _past_relay("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _from_base("OTEL_EXPORTER_OTLP_ENDPOINT")


def _origin(endpoint: str) -> tuple[str, str | None, int]:
    url = urlsplit(endpoint)
    host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
    return url.scheme, host, url.port or (443 if url.scheme == "https" else 80)
