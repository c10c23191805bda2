"""The APIs that every scenario runs over. Another API is one more row."""

from dataclasses import dataclass

import pytest

from tests.proxy import agents
from tests.scenarios.adk_agent import AdkAgent


@dataclass(frozen=True)
class Row:
    name: str
    api: str  # as the history names it
    agent: type
    model: str
    native: bool = False  # the API itself can load a tool in mid-conversation
    binds: bool = False  # the model refuses thinking whose prefix has changed
    stored: bool = False  # the provider holds the conversation

    @property
    def proxied(self):
        return self.api != "adk"

    @property
    def leaves_a_trace(self):
        """Whether a conversation shows that it was routed. Gemini's calls have no ids to tag."""
        return self.api != "gemini"

    @property
    def family(self):
        return self.model.partition("-")[0]


CLAUDE, GEMINI, GPT = "claude-opus-5-5", "gemini-3.5-flash", "gpt-5.4"
ROWS = [
    Row("chat", "chat", agents.ChatAgent, GPT),
    Row("responses", "responses", agents.ResponsesAgent, GPT, native=True),
    Row("messages", "messages", agents.MessagesAgent, CLAUDE, native=True, binds=True),
    Row("gemini", "gemini", agents.GeminiAgent, GEMINI),
    Row("adk", "adk", AdkAgent, GEMINI),
]
# The same APIs, with another model or another way to hold the conversation.
VARIANTS = [
    Row("gemini_by_chat", "chat", agents.ChatAgent, GEMINI),
    Row("own_responses", "responses", agents.ResponsesAgent, "qwen"),
    Row("resuming", "responses", agents.ResumingAgent, GPT, native=True, stored=True),
    Row("conversation", "responses", agents.ConversationAgent, GPT, native=True, stored=True),
    Row("older_claude", "messages", agents.MessagesAgent, "claude-sonnet-4-5", native=True),
    Row("own_messages", "messages", agents.MessagesAgent, "qwen"),
    Row("vertex", "gemini", agents.VertexAgent, GEMINI),
    Row("adk_claude", "adk", AdkAgent, CLAUDE, binds=True),
]


def on(*, variants=False, stream=(False, True), **traits):
    """Narrows a scenario to the rows with these traits. A tuple allows each of its values.

    An API with no such row is played by its first variant that has them. `variants` adds them all.
    """

    def allowed(values):
        return values if isinstance(values, tuple) else (values,)

    rows = []
    for row in ROWS + VARIANTS:
        fits = all(getattr(row, trait) in allowed(values) for trait, values in traits.items())
        if fits and (variants or row.api not in [each.api for each in rows]):
            rows.append(row)
    assert rows, f"no row has {traits}"
    cases = [
        pytest.param(row, streams, id=f"{row.name}-{'streamed' if streams else 'plain'}")
        for row in rows
        for streams in allowed(stream)
    ]
    return pytest.mark.on(cases=cases)
