"""Reports a Python program's Anthropic and OpenAI calls to tokenledger."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec

from . import responses
from .context import child_env, task
from .settings import destination

__all__ = ["child_env", "install", "task"]


@functools.cache
def install() -> None:
    """Instruments each SDK when the program imports it, so that other programs start no slower."""
    if destination() is None:
        return
    from wrapt import register_post_import_hook

    register_post_import_hook(_failing_open(_anthropic), "anthropic")
    register_post_import_hook(_failing_open(_openai), "openai")


def _failing_open(instrument: Callable[[], None]) -> Callable[[object], None]:
    def hook(_module: object) -> None:
        try:
            from .send import start

            start(destination())
            instrument()
        except Exception as error:
            print(f"tokenledger: calls are not being recorded: {error}", file=sys.stderr)

    return hook


def _anthropic() -> None:
    # The SDK would send your baggage to the API.
    os.environ.setdefault("ANTHROPIC_OPEN_TELEMETRY_PROPAGATION", "false")
    # Newer SDKs trace themselves.
    if find_spec("anthropic._tracing") is None:
        from opentelemetry.instrumentation.genai.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument()
        responses.follow_anthropic_instrumentation()
    else:
        responses.follow_anthropics_tracing()


def _openai() -> None:
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()  # type: ignore[no-untyped-call]
    responses.follow_openai_instrumentation()
