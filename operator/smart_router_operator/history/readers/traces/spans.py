"""OpenTelemetry's spans, as OTLP, Tempo, Jaeger, Phoenix and the SDK's console write them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from smart_router.dialects.base import objects
from smart_router_operator.history.readers.fields import (
    Json,
    as_objects,
    dotted,
    field,
    first_text,
    has_list,
    object_in,
)

_ERROR_CODES = (2, "2", "ERROR", "STATUS_CODE_ERROR")


@dataclass(slots=True)
class LoggedSpan:
    trace: str
    id: str
    parent: str
    name: str
    time: object  # as logged, since most spans' times are never needed
    attributes: Json
    events: list[tuple[str, Json]]  # each with its name
    failed: bool = False
    ended: bool = True


def otel_spans(record: Json) -> Iterator[LoggedSpan] | None:
    """None for a record of another kind."""
    if has_list(record, "resource_spans", "batches"):
        return map(_otlp_span, _below(record, ("resource_spans", "batches"), "spans"))
    if has_list(record, "resource_logs"):
        logs = map(_otlp_log, _below(record, ("resource_logs",), "log_records"))
        return (log for log in logs if log.trace)  # a program logs much else
    if "spanID" in record:
        return iter([_jaeger_span(record)])
    if "spanId" in record and "traceId" in record:
        return iter([_otlp_span(record)])
    if "context.span_id" in record or "span_id" in object_in(record.get("context")):
        return iter([_plain_span(record)])
    return None


def _below(record: Json, keys: tuple[str, ...], leaves: str) -> Iterator[Json]:
    for resource in as_objects(field(record, *keys), keys[0]):
        scopes = field(resource, "scope_spans", "instrumentation_library_spans", "scope_logs")
        for scope in as_objects(scopes, "scopeSpans"):
            yield from as_objects(field(scope, leaves), leaves)


def _otlp_span(span: Json) -> LoggedSpan:
    return LoggedSpan(
        trace=first_text(span, "traceId", "trace_id"),
        id=first_text(span, "spanId", "span_id"),
        parent=first_text(span, "parentSpanId", "parent_span_id"),
        name=first_text(span, "name"),
        time=field(span, "start_time_unix_nano"),
        attributes=_attributes(span.get("attributes")),
        events=_events(span),
        failed=object_in(span.get("status")).get("code") in _ERROR_CODES,
    )


def _otlp_log(log: Json) -> LoggedSpan:
    """Newer conventions put messages and scores in log records, which point at their span."""
    attributes = _attributes(log.get("attributes"))
    name = first_text(log, "eventName", "event_name") or first_text(attributes, "event.name")
    time = field(log, "time_unix_nano", "observed_time_unix_nano")
    span = first_text(log, "spanId", "span_id")
    trace = first_text(log, "traceId", "trace_id")
    if not name.endswith("operation.details"):
        return LoggedSpan(trace, f"{span}/{name}", span, name, time, {}, [(name, attributes)])
    attributes.setdefault("gen_ai.operation.name", "chat")
    return LoggedSpan(trace, f"{span}/{name}", span, name, time, attributes, [])


def _events(span: Json) -> list[tuple[str, Json]]:
    events = objects(span.get("events"))
    return [(first_text(each, "name"), _attributes(each.get("attributes"))) for each in events]


def _attributes(pairs: Any) -> Json:
    if isinstance(pairs, dict):
        return pairs
    return {pair["key"]: _value(pair.get("value")) for pair in as_objects(pairs, "attributes")}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type. Jaeger does not."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if inner is None or not kind.lower().endswith("value"):
            continue
        if kind.startswith("array"):
            return [_value(each) for each in inner.get("values") or ()]
        return _attributes(inner.get("values")) if kind.startswith("kvlist") else inner
    return None


def _jaeger_span(span: Json) -> LoggedSpan:
    tags = _attributes(span.get("tags"))
    parents = (first_text(each, "spanID") for each in objects(span.get("references")))
    logs = [_attributes(each.get("fields")) for each in objects(span.get("logs"))]
    return LoggedSpan(
        trace=first_text(span, "traceID"),
        id=first_text(span, "spanID"),
        parent=next(parents, first_text(span, "parentSpanID")),
        name=first_text(span, "operationName"),
        time=span.get("startTime"),
        attributes=tags,
        events=[(first_text(log, "event"), log) for log in logs],
        failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
    )


def _plain_span(span: Json) -> LoggedSpan:
    flat = dotted({key: span.get(key) for key in ("context", "status", "attributes")}) | span
    prefix = "attributes."
    return LoggedSpan(
        trace=first_text(flat, "context.trace_id"),
        id=first_text(flat, "context.span_id"),
        parent=first_text(span, "parent_id"),
        name=first_text(span, "name"),
        time=span.get("start_time"),
        attributes={"openinference.span.kind": span.get("span_kind")}
        | {key.removeprefix(prefix): flat[key] for key in flat if key.startswith(prefix)},
        events=_events(span),
        failed=field(flat, "status.status_code", "status_code") in _ERROR_CODES,
    )
