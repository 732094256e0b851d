"""A session's telemetry: the records of a capture of the real client, with the session's values."""

import copy
import hashlib
import json
from pathlib import Path

from company import remote

CAPTURE = Path(__file__).resolve().parents[2] / "fixtures/captures/tools/otlp"
[LOGS] = json.loads((CAPTURE / "001-logs.json").read_text())["resourceLogs"]
[METRICS] = json.loads((CAPTURE / "002-metrics.json").read_text())["resourceMetrics"]
EVENTS = {it["body"]["stringValue"]: it for it in LOGS["scopeLogs"][0]["logRecords"]}
[SESSION_COUNT] = [it for it in METRICS["scopeMetrics"][0]["metrics"] if "session.count" in it["name"]]
KINDS = {str: "stringValue", int: "intValue", float: "doubleValue"}
TOKENS = ["input", "output", "cache_read", "cache_creation_5m", "cache_creation_1h"]


def stamp(time):
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def nanoseconds(time):
    return f"{round(time.timestamp() * 1000)}000000"


def with_attributes(template, values):
    """A value of None takes the attribute out."""
    kept = [pair for pair in template["attributes"] if pair["key"] not in values]
    new = [{"key": key, "value": {KINDS[type(it)]: it}} for key, it in values.items() if it is not None]
    return template | {"attributes": kept + new}


def resource_variable(session):
    """What `OTEL_RESOURCE_ATTRIBUTES` holds, which the client puts on each record too."""
    address = session.address if session.route != "login" else ""
    return {"user.email": address or None, "tokenledger.owner": session.owner or None}


def common(session):
    values = resource_variable(session) | {
        "user.id": hashlib.sha256(session.host.encode()).hexdigest(),
        "session.id": session.id,
        "vcs.repository.url.full": remote(session.repository),
        "vcs.owner.name": "acme",
        "vcs.repository.name": session.repository,
        "anthropic.provider": "bedrock" if session.route == "bedrock" else "firstParty",
        "anthropic.custom_base_url": None,
    }
    if session.route == "login":
        values |= {
            "organization.id": "0a0a0a0a-0a0a-4a0a-8a0a-0a0a0a0a0a0a",
            "user.email": session.address or None,
            "user.account_uuid": session.person.account,
            "user.account_id": f"user_01{session.person.account[-12:]}",
        }
    return values


def events(session, call):
    def event(name, **values):
        values |= common(session) | {"event.timestamp": stamp(call.time), "prompt.id": session.id[::-1]}
        times = dict.fromkeys(["timeUnixNano", "observedTimeUnixNano"], nanoseconds(call.time))
        return with_attributes(EVENTS[f"claude_code.{name}"], values) | times

    counts = {f"{name}_tokens": count for name, count in zip(TOKENS, call.tokens, strict=True)}
    counts["cache_creation_tokens"] = sum(call.tokens[3:])
    model = call.model.rpartition(".")[2].removesuffix("-20251001")
    # The client's own cost stays the capture's, so the ledger cannot get by on it.
    yield event("api_request", request_id=call.id, model=call.model, canonical_model=model, **counts)
    yield event("tool_result", request_id=call.id, tool_use_id=f"toolu_{call.id}")


def metric(session, name, value, attributes):
    made = copy.deepcopy(SESSION_COUNT) | {"name": f"claude_code.{name}"}
    start, end = session.calls[0].time, session.calls[-1].time
    point = with_attributes(made["sum"]["dataPoints"][0], common(session) | attributes)
    times = {"startTimeUnixNano": nanoseconds(start), "timeUnixNano": nanoseconds(end)}
    made["sum"]["dataPoints"] = [point | times | {"asDouble": value}]
    return made


def requests(session):
    """Each path and body. The events come in two batches, and the metrics at the end."""
    resource = with_attributes(LOGS["resource"], {"host.name": session.host} | resource_variable(session))
    for calls in (session.calls[:1], session.calls[1:]):
        records = [record for call in calls for record in events(session, call)]
        scope = LOGS["scopeLogs"][0] | {"logRecords": records}
        yield "/v1/logs", {"resourceLogs": [{"resource": resource, "scopeLogs": [scope]}]}
    lines = metric(session, "lines_of_code.count", session.lines_added, {"start_type": None, "type": "added"})
    scope = METRICS["scopeMetrics"][0] | {"metrics": [metric(session, "session.count", 1, {}), lines]}
    yield "/v1/metrics", {"resourceMetrics": [{"resource": resource, "scopeMetrics": [scope]}]}
