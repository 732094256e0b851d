"""The mock API with subscriptions: it meters each account, and refuses one that is used up."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mock_api import MockApi

Json = dict[str, Any]

# Dollars per million tokens: input, output, cache reads, five-minute and one-hour cache writes.
PRICES = {
    "claude-opus-5-6": (4, 20, 0.20, 5, 8),
    "claude-sonnet-5-6": (2, 10, 0.10, 2.50, 4),
    "claude-haiku-4-5": (1, 5, 0.10, 1.25, 2),
    "claude-haiku-5-5": (0.10, 0.50, 0.01, 0.125, 0.20),
}


def counts(request: Json) -> tuple[int, ...]:
    """In the order of PRICES."""
    usage, writes = request["usage"], request["usage"]["cache_creation"]
    plain = (usage[f"{name}_tokens"] for name in ("input", "output", "cache_read_input"))
    return (*plain, writes["ephemeral_5m_input_tokens"], writes["ephemeral_1h_input_tokens"])


def value(request: Json) -> float:
    rates = next(rates for model, rates in PRICES.items() if request["model"].startswith(model))
    return sum(rate * count for rate, count in zip(rates, counts(request), strict=True)) / 1e6


def hours_from_now(hours: int) -> int:
    return (int(time.time()) // 3600 + hours) * 3600


@dataclass
class Account:
    uuid: str
    # The five-hour window's end. Its week ends three days later.
    resets_at: int
    # What each request of a conversation takes of that window. A week takes a fifth as much.
    percent_per_request: int
    percent: int = 0

    @property
    def token(self) -> str:
        return f"dummy-login-{self.uuid}"

    def meters(self) -> dict[str, tuple[int, int]]:
        """Each window's percentage and end."""
        week = (self.percent // 5, self.resets_at + 3 * 86400)
        return {"five_hour": (self.percent, self.resets_at), "seven_day": week}

    def headers(self, status: str) -> dict[str, str]:
        values: Json = {"status": status, "representative-claim": "five_hour", "reset": self.resets_at}
        values |= {"5h-status": status, "7d-status": "allowed"}
        for name, (percent, end) in zip(("5h", "7d"), self.meters().values(), strict=True):
            values |= {f"{name}-utilization": percent / 100, f"{name}-reset": end}
        return {f"anthropic-ratelimit-unified-{name}": str(it) for name, it in values.items()}


class PlansApi(MockApi):
    """Each entry of its ledger has the `account` whose token came with it, or None for a key."""

    def __init__(self, scripts: Json, accounts: list[Account]) -> None:
        super().__init__(scripts, Path(), seed="plans")
        self.accounts = {f"Bearer {account.token}": account for account in accounts}
        self.caller: Account | None = None

    def next_step(self, body: Json) -> tuple[str, Json]:
        kind, step = super().next_step(body)
        if self.caller is None:
            return kind, step
        if self.caller.percent >= 100:
            error = (429, "rate_limit_error", "CANARY_ERROR")
            return kind, {"error": error, "headers": self.caller.headers("rejected")}
        if not kind.startswith("side:"):
            self.caller.percent += self.caller.percent_per_request
        return kind, step | {"headers": self.caller.headers("allowed")}

    def plan(self, body: Json, request_headers: Any) -> tuple[Json, Json, Json | None]:
        self.caller = self.accounts.get(request_headers.get("authorization"))
        step, entry, message = super().plan(body, request_headers)
        entry["account"] = self.caller
        return step, entry, message
