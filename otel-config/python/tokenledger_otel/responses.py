"""Adds to a call's span what its response says of its price, and the tracing leaves out.

No tracing has a public place for this, so each function here follows the private one that reads a
response. Where that is gone, the call is recorded without these.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

INSTRUMENTATIONS = "opentelemetry.instrumentation.genai"
SEARCHES = "tokenledger.usage.web_searches"
HOUR = ("cache_creation", "ephemeral_1h_input_tokens")


def follow_anthropics_tracing() -> None:
    def add(span: Any, _name: object, message: object) -> None:
        span.set_attributes(_of_anthropic(_dig(message, "usage")))

    _follow("anthropic", "_tracing", "set_response_attributes", add)


def follow_anthropic_instrumentation() -> None:
    def add(invocation: Any, message: object, *_: object) -> None:
        usage = _dig(message, "usage")
        invocation.attributes.update(_of_anthropic(usage))
        invocation.attributes["tokenledger.usage.cache_write_1h.input_tokens"] = _count(usage, *HOUR)

    _follow(f"{INSTRUMENTATIONS}.anthropic", "messages_extractors", "set_invocation_response_attributes", add)


def follow_openai_instrumentation() -> None:
    package, module = f"{INSTRUMENTATIONS}.openai", "response_extractors"

    def add(invocation: Any, response: object, _content: object, request: object = None) -> None:
        if _dig(response, "output") is None:
            response = sys.modules[f"{package}.{module}"]._parse_raw_response(response, request)
        calls = [item for item in _dig(response, "output") if _dig(item, "type") == "web_search_call"]
        # Opening a page, or looking within one, is not billed.
        invocation.attributes[SEARCHES] = sum(_dig(it, "action", "type") in ("search", None) for it in calls)

    _follow(package, module, "set_invocation_response_attributes", add)


def _of_anthropic(usage: object) -> dict[str, str | int]:
    found = {f"tokenledger.{name}": _dig(usage, name) for name in ("inference_geo", "service_tier", "speed")}
    found[SEARCHES] = _dig(usage, "server_tool_use", "web_search_requests")
    compactions = [it for it in _dig(usage, "iterations") or () if _dig(it, "type") == "compaction"]
    if compactions:
        cached = [("cache_read_input_tokens",), ("cache_creation_input_tokens",)]
        paths = [("input_tokens",), ("output_tokens",), *cached, HOUR]
        sums = {path[-1]: sum(_count(it, *path) for it in compactions) for path in paths}
        sums["input_tokens"] += sum(sums[name] for (name,) in cached)
        found |= {f"anthropic.usage.compaction.{name}": count for name, count in sums.items()}
    return {key: value for key, value in found.items() if isinstance(value, (str, int))}


def _dig(value: object, *path: str) -> Any:
    """A response is a model or a decoded body, and nothing has checked its fields."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _count(value: object, *path: str) -> int:
    count = _dig(value, *path)
    return count if isinstance(count, int) else 0


def _follow(package: str, module: str, name: str, after: Callable[..., None]) -> None:
    """Has `after` called with the arguments of each call of a function, wherever it was imported to."""
    try:
        original = getattr(import_module(f"{package}.{module}"), name)
    except (ImportError, AttributeError):
        return

    def followed(*args: object, **kwargs: object) -> object:
        result = original(*args, **kwargs)
        with suppress(Exception):
            after(*args, **kwargs)
        return result

    for its_name, loaded in list(sys.modules.items()):
        if its_name.startswith(f"{package}.") and getattr(loaded, "__dict__", {}).get(name) is original:
            setattr(loaded, name, followed)
