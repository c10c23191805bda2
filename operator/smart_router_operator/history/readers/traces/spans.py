"""Gives the spans of every format the same shape.

OpenTelemetry's come as OTLP, or as Tempo, Jaeger, Phoenix and the SDK's console write them.
Langfuse's and LangSmith's records become spans with the attributes that their own SDKs send.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from smart_router.dialects.base import objects
from smart_router_operator.history.readers.fields import (
    Json,
    as_objects,
    decoded,
    dotted,
    field,
    first_text,
    has_list,
    object_in,
    without_nulls,
)
from smart_router_operator.history.readers.scores import LoggedScore
from smart_router_operator.history.readers.times import parse_time

_ERROR_CODES = (2, "2", "ERROR", "STATUS_CODE_ERROR")
_TRACE_KEYS = {"observations", "projectId", "project_id", "htmlPath", "html_path", "bookmarked"}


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


Found = Iterable[LoggedSpan | LoggedScore]


def trace_records(record: Json) -> Found | None:
    """None for a record of another kind."""
    if has_list(record, "resource_spans", "batches"):
        return map(_otlp_span, _below(record, ("resource_spans", "batches"), "spans"))
    if has_list(record, "resource_logs"):
        logs = map(_otlp_log, _below(record, ("resource_logs",), "log_records"))
        return (log for log in logs if log.trace)  # a program logs much else
    if "spanID" in record:
        return [_jaeger_span(record)]
    if "spanId" in record and "traceId" in record:
        return [_otlp_span(record)]
    if "context.span_id" in record or "span_id" in object_in(record.get("context")):
        return [_plain_span(record)]
    return _platform_records(record)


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


def _platform_records(record: Json) -> Found | None:
    trace = field(record, "trace_id")
    if "run_type" in record or "child_runs" in record:
        return _run(record, "", "")
    if "run_id" in record and "key" in record:
        time = parse_time(record.get("created_at"))
        return [LoggedScore(record["key"], record.get("score"), time, trace or record["run_id"])]
    if trace and "type" in record and field(record, "start_time"):
        return [_observation(record, trace)]
    if "name" in record and "value" in record and (trace or field(record, "session_id")):
        return [_score(record, "")]
    is_trace = "timestamp" in record and ("input" in record or "environment" in record)
    if "observations" in record or (is_trace and record.keys() & _TRACE_KEYS):
        return _trace(record)
    return None


def _trace(record: Json) -> Found:
    """Langfuse's UI puts the trace beside its observations. Its API puts them inside."""
    trace = object_in(record.get("trace")) or record
    name = first_text(trace, "id")
    if name:
        attributes = _shared(trace)
        yield LoggedSpan(name, name, "", "", trace.get("timestamp"), attributes, [])
    for observation in objects(record.get("observations") or trace.get("observations")):
        yield _observation(observation, name)
    for score in objects(trace.get("scores") or record.get("scores")):
        yield _score(score, name)


def _shared(record: Json) -> Json:
    metadata = object_in(record.get("metadata"))
    own = {
        "langfuse.observation.input": record.get("input"),
        "langfuse.observation.output": record.get("output"),
        "session.id": field(record, "session_id"),
        "user.id": field(record, "user_id"),
        "metadata": metadata,
    }
    # What came in through OpenTelemetry keeps its attributes.
    return object_in(metadata.get("attributes")) | without_nulls(own)


def _observation(record: Json, trace: str) -> LoggedSpan:
    counts = object_in(field(record, "usage_details")) or object_in(record.get("usage"))
    attributes = {
        "langfuse.observation.type": record.get("type"),
        "langfuse.observation.model.name": field(record, "model", "provided_model_name"),
        "langfuse.observation.model.parameters": field(record, "model_parameters"),
        "langfuse.observation.usage_details": counts,
    }
    return LoggedSpan(
        trace=first_text(record, "traceId", "trace_id") or trace,
        id=first_text(record, "id"),
        parent=first_text(record, "parentObservationId", "parent_observation_id"),
        name=first_text(record, "name"),
        time=field(record, "start_time"),
        attributes=_shared(record) | without_nulls(attributes),
        events=[],
        failed=record.get("level") == "ERROR",
    )


def _score(record: Json, trace: str) -> LoggedScore:
    # A category's number is only its place in a list.
    is_category = field(record, "data_type") == "CATEGORICAL"
    return LoggedScore(
        name=first_text(record, "name"),
        value=None if is_category else record.get("value"),
        time=parse_time(field(record, "timestamp", "created_at")),
        trace=first_text(record, "traceId", "trace_id") or trace,
        session=first_text(record, "sessionId", "session_id"),
    )


def _run(run: Json, trace: str, parent: str) -> Found:
    """A LangSmith run. Its `session_id` is its project's, so the thread is in its metadata."""
    name, extra = first_text(run, "id"), object_in(run.get("extra"))
    parent = first_text(run, "parent_run_id") or parent
    trace = first_text(run, "trace_id") or trace or name
    metadata = object_in(extra.get("metadata") or run.get("metadata"))
    attributes = {
        "openinference.span.kind": run.get("run_type"),
        "input.value": run.get("inputs"),
        "output.value": run.get("outputs"),
        "metadata": metadata,
        "llm.invocation_parameters": extra.get("invocation_params"),
        "gen_ai.request.model": metadata.get("ls_model_name"),
        "llm.token_count.prompt": run.get("prompt_tokens"),
        "llm.token_count.completion": run.get("completion_tokens"),
    }
    if "run_type" in run:
        yield LoggedSpan(
            *(trace, name, parent, first_text(run, "name"), run.get("start_time")),
            attributes=without_nulls(attributes),
            events=[],
            failed=bool(run.get("error")),
            ended=run.get("end_time", True) is not None,
        )
    for key, statistics in object_in(run.get("feedback_stats")).items():
        yield LoggedScore(
            key, object_in(statistics).get("avg"), parse_time(run.get("start_time")), trace
        )
    for child in objects(decoded(run.get("child_runs"))):
        yield from _run(child, trace, name)
