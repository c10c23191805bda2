"""An ADK agent on the real Runner, with the same handles as the other agents."""

import asyncio
import secrets
from functools import cache

import anthropic
import httpx
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.models.google_llm import Gemini
from google.adk.sessions import InMemorySessionService
from google.genai import types

from smart_router.protocol import Tool
from tests.proxy.agents import SCHEMA, GeminiAgent, gemini_client
from tests.support.agents import Chat, Declared


@cache
def _loop():
    return asyncio.new_event_loop()


def run(work):
    return _loop().run_until_complete(work)


@cache
def _http(library):
    return (library.DefaultAsyncHttpxClient if library else httpx.AsyncClient)(trust_env=False)


class _AgentsTool(Declared):
    def __init__(self, spec, agent):
        super().__init__(Tool(**spec, parameters=SCHEMA))
        self._agent = agent

    async def run_async(self, *, args, tool_context):
        tool_context.actions.skip_summarization = self.name in self._agent.enders or None
        return {"ok": 1}


class AdkAgent(GeminiAgent):
    user_fields = ("user_id",)

    def __init__(self, url, **settings):
        super().__init__(url, **settings)
        self.plugins, self.sessions = [], InMemorySessionService()
        self.session, self.user = secrets.token_hex(4), "ann"
        self.settings, self.app = {}, {}  # for the LlmAgent and the App
        self.events = []

    def name_session(self, name):
        self.session = name

    def name_user(self, field, name):
        self.user = name

    def add_user(self, content):
        self._message = types.UserContent(content)

    def llm(self):
        if self.model.startswith("claude"):
            settings = {"api_key": self.key, "max_retries": 0, "http_client": _http(anthropic)}
            client = anthropic.AsyncAnthropic(base_url=self.url, **settings)
            return AnthropicLlm(model=self.model, client=client)
        client = gemini_client(self.url, self.key, httpx_async_client=_http(None))
        return Gemini(model=self.model, client=client)

    def llm_agent(self, name="shop", **settings):
        return LlmAgent(
            name=name,
            model=self.llm(),
            instruction=self.instruction,
            tools=[*(_AgentsTool(spec, self) for spec in self.specs), *self.other_tools],
            generate_content_config=types.GenerateContentConfig(**self.options),
            **settings,
        )

    def resume(self):
        chat = Chat(self.llm_agent(**self.settings), self.plugins, self.sessions, **self.app)
        config = RunConfig(streaming_mode=StreamingMode.SSE if self.stream else StreamingMode.NONE)
        events = self.ask(chat.say(self._message, self.session, self.user, run_config=config))
        self.history += [event.content for event in events]
        whole = [event for event in events if not event.partial]
        self.events += whole
        self.usage += [
            e.usage_metadata.model_dump(exclude_none=True) for e in whole if e.usage_metadata
        ]
        self.ran += [(call.name, call.args) for e in whole for call in e.get_function_calls()]
        self._end(whole[-1].error_code or whole[-1].finish_reason or "STOP", "STOP", "MAX_TOKENS")
        parts = [part for event in whole if event.content for part in event.content.parts or []]
        return "".join(part.text or "" for part in parts if not part.thought)

    def ask(self, turn):
        """ADK has its own loop, so this is a whole turn."""
        return run(turn)
