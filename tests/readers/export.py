"""Makes the files in exported/ by running real agents and real exporters against loopback servers.

    python -m tests.readers.export [NAME...]

Beside the project's own test dependencies it needs these, best in an environment of their own:
langfuse, openinference-instrumentation-{google-adk,langchain,litellm,openai,openai-agents},
opentelemetry-instrumentation-{langchain,openai,openai-v2}, opentelemetry-util-genai 0.4b0, and the
opentelemetry-exporter-otlp-proto-http that matches the installed opentelemetry-sdk.
AI_SDK_6 and AI_SDK_7 name folders with the npm packages that ai_sdk.mjs imports, and CLAUDE_CODE
names that program.
The model is scripted. Each exporter runs in its own process, since they patch the same libraries.
"""

import asyncio
import base64
import gzip
import io
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from tests.readers.shop import CONVERSATIONS, TOOLS, ScriptedModel, adk_traffic
from tests.support.model_server import LoopbackServer, as_json

FOLDER = Path(__file__).with_name("exported")
_LOCAL_PATH = re.compile(r"/(tmp|home|root|work|usr|opt|Users)/[\w./@-]*")


class Receiver(LoopbackServer):
    """Keeps the bodies that an exporter posts."""

    def __init__(self):
        super().__init__()
        self.bodies = []
        handler = self._server.RequestHandlerClass
        handler.do_PATCH = handler.respond
        handler.do_POST = _with_chunks_joined

    def answer(self, method, path, raw):
        if method != "GET":
            self.bodies.append(gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw)
        return as_json({})


def _with_chunks_joined(handler):
    """Node sends a body in chunks."""
    if handler.headers.get("transfer-encoding") == "chunked":
        body = b""
        while size := int(handler.rfile.readline(), 16):
            body += handler.rfile.read(size + 2)[:size]
        handler.rfile, handler.headers["content-length"] = io.BytesIO(body), str(len(body))
    handler.respond()


def _tracing(receiver):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
    trace.set_tracer_provider(provider)
    return provider


def _otlp(receiver, provider):
    """OTLP's JSON is protobuf's, but with ids in hexadecimal."""
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    provider.force_flush()
    requests = map(ExportTraceServiceRequest.FromString, receiver.bodies)
    return [json.loads(MessageToJson(each), object_hook=with_hex_ids) for each in requests]


def _capture_content():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"


def _chat_loop(create):
    """An agent written by hand, which tells nobody its sessions' ids."""
    from langchain_core.utils.function_calling import convert_to_openai_tool

    tools = [convert_to_openai_tool(tool) for tool in TOOLS]
    for texts in CONVERSATIONS.values():
        messages = [{"role": "system", "content": "Be brief."}]
        for text in texts:
            messages.append({"role": "user", "content": text})
            while True:
                reply = create(model="gpt-4o", messages=list(messages), tools=tools)
                message = reply.choices[0].message
                messages.append(message.model_dump(exclude_none=True))
                if not message.tool_calls:
                    break
                called = message.tool_calls[0].id
                messages.append({"role": "tool", "tool_call_id": called, "content": "done"})


def _openai(model, receiver, instrumentor):
    from openai import OpenAI

    provider = _tracing(receiver)
    instrumentor.instrument()
    _chat_loop(OpenAI(base_url=model.url, api_key="fake").chat.completions.create)
    return _otlp(receiver, provider)


def _langgraph(model, *callbacks):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.prebuilt import create_react_agent

    chat = ChatOpenAI(model="gpt-4o", base_url=model.url, api_key="fake")
    graph = create_react_agent(chat, TOOLS, prompt="Be brief.", checkpointer=InMemorySaver())
    for session, texts in CONVERSATIONS.items():
        config = {"configurable": {"thread_id": session}, "callbacks": list(callbacks)}
        for text in texts:
            graph.invoke({"messages": [("user", text)]}, config)


def otlp_adk(model, receiver):
    provider = _tracing(receiver)
    asyncio.run(adk_traffic(model))
    return _otlp(receiver, provider)


def otlp_adk_genai(model, receiver):
    _capture_content()
    return otlp_adk(model, receiver)


def otlp_adk_legacy(model, receiver):
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
    return otlp_adk(model, receiver)


def otlp_adk_openinference(model, receiver):
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    provider = _tracing(receiver)
    GoogleADKInstrumentor().instrument()
    asyncio.run(adk_traffic(model))
    return _otlp(receiver, provider)


def otlp_openai_genai(model, receiver):
    _capture_content()
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    return _openai(model, receiver, OpenAIInstrumentor())


def otlp_openai_openinference(model, receiver):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return _openai(model, receiver, OpenAIInstrumentor())


def otlp_openai_openllmetry(model, receiver):
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    return _openai(model, receiver, OpenAIInstrumentor())


def otlp_langgraph_openinference(model, receiver):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    provider = _tracing(receiver)
    LangChainInstrumentor().instrument()
    _langgraph(model)
    return _otlp(receiver, provider)


def otlp_langgraph_langfuse(model, receiver):
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler
    from opentelemetry import trace

    Langfuse(public_key="fake", secret_key="fake", base_url=receiver.url)
    _langgraph(model, CallbackHandler(public_key="fake"))
    return _otlp(receiver, trace.get_tracer_provider())


def otlp_langgraph_twice(model, receiver):
    """Two instrumentors, whose spans for one call are not in one trace."""
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return otlp_langgraph_openinference(model, receiver)


def otlp_langgraph_two_vendors(model, receiver):
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    provider = _tracing(receiver)
    LangchainInstrumentor().instrument()
    OpenAIInstrumentor().instrument()
    _langgraph(model)
    return _otlp(receiver, provider)


def _openai_agents(model):
    import agents
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=model.url, api_key="fake")
    agent = agents.Agent(
        name="shop",
        instructions="Be brief.",
        model=agents.OpenAIResponsesModel("gpt-4o", client),
        tools=list(map(agents.function_tool, TOOLS)),
    )
    for session, texts in CONVERSATIONS.items():
        memory, config = agents.SQLiteSession(session), agents.RunConfig(group_id=session)
        for text in texts:
            agents.Runner.run_sync(agent, text, session=memory, run_config=config)


def otlp_openai_agents(model, receiver):
    from agents import set_trace_processors
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    provider = _tracing(receiver)
    set_trace_processors([])  # its own would post to OpenAI
    OpenAIAgentsInstrumentor().instrument()
    _openai_agents(model)
    return _otlp(receiver, provider)


def _ai_sdk(model, receiver, folder):
    from langchain_core.utils.function_calling import convert_to_openai_function

    shop = {"modelUrl": model.url, "tracesUrl": f"{receiver.url}/v1/traces"}
    shop |= {"conversations": CONVERSATIONS, "functions": [*map(convert_to_openai_function, TOOLS)]}
    subprocess.run(
        ["node", "--input-type=module"],
        input=Path(__file__).with_name("ai_sdk.mjs").read_bytes(),
        env={"PATH": os.environ["PATH"], "SHOP": json.dumps(shop)},
        cwd=folder,
        check=True,
    )
    return list(map(json.loads, receiver.bodies))


def otlp_ai_sdk_6(model, receiver):
    return _ai_sdk(model, receiver, os.environ["AI_SDK_6"])


def otlp_ai_sdk_7(model, receiver):
    return _ai_sdk(model, receiver, os.environ["AI_SDK_7"])


def otlp_claude_code(model, receiver):
    server = {"command": sys.executable, "args": ["-m", "tests.readers.shop"]}
    server["env"] = {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [
        *(os.environ["CLAUDE_CODE"], "--model", "claude-sonnet-4-5", "--tools", ""),
        *("--system-prompt", "Be brief.", "--allowedTools", "mcp__shop", "--strict-mcp-config"),
        *("--mcp-config", json.dumps({"mcpServers": {"shop": server}}), "--print"),
    ]
    switches = (
        *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_ENABLE_TELEMETRY"),
        *("CLAUDE_CODE_ENHANCED_TELEMETRY_BETA", "OTEL_LOG_USER_PROMPTS", "OTEL_LOG_TOOL_DETAILS"),
    )
    settings = dict.fromkeys(switches, "1") | {
        "ANTHROPIC_API_KEY": "fake",
        "ANTHROPIC_BASE_URL": model.url,
        "OTEL_TRACES_EXPORTER": "otlp",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
    }
    with tempfile.TemporaryDirectory() as home:
        for texts in CONVERSATIONS.values():
            session = str(uuid.uuid4())
            for turn, text in enumerate(texts):
                words = [*command, "--resume" if turn else "--session-id", session]
                env = settings | {"HOME": home}
                subprocess.run(words, input=text.encode(), env=env, cwd=home, check=True)
    return list(map(json.loads, receiver.bodies))


def otlp_litellm(model, receiver):
    import litellm

    provider = _tracing(receiver)
    litellm.callbacks = ["otel"]
    _chat_loop(lambda **call: litellm.completion(**call, api_base=model.url, api_key="fake"))
    time.sleep(2)  # it logs from a thread
    return _otlp(receiver, provider)


def otlp_pydantic_ai(model, receiver):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = _tracing(receiver)
    Agent.instrument_all()
    chat = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=model.url, api_key="fake"))
    agent = Agent(chat, name="shop", instructions="Be brief.", tools=TOOLS)
    for texts in CONVERSATIONS.values():
        history = []
        for text in texts:
            history = agent.run_sync(text, message_history=history).all_messages()
    return _otlp(receiver, provider)


def langsmith(model, receiver):
    """What the tracer posts, as `Client.list_runs` would give it back."""
    from langchain_core.tracers import LangChainTracer
    from langsmith import Client, schemas

    client = Client(api_url=receiver.url, api_key="fake", auto_batch_tracing=False)
    _langgraph(model, LangChainTracer(client=client, project_name="shop"))
    runs = {}
    for body in map(json.loads, receiver.bodies):
        runs.setdefault(body["id"], {}).update({k: v for k, v in body.items() if v is not None})
    return [schemas.Run(**run).model_dump(mode="json") for run in runs.values()]


def litellm(model, receiver):
    """The payload that LiteLLM's S3, GCS and webhook loggers write."""
    import litellm

    payloads = []
    litellm.success_callback = [lambda call, *_: payloads.append(call["standard_logging_object"])]
    _chat_loop(lambda **call: litellm.completion(**call, api_base=model.url, api_key="fake"))
    time.sleep(2)  # it logs from a thread
    return payloads


EXPORTERS = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(otlp_adk, otlp_adk_genai, otlp_adk_legacy, otlp_adk_openinference, otlp_openai_genai),
        *(otlp_openai_openinference, otlp_openai_openllmetry, otlp_langgraph_openinference),
        *(otlp_langgraph_langfuse, otlp_pydantic_ai, langsmith, litellm),
        *(otlp_langgraph_twice, otlp_langgraph_two_vendors, otlp_openai_agents, otlp_litellm),
        *(otlp_ai_sdk_6, otlp_ai_sdk_7, otlp_claude_code),
    )
}


def main(names):
    if len(names) != 1:
        for name in names or EXPORTERS:
            subprocess.run([sys.executable, "-m", __spec__.name, name], check=True)
        return
    os.environ.update(NO_GCE_CHECK="True", LITELLM_LOCAL_MODEL_COST_MAP="True")
    with ScriptedModel() as model, Receiver() as receiver:
        records = EXPORTERS[names[0]](model, receiver)
    text = "".join(json.dumps(record, default=str) + "\n" for record in records)
    text = _LOCAL_PATH.sub("/path", text).replace(f'"{socket.gethostname()}"', '"host"')
    (FOLDER / f"{names[0]}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1:])
