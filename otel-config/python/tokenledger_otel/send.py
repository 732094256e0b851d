"""Sends usage to the receiver, and nothing else.

Spans are rebuilt from the names listed here, so no setting of an instrumentation can let a prompt,
a reply or an error's text out.
"""

from __future__ import annotations

import functools
import logging
import weakref
from collections import deque
from collections.abc import Sequence

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector
from opentelemetry.sdk.trace import ReadableSpan, Span, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from .context import PREFIX, RUN, attributes
from .journal import Journal
from .settings import is_standard, own_token

NAMES = {
    "error.type",
    "gen_ai.agent.name",
    "gen_ai.conversation.id",
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.id",
    "gen_ai.response.model",
    "http.response.status_code",
    "openai.response.service_tier",
    "server.address",
    "server.port",
}
COUNTS = ("gen_ai.usage.", "anthropic.usage.")
BODY_HEADERS = ("content-type", "content-encoding")
DELAY_MS = 500
TIMEOUT_SECONDS = 2
# Calls beyond this many that are waiting to be sent are only on disk.
QUEUE_LENGTH = 16_384


class Processor(BatchSpanProcessor):
    def __init__(self, endpoint: str) -> None:
        self.resource = OTELResourceDetector().detect()
        self.journal = Journal(endpoint, self.resource.attributes, QUEUE_LENGTH)
        exporter = Exporter(endpoint, self.journal)
        super().__init__(exporter, QUEUE_LENGTH, DELAY_MS, max_export_batch_size=QUEUE_LENGTH)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        span.set_attributes(attributes())

    def on_end(self, span: ReadableSpan) -> None:
        kept = {
            key: value
            for key, value in (span.attributes or {}).items()
            if key in NAMES or key.startswith(PREFIX) or (key.startswith(COUNTS) and isinstance(value, int))
        }
        name = RUN if span.name == RUN else kept.get("gen_ai.operation.name")
        if isinstance(name, str):
            usage = ReadableSpan(
                name,
                span.context,
                span.parent,
                self.resource,
                kept,
                kind=span.kind,
                status=trace.Status(span.status.status_code),
                start_time=span.start_time,
                end_time=span.end_time,
            )
            self.journal.add(usage)
            super().on_end(usage)


class OwnHeaders(requests.Session):
    """Sends only these headers, since the SDK adds the standard ones whatever the endpoint."""

    def __init__(self, own: dict[str, str]) -> None:
        super().__init__()
        self.own = own

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        kept = {name: value for name, value in request.headers.items() if name.lower() in BODY_HEADERS}
        request.headers = kept | self.own
        return super().prepare_request(request)


class Exporter(SpanExporter):
    """Keeps what the receiver did not take, for the next batch or the program's end."""

    def __init__(self, endpoint: str, journal: Journal) -> None:
        self.journal = journal
        headers = {"authorization": f"Bearer {own_token()}"} if own_token() else {}
        session = None if is_standard(endpoint) else OwnHeaders(headers)
        self.otlp = OTLPSpanExporter(endpoint, headers=headers, timeout=TIMEOUT_SECONDS, session=session)
        self.waiting: deque[ReadableSpan] = deque(maxlen=QUEUE_LENGTH)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.waiting.extend(spans)
        if self.waiting and self.otlp.export(list(self.waiting)) is SpanExportResult.SUCCESS:
            self.journal.remove(self.waiting)
            self.waiting.clear()
        return SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self.export(())


@functools.cache
def start(endpoint: str | None) -> None:
    if endpoint is None:
        return
    # A receiver that is away must not show in the program's output.
    for name in ("opentelemetry.exporter", "opentelemetry.sdk._shared_internal"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # The first finalizer arranges for all to end at exit. If that were urllib3's, made by the flush
    # at exit, it would run after its module has gone, and print a traceback.
    weakref.finalize(start, lambda: None)
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        provider = TracerProvider(sampler=ALWAYS_ON)
        trace.set_tracer_provider(provider)
    provider.add_span_processor(Processor(endpoint))
