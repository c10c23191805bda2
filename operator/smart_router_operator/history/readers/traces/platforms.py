"""Langfuse's and LangSmith's records, as spans with the attributes that their own SDKs send."""

from collections.abc import Iterator

from smart_router.dialects.base import objects
from smart_router_operator.history.readers.fields import (
    Json,
    decoded,
    field,
    first_text,
    object_in,
    without_nulls,
)
from smart_router_operator.history.readers.scores import LoggedScore
from smart_router_operator.history.readers.times import parse_time
from smart_router_operator.history.readers.traces.spans import LoggedSpan

Found = Iterator[LoggedSpan | LoggedScore]

_TRACE_KEYS = {"observations", "projectId", "project_id", "htmlPath", "html_path", "bookmarked"}


def platform_records(record: Json) -> Found | None:
    """None for a record of another kind."""
    trace = field(record, "trace_id")
    if "run_type" in record or "child_runs" in record:
        return _run(record, "", "")
    if "run_id" in record and "key" in record:
        time = parse_time(record.get("created_at"))
        return iter(
            [LoggedScore(record["key"], record.get("score"), time, trace or record["run_id"])]
        )
    if trace and "type" in record and field(record, "start_time"):
        return iter([_observation(record, trace)])
    if "name" in record and "value" in record and (trace or field(record, "session_id")):
        return iter([_score(record, "")])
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
