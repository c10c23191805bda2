"""A plain agent loop on each provider's own client, which knows nothing of the proxy."""

import json
import ssl
from contextlib import suppress
from functools import cache

import anthropic
import httpx
import openai
from google import genai
from google.genai import errors, types

MENU = ["find_order", "cancel_order"]
NAMES = [*MENU, "refund_order", "send_invoice", "reset_password", "track_parcel"]
PROPERTIES = {"id": {"type": "string"}, "count": {"type": "integer"}, "note": {"type": "string"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["id"]}
KEY = "sk-not-a-real-key"
PICTURE = "cGljdHVyZQ=="


class StreamError(Exception):
    """An error event that the client's library hands on like any other."""


API_ERRORS = (openai.APIError, anthropic.APIError, errors.APIError, StreamError)


@cache
def _http(library):
    """Shared, because a new client spends most of a test's time on loading certificates."""
    return library.DefaultHttpxClient(trust_env=False) if library else httpx.Client(trust_env=False)


def gemini_client(url, key, *, vertex=False, **options):
    unused = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    options |= {"base_url": url, "httpx_client": _http(None), "client_args": {"verify": unused}}
    options |= {"async_client_args": {"verify": unused, "ssl": unused}}
    return genai.Client(vertexai=vertex, api_key=key, http_options=options)


def specs_of(names):
    return [{"name": name, "description": f"Does {name}."} for name in names]


def _parsed(arguments):
    """Those of a free-form call, or of one that was cut off, stay text."""
    with suppress(ValueError):
        return json.loads(arguments)
    return arguments


class Agent:
    model: str
    user_fields = ()  # where a request can say who its user is

    def __init__(self, url, *, stream=False, headers=None, names=NAMES, model=None):
        self.url, self.stream, self.headers = url, stream, headers or {}
        self.model = model or self.model
        self.key = KEY
        self.instruction = "You help the customers of a shop."
        self.specs = specs_of(names)
        self.other_tools = []  # in the API's own words
        self.enders = ()  # the tools whose call ends a run
        self.options = {}
        self.history = []
        self.ran = []  # of (name, arguments)
        self.call_ids = []
        self.usage = []  # of each reply, in the API's own words
        self.ending = None  # of the last reply: "stop", "length" or the API's own word

    def say(self, text):
        """Plays one turn, and returns all that the model said in it."""
        self.add_user(text)
        return self.resume()

    def show_picture(self):
        self.add_user(self.picture)
        return self.resume()

    def resume(self):
        """Goes on from where the conversation stands, as a client that tries again does."""
        said = ""
        while True:
            words, calls = self.ask()
            said += words
            self.ran += [(name, arguments) for _, name, arguments in calls]
            self.call_ids += [call_id for call_id, _, _ in calls]
            if calls:
                self.add_results(calls)
            if not calls or any(name in self.enders for _, name, _ in calls):
                return said

    def add_user(self, content):
        self.history.append({"role": "user", "content": content})

    def name_session(self, name):
        self.headers["x-session-id"] = name

    def name_user(self, field, name):
        self.options[field] = name

    def require_a_call(self):
        self.options["tool_choice"] = "required"

    def _end(self, found, usual, cut_off):
        self.ending = {usual: "stop", cut_off: "length"}.get(found, found)

    def _client(self, library, kind, url):
        settings = {"api_key": self.key, "max_retries": 0, "default_headers": self.headers}
        return kind(base_url=url, http_client=_http(library), **settings)

    def _openai(self):
        return self._client(openai, openai.OpenAI, f"{self.url}/v1")


class ChatAgent(Agent):
    model = "gpt-5.4"
    user_fields = ("user", "safety_identifier")
    picture = ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},)
    asks_for_counts = False  # in a stream

    def force(self, name):
        self.options["tool_choice"] = {"type": "function", "function": {"name": name}}

    def ask(self):
        tools = [{"type": "function", "function": s | {"parameters": SCHEMA}} for s in self.specs]
        messages = [{"role": "system", "content": self.instruction}, *self.history]
        # As `extra_body`, which the library sends without first walking through its types.
        body = {"messages": messages, "tools": tools + self.other_tools, **self.options}
        ask = {"model": self.model, "messages": [], "extra_body": body}
        if self.stream:
            body |= {"stream_options": {"include_usage": True}} if self.asks_for_counts else {}
            with self._openai().chat.completions.stream(**ask) as stream:
                completion = stream.until_done().current_completion_snapshot
            assert self.asks_for_counts or completion.usage is None
        else:
            completion = self._openai().chat.completions.create(**ask)
        self.usage += [completion.usage.to_dict()] if completion.usage else []
        (choice,) = completion.choices
        written = [self._as_sent(call.to_dict()) for call in choice.message.tool_calls or []]
        self._end(choice.finish_reason, "tool_calls" if written else "stop", "length")
        entry = {"role": "assistant", "content": choice.message.content}
        entry |= choice.message.model_extra or {}
        self.history.append(entry | ({"tool_calls": written} if written else {}))
        calls = [(call["id"], *call[call["type"]].values()) for call in written]
        return entry["content"] or "", [(i, name, _parsed(text)) for i, name, text in calls]

    @staticmethod
    def _as_sent(call):
        inner = call[call["type"]]
        inner = {key: inner[key] for key in ("name", "arguments", "input") if key in inner}
        kept = {key: call[key] for key in ("id", "type", "extra_content") if key in call}
        return kept | {call["type"]: inner}

    def add_results(self, calls):
        self.history += [{"role": "tool", "tool_call_id": c[0], "content": "ok"} for c in calls]

    @property
    def prompt_tokens(self):
        return sum(usage["prompt_tokens"] for usage in self.usage)


class ResponsesAgent(Agent):
    model = "gpt-5.4"
    user_fields = ("user", "safety_identifier")
    picture = ({"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"},)

    def force(self, name):
        self.options["tool_choice"] = {"type": "function", "name": name}

    def ask(self):
        tools = [{"type": "function", **spec, "parameters": SCHEMA} for spec in self.specs]
        tools += self.other_tools
        body = {"instructions": self.instruction, "tools": tools, "input": self.history}
        ask = {"model": self.model, "extra_body": body | self.options}
        if self.stream:
            events = list(self._openai().responses.create(**ask, stream=True))
            if events[-1].type in ("error", "response.failed"):
                raise StreamError(events[-1].to_json())
            response = events[-1].response
            self._check(events, response)
            response.id = events[0].response.id  # as LangChain takes it
        else:
            response = self._openai().responses.create(**ask)
        echoed = {getattr(tool, "name", None) for tool in response.tools}
        assert echoed <= {tool.get("name") for tool in tools}
        self.usage.append(response.usage.to_dict())
        self._end(response.status, "completed", "incomplete")
        self.keep(response)
        items = [item.to_dict() for item in response.output]
        self._kinds = {item["call_id"]: item["type"] for item in items if "call_id" in item}
        return response.output_text, [self._call(item) for item in items if "call_id" in item]

    @staticmethod
    def _call(item):
        name = ".".join(filter(None, [item.get("namespace"), item["name"]]))
        return item["call_id"], name, _parsed(item.get("arguments") or item.get("input", ""))

    @staticmethod
    def _check(events, response):
        assert [event.sequence_number for event in events] == list(range(len(events)))
        done = [event for event in events if event.type == "response.output_item.done"]
        assert [(event.output_index, event.item) for event in done] == [*enumerate(response.output)]
        for index, item in enumerate(response.output):
            deltas = [e.delta for e in events if hasattr(e, "delta") and e.output_index == index]
            assert item.type != "function_call" or "".join(deltas) == item.arguments

    def keep(self, response):
        self.history += [item.model_dump(exclude_none=True) for item in response.output]

    def add_results(self, calls):
        for call_id, _, _ in calls:
            kind = f"{self._kinds[call_id]}_output"
            self.history.append({"type": kind, "call_id": call_id, "output": "ok"})

    @property
    def prompt_tokens(self):
        return sum(usage["input_tokens"] for usage in self.usage)


class ResumingAgent(ResponsesAgent):
    def keep(self, response):
        self.history, self.options["previous_response_id"] = [], response.id


class ConversationAgent(ResponsesAgent):
    def ask(self):
        self.options["conversation"] = f"conv_{id(self)}"
        return super().ask()

    def keep(self, response):
        self.history = []


class MessagesAgent(Agent):
    model = "claude-opus-5-5"
    user_fields = ("metadata.user_id",)
    picture = (
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}},
    )
    marks_its_tools = True

    def force(self, name):
        self.options["tool_choice"] = {"type": "tool", "name": name}

    def require_a_call(self):
        self.options["tool_choice"] = {"type": "any"}

    def name_user(self, field, name):
        self.options["metadata"] = {"user_id": name}

    def ask(self):
        client = self._client(anthropic, anthropic.Anthropic, self.url)
        tools = [spec | {"input_schema": SCHEMA} for spec in self.specs]
        tools[-1] |= {"cache_control": {"type": "ephemeral"}} if self.marks_its_tools else {}
        body = {"system": self.instruction, "tools": tools + self.other_tools}
        body |= {"messages": self.history, **self.options}
        ask = {"model": self.model, "max_tokens": 99, "messages": [], "extra_body": body}
        if self.stream:
            with client.messages.stream(**ask) as stream:
                ends = [event.usage.to_dict() for event in stream if event.type == "message_delta"]
                message = stream.get_final_message()
            assert len(ends) == 1
        else:
            message, ends = client.messages.create(**ask), [{}]
        self.usage.append(message.usage.to_dict() | ends[0])
        blocks = [block.model_dump(exclude_none=True) for block in message.content]
        self.history.append({"role": "assistant", "content": blocks})
        calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        self._end(message.stop_reason, "tool_use" if calls else "end_turn", "max_tokens")
        return "".join(block.get("text", "") for block in blocks), calls

    def add_results(self, calls):
        results = [{"type": "tool_result", "tool_use_id": c[0], "content": "ok"} for c in calls]
        self.history.append({"role": "user", "content": results})

    @property
    def prompt_tokens(self):
        kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return sum(usage.get(kind) or 0 for usage in self.usage for kind in kinds)


class GeminiAgent(Agent):
    model = "gemini-3.5-flash"
    vertex = False
    ends_once = True  # only a stream's last chunk may have a finish reason
    picture = types.Part.from_bytes(data=b"picture", mime_type="image/png")

    def force(self, name):
        calling = {"mode": "ANY", "allowed_function_names": [name]}
        self.options["tool_config"] = {"function_calling_config": calling}

    def require_a_call(self):
        self.options["tool_config"] = {"function_calling_config": {"mode": "ANY"}}

    def add_user(self, content):
        self.history.append(types.UserContent(content))

    def ask(self):
        if getattr(self, "_made_for", None) != (self.url, self.key):
            self._gemini = gemini_client(
                self.url, self.key, vertex=self.vertex, headers=self.headers
            )
            self._made_for = self.url, self.key
        functions = [spec | {"parameters_json_schema": SCHEMA} for spec in self.specs]
        config = {"system_instruction": self.instruction, **self.options}
        config["tools"] = [{"function_declarations": functions}, *self.other_tools]
        config["automatic_function_calling"] = {"disable": True}
        ask = {"model": self.model, "contents": self.history, "config": config}
        if self.stream:
            chunks = list(self._gemini.models.generate_content_stream(**ask))
        else:
            chunks = [self._gemini.models.generate_content(**ask)]
        *earlier, ending = [chunk.candidates[0].finish_reason for chunk in chunks]
        assert not (self.ends_once and any(earlier))
        self._end(ending, "STOP", "MAX_TOKENS")
        self.usage.append(chunks[-1].usage_metadata.model_dump(exclude_none=True))
        parts = [part for chunk in chunks for part in chunk.parts or [] if part.text != ""]
        self.history += [types.ModelContent(parts)] if parts else []
        calls = [(c.id, c.name, c.args) for part in parts if (c := part.function_call)]
        return "".join(part.text or "" for part in parts), calls

    def add_results(self, calls):
        results = [types.Part.from_function_response(name=c[1], response={"ok": 1}) for c in calls]
        self.history.append(types.UserContent(results))

    @property
    def prompt_tokens(self):
        kinds = ("prompt_token_count", "tool_use_prompt_token_count")
        return sum(usage.get(kind, 0) for usage in self.usage for kind in kinds)


class VertexAgent(GeminiAgent):
    vertex = True
