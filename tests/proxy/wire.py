"""Each API as its provider speaks it: what the model sees, what is refused, and how it replies.

This shares no code with the product's dialects, so that a mistake there cannot hide here.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

SKIP_SIGNATURE = "skip_thought_signature_validator"
UNPAIRED_REASONING = "Item of type 'reasoning' was provided without its required following item."


class RefusedError(Exception):
    """The provider would answer 400."""


def require(condition, complaint):
    if not condition:
        raise RefusedError(complaint)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    finish: str | None = None  # Gemini's reason
    why: str | None = None  # and its message
    cut_off: bool = False  # by the token limit, in the middle of its calls' arguments
    edit: Callable | None = None  # changes the provider's JSON in place

    def written(self, arguments):
        return json.dumps(arguments)[: -1 if self.cut_off else None]


@dataclass
class Prompt:
    """What the model is shown."""

    declared: list[str]
    loaded: list[str]  # by the API's own means
    pieces: list  # in the order in which a cache would hold them

    @property
    def text(self):
        return json.dumps(self.pieces[1:])

    @property
    def tokens(self):
        return len(json.dumps(self.pieces)) // 4

    @property
    def offered(self):
        """What the model can call. A tool that is given as text is known by its description."""
        dispatches = any(name.endswith("call_tool") for name in self.declared)
        as_text = re.findall(r"Does (\w+)\.", self.text) if dispatches else []
        return {*self.declared, *self.loaded, *as_text}


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _token():
    return secrets.token_hex(12)


def _issued(call_id):
    require("_sr" not in call_id, f"the id {call_id} was not issued here")
    return call_id


def _unmarked(blocks):
    """A cache mark is no part of the prompt, and a text is short for one block."""
    blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks or []
    return [{key: block[key] for key in block if key != "cache_control"} for block in blocks]


class Chat:
    def prompt(self, body, headers):
        declared = [t["function"]["name"] for t in body.get("tools", []) if "function" in t]
        require(len(declared) <= 128, "Invalid 'tools': array too long")
        require(body.get("tools") != [], "Invalid 'tools': empty array")
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        if isinstance(choice := body.get("tool_choice"), dict):
            require(choice["function"]["name"] in declared, "tool_choice names no tool")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message answers no call")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "tool_calls must be followed by tool messages")
                require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array")
                waiting = [_issued(call["id"]) for call in message.get("tool_calls") or []]
                if waiting and body["model"].startswith("gemini"):
                    google = message["tool_calls"][0].get("extra_content", {}).get("google", {})
                    require(google.get("thought_signature"), "missing a thought_signature")
        require(not waiting, "tool_calls must be followed by tool messages")
        return Prompt(declared, [], [body.get("tools"), *body["messages"]])

    def plain(self, reply, prompt, body):
        calls = [
            {
                "id": f"call_{_token()}",
                "type": "function",
                "function": {"name": name, "arguments": reply.written(arguments)},
            }
            for name, arguments in reply.calls
        ]
        if calls and body["model"].startswith("gemini"):
            calls[0]["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
        message = {"role": "assistant", "content": reply.text or None}
        choice = {
            "index": 0,
            "message": message | ({"tool_calls": calls} if calls else {}),
            "finish_reason": "length" if reply.cut_off else "tool_calls" if calls else "stop",
        }
        usage = {"prompt_tokens": prompt.tokens, "completion_tokens": 5}
        return {
            **{"id": f"chatcmpl-{_token()}", "object": "chat.completion", "created": 1},
            **{"model": body["model"], "choices": [choice]},
            "usage": usage | {"total_tokens": prompt.tokens + 5},
        }

    def events(self, whole, body):
        choice = whole["choices"][0]
        counts = body.get("stream_options", {}).get("include_usage")
        head = {key: whole[key] for key in ("id", "created", "model")}
        head |= {"object": "chat.completion.chunk"} | ({"usage": None} if counts else {})
        deltas = [
            {k: v for k, v in choice["message"].items() if k not in ("content", "tool_calls")}
        ]
        deltas += [{"content": half} for half in _halves(choice["message"]["content"])]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            if "function" not in call:
                deltas.append({"tool_calls": [call | {"index": index}]})
                continue
            opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            rest = [{"function": {"arguments": h}} for h in _halves(call["function"]["arguments"])]
            deltas += [{"tool_calls": [piece | {"index": index}]} for piece in [opening, *rest]]
        ends = [None] * len(deltas) + [choice["finish_reason"]]
        for delta, end in zip([*deltas, {}], ends, strict=True):
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]}
        if counts:
            yield head | {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"

    def error_event(self, error):
        return {"error": error}


class Responses:
    def __init__(self):
        self._stored, self._kept = {}, {}  # conversations, and single items
        self._follows = {}  # for each reasoning item, the items that came after it

    def _items(self, body):
        given = body["input"]
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        given = [self._kept[i["id"]] if i.get("type") == "item_reference" else i for i in given]
        if previous := body.get("previous_response_id"):
            require(previous in self._stored, "Previous response not found")
        return [*self._stored.get(previous or body.get("conversation"), []), *given]

    def prompt(self, body, headers):
        items, waiting = self._items(body), []
        declared = [tool["name"] for tool in body.get("tools", []) if tool["type"] == "function"]
        if isinstance(choice := body.get("tool_choice"), dict):
            named = {tool["name"] for tool in choice.get("tools", [choice])}
            require(named <= set(declared), "tool_choice names no tool")
        ids = [item["id"] for item in items if item.get("id")]
        require(len(ids) == len(set(ids)), "Duplicate item found")
        for item, following in pairwise([*items, {}]):
            if item.get("type") == "reasoning":
                # Vercel's AI SDK sends a call back with only its `call_id`.
                name = following.get("id") or following.get("call_id")
                require(name in self._follows[item["id"]], UNPAIRED_REASONING)
            if item.get("type") in ("function_call", "custom_tool_call"):
                waiting.append(_issued(item["call_id"]))
            elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
                require(item["call_id"] in waiting, "No tool call found for function call output")
                waiting.remove(item["call_id"])
        require(
            not waiting, f"No tool output found for function call {min(waiting, default=None)}."
        )
        added = [item for item in items if item.get("type") == "additional_tools"]
        require(body["model"].startswith("gpt-") or not added, "unknown item additional_tools")
        loaded = [tool["name"] for item in added for tool in item["tools"]]
        return Prompt(declared, loaded, [body.get("tools"), body.get("instructions"), *items])

    def plain(self, reply, prompt, body):
        output = [{"type": "reasoning", "id": f"rs_{_token()}", "summary": []}]
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            output += [
                {"type": "message", "id": f"msg_{_token()}", "role": "assistant"}
                | {"status": "completed", "content": content}
            ]
        output += [
            {"type": "function_call", "id": f"fc_{_token()}", "call_id": f"call_{_token()}"}
            | {"name": name, "arguments": reply.written(arguments), "status": "completed"}
            for name, arguments in reply.calls
        ]
        usage = {
            **{"input_tokens": prompt.tokens, "input_tokens_details": {"cached_tokens": 0}},
            **{"output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 0}},
            "total_tokens": prompt.tokens + 5,
        }
        name = f"resp_{_token()}"
        whole = {
            **{"id": name, "object": "response", "created_at": 1, "model": body["model"]},
            **{"status": "completed", "output": output, "usage": usage},
            **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": body.get("tools", [])},
            "store": body.get("store", True),
        }
        if reply.cut_off:
            whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return whole

    def keep(self, whole, body):
        reasoning, *rest = output = whole["output"]
        self._kept |= {item["id"]: item for item in output}
        self._follows[reasoning["id"]] = [
            item[key] for item in rest for key in ("id", "call_id") if key in item
        ]
        self._stored[body.get("conversation") or whole["id"]] = [*self._items(body), *output]

    def error_event(self, error):
        return {"type": "error", "code": error["type"], "message": error["message"], "param": None}

    def events(self, whole, body):
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index}
            events += [(kind, at | fields) for kind, fields in self._item_events(item)]
        for number, (kind, fields) in enumerate([*events, (whole["status"], {"response": whole})]):
            yield {"type": f"response.{kind}", "sequence_number": number} | fields

    @staticmethod
    def _item_events(item):
        of = {"item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
        yield "output_item.added", {"item": item | empty.get(item["type"], {})}
        for part in item.get("content", []):
            of |= {"content_index": 0, "logprobs": []}
            yield "content_part.added", of | {"part": part | {"text": ""}}
            yield from (("output_text.delta", of | {"delta": h}) for h in _halves(part["text"]))
            yield "output_text.done", of | {"text": part["text"]}
            yield "content_part.done", of | {"part": part}
        if item["type"] == "function_call":
            for half in _halves(item["arguments"]):
                yield "function_call_arguments.delta", of | {"delta": half}
            yield "function_call_arguments.done", of | {k: item[k] for k in ("name", "arguments")}
        yield "output_item.done", {"item": item}


class Messages:
    """A model of the 5 series thinks, and binds its thinking to all that came before."""

    def prompt(self, body, headers):
        tools, betas = body.get("tools", []), headers.get("anthropic-beta", "")
        shown = [tool for tool in tools if not tool.get("defer_loading")]
        deferred = [tool for tool in tools if tool.get("defer_loading")]
        require(shown or not tools, "At least one tool must have defer_loading=false")
        require(not any("cache_control" in tool for tool in deferred), "deferred and cached")
        require(body["model"].startswith("claude") or not deferred, "Extra input: defer_loading")
        require(json.dumps(body).count('"cache_control"') <= 4, "too many cache_control blocks")
        lifetimes = [mark.get("ttl", "5m") for _, mark in self.marks(body)]
        require(lifetimes == sorted(lifetimes), "a 1h cache_control must not come after a 5m one")
        declared = [tool["name"] for tool in shown if "input_schema" in tool]
        if name := body.get("tool_choice", {}).get("name"):
            require(name in declared, "tool_choice names no tool")
        binding = body.get("thinking", {}).get("block_binding")
        require(not binding or "thinking-binding-controls" in betas, "Extra input: block_binding")
        pieces, loaded, waiting = [_unmarked(shown), _unmarked(body.get("system"))], [], []
        for message in body["messages"]:
            blocks = _unmarked(message["content"])
            require(blocks, "all messages must have non-empty content")
            results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
            require(results == waiting, "each tool_use needs its tool_result in the next message")
            waiting = [_issued(b["id"]) for b in blocks if b["type"] == "tool_use"]
            for block in blocks:
                loaded += self._loaded_by(block, betas)
                if block["type"] == "thinking" and not binding:
                    require(block["signature"] == self._sign(pieces), "thinking: prefix mismatch")
            pieces.append(message | {"content": blocks})
        require(not waiting, "each tool_use needs its tool_result in the next message")
        require(set(loaded) <= {tool["name"] for tool in deferred}, "Tool reference not found")
        return Prompt(declared, loaded, pieces)

    @staticmethod
    def marks(body):
        """Each cache mark, with its place: "tools", "system" or a message's number."""
        messages = [(number, each["content"]) for number, each in enumerate(body["messages"])]
        places = [("tools", body.get("tools")), ("system", body.get("system")), *messages]
        blocks = [(place, b) for place, held in places if isinstance(held, list) for b in held]
        blocks.append((len(messages) - 1, body))  # the request's own mark is on its last block
        return [(place, b["cache_control"]) for place, b in blocks if b.get("cache_control")]

    def error_event(self, error):
        return {"type": "error", "error": {key: error[key] for key in ("type", "message")}}

    @staticmethod
    def _loaded_by(block, betas):
        if block["type"] == "tool_addition":
            require("mid-conversation-tool-changes" in betas, "Extra input: tool_addition")
            return [block["tool"]["name"]]
        inner = block.get("content") if block["type"] == "tool_result" else None
        inner = inner if isinstance(inner, list) else []
        return [each["tool_name"] for each in inner if each["type"] == "tool_reference"]

    @staticmethod
    def _sign(pieces):
        return hashlib.sha256(json.dumps(pieces, sort_keys=True).encode()).hexdigest()

    def plain(self, reply, prompt, body):
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": self._sign(prompt.pieces)}
        content = [thinking] if "-5-5" in body["model"] else []
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        content += [
            {"type": "tool_use", "id": f"toolu_{_token()}", "name": name, "input": arguments}
            for name, arguments in reply.calls
        ]
        ending = "tool_use" if reply.calls else "end_turn"
        return {
            **{"id": f"msg_{_token()}", "type": "message", "role": "assistant"},
            **{"model": body["model"], "content": content, "stop_sequence": None},
            "stop_reason": "max_tokens" if reply.cut_off else ending,
            "usage": {"input_tokens": prompt.tokens, "output_tokens": 5},
        }

    def events(self, whole, body):
        usage = whole["usage"]
        at_the_end = {key: usage[key] for key in ("output_tokens", "iterations") if key in usage}
        at_first = {key: usage[key] for key in usage if key not in at_the_end} | {
            "output_tokens": 1
        }
        begun = whole | {"content": [], "stop_reason": None, "usage": at_first}
        yield {"type": "message_start", "message": begun}
        for index, block in enumerate(whole["content"]):
            if "input" in block:
                empty, halves = {"input": {}}, _halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
            else:
                keys = [key for key in ("text", "thinking", "signature") if key in block]
                empty = dict.fromkeys(keys, "")
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield {"type": "ping"}
            yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": at_the_end}
        yield {"type": "message_stop"}


class Gemini:
    def prompt(self, body, headers):
        groups = [tool.get("functionDeclarations") for tool in body.get("tools", [])]
        require([] not in groups, "a tool must have one initialized field")
        declared = [function["name"] for group in groups for function in group or []]
        require(len(declared) <= 512, "At most 512 function declarations can be specified.")
        require(not (declared and body.get("cachedContent")), "cachedContent forbids tools")
        config = body.get("toolConfig", {}).get("functionCallingConfig", {})
        require(set(config.get("allowedFunctionNames", [])) <= set(declared), "not declared")
        waiting = []
        for content in body["contents"]:
            parts = content["parts"]
            results = [p["functionResponse"]["name"] for p in parts if "functionResponse" in p]
            require(results == waiting, "function responses must match the function calls")
            calls = [part for part in parts if "functionCall" in part]
            if calls:
                signature = calls[0].get("thoughtSignature")
                require(signature in ("c2lnbmVk", SKIP_SIGNATURE), "missing a thought_signature")
            waiting = [part["functionCall"]["name"] for part in calls]
        require(not waiting, "function responses must match the function calls")
        return Prompt(
            declared, [], [body.get("tools"), body.get("systemInstruction"), *body["contents"]]
        )

    def plain(self, reply, prompt, body):
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls]
        calls[:1] = [first | {"thoughtSignature": "c2lnbmVk"} for first in calls[:1]]
        parts = [{"text": reply.text}] * bool(reply.text) + calls
        candidate = {"content": {"role": "model", "parts": parts}} if parts else {}
        candidate |= {"finishMessage": reply.why} if reply.why else {}
        ending = "MAX_TOKENS" if reply.cut_off else reply.finish or "STOP"
        return {
            "candidates": [candidate | {"finishReason": ending}],
            "usageMetadata": {"promptTokenCount": prompt.tokens, "candidatesTokenCount": 5},
            "modelVersion": "gemini-3.5-flash",
        }

    def events(self, whole, body):
        candidate = whole["candidates"][0]
        for part in candidate.get("content", {}).get("parts", []):
            for piece in [{"text": half} for half in _halves(part.get("text"))] or [part]:
                yield {"candidates": [{"content": {"role": "model", "parts": [piece]}}]}
        closing = {"content": {"role": "model", "parts": [{"text": ""}]}}
        yield whole | {"candidates": [candidate | closing]}

    def error_event(self, error):
        return {"error": {"code": error["code"], "message": error["message"]}}


def sse(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
