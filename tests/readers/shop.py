"""Two model-written conversations with a shop. Every exporter logs these, so all must agree."""

import json

from tests.support.model_server import LoopbackServer, as_json

CONVERSATIONS = {"first": ["Where is order 7?", "Cancel it"], "second": ["Will it rain?"]}
CALLS = {
    "Where is order 7?": ("get_order", {"order_id": "7"}),
    "Cancel it": ("cancel_order", {"order_id": "7"}),
    "Will it rain?": ("get_weather", {"city": "Oslo"}),
}
TOLD = [[(text, [CALLS[text][0]]) for text in texts] for texts in CONVERSATIONS.values()]
PROMPT, CACHED, OUTPUT, THOUGHTS = 2000, 1024, 20, 5
_ECHOED = ("instructions", "tools")  # by the Responses API


def get_order(order_id: str) -> str:
    """Looks up an order."""
    return "open"


def cancel_order(order_id: str) -> str:
    """Cancels an order."""
    return "cancelled"


def get_weather(city: str) -> str:
    """Gives the forecast."""
    return "rain"


TOOLS = [get_order, cancel_order, get_weather]


class ScriptedModel(LoopbackServer):
    """Speaks the four model APIs. It calls one tool for each message."""

    def __init__(self):
        super().__init__()
        self._answered = 0

    def answer(self, method, path, raw):
        if method != "POST" or "count_tokens" in path:
            return as_json({}, 404)
        body = json.loads(raw)
        self._answered += 1
        entries = body.get("contents") or body.get("input") or body["messages"]
        last = json.dumps([each for each in entries if each.get("role") != "system"][-1])
        call = next((call for text, call in CALLS.items() if text in last), None)
        if "/messages" in path:
            return 200, "text/event-stream", self._claudes_stream(call)
        if "input" in body:
            return as_json(self._responses(call) | {key: body[key] for key in _ECHOED})
        return as_json(self._gemini(call) if "contents" in body else self._chat(call))

    def _claudes_stream(self, call):
        """For Claude Code, which has the tools from an MCP server."""
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{self._answered}", "input": {}}
            block["name"] = f"mcp__shop__{call[0]}"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        usage = {"input_tokens": PROMPT + self._answered - CACHED, "output_tokens": OUTPUT}
        usage["cache_read_input_tokens"] = CACHED
        message = {"id": f"msg_{self._answered}", "type": "message", "role": "assistant"}
        message |= {"model": "claude-sonnet-4-5", "content": [], "usage": usage}
        ending = {"stop_reason": "tool_use" if call else "end_turn"}
        events = {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": ending, "usage": usage},
            "message_stop": {},
        }
        data = {kind: json.dumps({"type": kind} | event) for kind, event in events.items()}
        return "".join(f"event: {kind}\ndata: {text}\n\n" for kind, text in data.items()).encode()

    def _responses(self, call):
        text = {"type": "output_text", "text": "Done.", "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
        if call:
            item = {"type": "function_call", "call_id": f"call_{self._answered}", "name": call[0]}
            item["arguments"] = json.dumps(call[1])
        return {
            "id": f"resp_{self._answered}",
            "object": "response",
            "model": "gpt-4o-2024-08-06",
            "output": [item | {"id": f"item_{self._answered}", "status": "completed"}],
            "usage": {
                "input_tokens": PROMPT + self._answered,
                "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
                "output_tokens": OUTPUT + THOUGHTS,
                "output_tokens_details": {"reasoning_tokens": THOUGHTS},
                "total_tokens": PROMPT + self._answered + OUTPUT + THOUGHTS,
            },
        }

    def _gemini(self, call):
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
        return {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "modelVersion": "gemini-3.5-flash",
            "usageMetadata": {
                "promptTokenCount": PROMPT + self._answered,
                "cachedContentTokenCount": CACHED,
                "candidatesTokenCount": OUTPUT,
                "thoughtsTokenCount": THOUGHTS,
                "totalTokenCount": PROMPT + self._answered + OUTPUT + THOUGHTS,
            },
        }

    def _chat(self, call):
        message, reason = {"role": "assistant", "content": "Done."}, "stop"
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            calls = [{"id": f"call_{self._answered}", "type": "function", "function": function}]
            message, reason = message | {"content": None, "tool_calls": calls}, "tool_calls"
        return {
            "id": f"chatcmpl-{self._answered}",
            "object": "chat.completion",
            "created": 1769851800 + self._answered,
            "model": "gpt-4o-2024-08-06",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": PROMPT + self._answered,
                "prompt_tokens_details": {"cached_tokens": CACHED},
                "completion_tokens": OUTPUT + THOUGHTS,
                "completion_tokens_details": {"reasoning_tokens": THOUGHTS},
                "total_tokens": PROMPT + self._answered + OUTPUT + THOUGHTS,
            },
        }


async def adk_traffic(model, service=None, app="shop"):
    """Runs the conversations as the user `ann`, and returns ADK's sessions."""
    from google.adk.agents import LlmAgent
    from google.adk.models.google_llm import Gemini
    from google.adk.runners import Runner
    from google.adk.sessions import InMemorySessionService
    from google.genai import types

    login = {"api_key": "fake", "vertexai": False}
    gemini = Gemini(model="gemini-3.5-flash", base_url=model.url, client_kwargs=login)
    agent = LlmAgent(name="shop", model=gemini, instruction="Be brief.", tools=TOOLS)
    service = service or InMemorySessionService()
    runner = Runner(app_name=app, agent=agent, session_service=service)
    sessions = []
    for name, texts in CONVERSATIONS.items():
        who = {"user_id": "ann", "session_id": name}
        await service.create_session(app_name=app, **who)
        for text in texts:
            async for _ in runner.run_async(**who, new_message=types.UserContent(text)):
                pass
        sessions.append(await service.get_session(app_name=app, **who))
    return sessions


def serve_tools():
    """As an MCP server on standard input."""
    import mcp.server

    server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)("shop")
    for tool in TOOLS:
        server.add_tool(tool)
    server.run()


if __name__ == "__main__":
    serve_tools()
