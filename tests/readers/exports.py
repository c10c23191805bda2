"""The real exporters' files, and their spans as Jaeger and Langfuse would export them."""

import gzip
import json
from pathlib import Path

FOLDER = Path(__file__).with_name("exported")


def exported(name):
    with gzip.open(FOLDER / f"{name}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def spans_of(name):
    resources = (resource for line in exported(name) for resource in line["resourceSpans"])
    return [span for each in resources for scope in each["scopeSpans"] for span in scope["spans"]]


def as_otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def plain(span):
    return {
        pair["key"]: next(iter(pair["value"].values()), None) for pair in span.get("attributes", ())
    }


def as_jaeger(spans):
    traces = {}
    for span in spans:
        parents = [{"refType": "CHILD_OF", "spanID": span.get("parentSpanId")}]
        traces.setdefault(span["traceId"], []).append(
            {
                "traceID": span["traceId"],
                "spanID": span["spanId"],
                "operationName": span["name"],
                "references": parents if "parentSpanId" in span else [],
                "startTime": int(span["startTimeUnixNano"]) // 1000,
                "tags": [{"key": key, "value": value} for key, value in plain(span).items()],
            }
        )
    return {"data": [{"traceID": key, "spans": each} for key, each in traces.items()], "total": 0}


def as_langfuse(spans):
    """One trace for each root, as `GET /api/public/traces/ID` gives it."""
    traces = {}
    for span in spans:
        sent = {key.removeprefix("langfuse.observation."): v for key, v in plain(span).items()}
        start = int(span["startTimeUnixNano"]) // 1000
        new = {"id": span["traceId"], "timestamp": start, "observations": [], "scores": []}
        trace = traces.setdefault(span["traceId"], new | {"userId": "ann"})
        trace["sessionId"] = json.loads(sent["metadata.thread_id"])
        trace["observations"].append(
            {
                "id": span["spanId"],
                "traceId": span["traceId"],
                "parentObservationId": span.get("parentSpanId"),
                "type": sent["type"].upper(),
                "name": span["name"],
                "startTime": start,
                "model": sent.get("model.name"),
                "input": sent.get("input"),
                "output": sent.get("output"),
                "usageDetails": json.loads(sent.get("usage_details", "{}")),
            }
        )
    return list(traces.values())


def through_langfuse(spans, inputs, outputs):
    """As its server keeps a framework's spans: some attributes become the input and the output."""

    def taken(attributes, keys):
        return next(filter(None, [attributes.pop(key, None) for key in keys]), None)

    traces = {}
    for span in spans:
        sent = {key: v if isinstance(v, str) else json.dumps(v) for key, v in plain(span).items()}
        if "ai.prompt.tools" in sent:
            listed = json.loads(sent["ai.prompt.tools"])["values"]
            sent["ai.prompt.tools"] = json.dumps([each["stringValue"] for each in listed])
        is_tool = sent.keys() & {"gen_ai.tool.name", "ai.toolCall.name"}
        start = int(span["startTimeUnixNano"]) // 1000
        new = {"id": span["traceId"], "timestamp": start, "observations": []}
        traces.setdefault(span["traceId"], new)["observations"].append(
            {
                "id": span["spanId"],
                "traceId": span["traceId"],
                "parentObservationId": span.get("parentSpanId"),
                "type": "TOOL" if is_tool else "GENERATION",
                "name": span["name"],
                "startTime": start,
                "input": taken(sent, inputs),
                "output": taken(sent, outputs),
                "metadata": json.dumps({"attributes": sent}),
            }
        )
    return list(traces.values())


def told(sessions):
    return [[(t.user, [call.name for call in t.calls]) for t in each.turns] for each in sessions]


def counted(sessions):
    usage = (usage for each in sessions for turn in each.turns for usage in turn.usage)
    return [(each.prompt, each.cached, each.output, each.thoughts) for each in usage]
