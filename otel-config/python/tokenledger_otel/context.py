"""Whose work the calls in a task are."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import parse_qsl, quote, urlencode

from .settings import destination

PREFIX = "tokenledger."
RUN = "tokenledger.run"
RUN_ID = "tokenledger.run_id"
OUTCOME = "tokenledger.outcome"
DIMENSIONS = ("agent", "task_type", "run_type", "ticket", "pr", "owner", "query_source", "billing")

# What the `tokenledger run` above this process was told.
_INHERITED = dict(parse_qsl(os.environ.get("TOKENLEDGER_CONTEXT", ""), separator=","))
_task: ContextVar[dict[str, str]] = ContextVar("tokenledger_task")


def attributes() -> dict[str, str]:
    """The innermost task's or run's context, and from baggage what that leaves unsaid."""
    # A program that has not imported it has set none.
    baggage = sys.modules.get("opentelemetry.baggage")
    entries = baggage.get_all().items() if baggage else ()
    renamed = ((f"{PREFIX}owner" if key == "enduser.id" else key, str(value)) for key, value in entries)
    return {key: value for key, value in renamed if key.startswith(PREFIX)} | _task.get(_INHERITED)


@contextmanager
def task(**names: object) -> Iterator[None]:
    """Makes the block a run below the current one. It has failed if the block raises.

    `names` are dimensions, such as `ticket`; any other name is a custom attribute.
    """
    own = attributes()
    own.pop(OUTCOME, None)
    if RUN_ID in own:
        own[f"{PREFIX}parent_run_id"] = own[RUN_ID]
    own[RUN_ID] = os.urandom(16).hex()
    for name, value in names.items():
        if value not in (None, ""):
            own[PREFIX + (name if name in DIMENSIONS else f"attr.{name}")] = str(value)

    from opentelemetry import trace

    from .send import start

    start(destination())
    entered = _task.set(own)
    span = trace.get_tracer("tokenledger").start_span(RUN, attributes={OUTCOME: "success"})
    try:
        yield
    except SystemExit as leaving:
        span.set_attribute(OUTCOME, "failure" if leaving.code else "success")
        raise
    except BaseException as error:
        # Ctrl-C and asyncio's cancellation are not of the class Exception.
        span.set_attribute(OUTCOME, "failure" if isinstance(error, Exception) else "cancelled")
        raise
    finally:
        span.end()
        _task.reset(entered)


def child_env() -> dict[str, str]:
    """The environment that puts a `tokenledger run`, or a program with a recipe, below this task."""
    pairs = urlencode(attributes(), quote_via=quote)
    return {**os.environ, "TOKENLEDGER_CONTEXT": pairs.replace("&", ",")}
