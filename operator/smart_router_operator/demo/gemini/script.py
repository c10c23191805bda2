"""What the scripted model says next, from nothing but the request that it was sent."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from smart_router.protocol import CALL_TOOL, FIND_TOOLS

from ..scenarios import Request, recognise, slots_in

Json = dict[str, Any]

TRANSFER = "transfer_to_agent"
_AGENT_NAME = re.compile(r'Your internal name is "(\w+)"')  # ADK adds this to the instruction
_RELAYED = "For context:"  # how ADK opens another agent's events, which it sends as the user's
_HAND_OVER = "More tools"  # how a hand-over opens; each further line is a declaration


@dataclass(frozen=True)
class Prompt:
    agent: str
    declarations: dict[str, Json]
    handed: dict[str, Json]  # the declarations that the conversation shows as text
    messages: list[str]  # the customer's
    results: list[Json]  # of this agent's calls, in the whole session
    called_this_turn: list[str]
    asked_for: list[str]  # the queries that it gave find_tools


@dataclass(frozen=True)
class Move:
    text: str = ""
    call: str | None = None
    args: Json | None = None
    dispatched: bool = False  # the call goes through call_tool
    missing: str | None = None  # the tool that it needed and was not offered

    def part(self) -> Json:
        if self.dispatched:
            arguments = {"name": self.call, "arguments": self.args}
            return {"functionCall": {"name": CALL_TOOL, "args": arguments}}
        if self.call:
            return {"functionCall": {"name": self.call, "args": self.args}}
        return {"text": self.text}


def read_prompt(body: Json) -> Prompt:
    name = _AGENT_NAME.search(str(body.get("systemInstruction")))
    declarations = {
        declaration["name"]: declaration
        for tool in body.get("tools", [])
        for declaration in tool.get("functionDeclarations", [])
    }
    prompt = Prompt(name[1] if name else "", declarations, {}, [], [], [], [])
    for content in body["contents"]:
        if content.get("role") == "user":
            _read_texts([part["text"] for part in content["parts"] if "text" in part], prompt)
        for part in content["parts"]:
            _read_tool_use(part, prompt)
    return prompt


def _read_texts(texts: list[str], prompt: Prompt) -> None:
    message = ""
    for text in texts:
        if text.startswith(_HAND_OVER):
            prompt.handed.update(
                (one["name"], one) for one in map(json.loads, text.split("\n")[1:])
            )
        else:
            message += text
    if message and not message.startswith(_RELAYED):
        prompt.messages.append(message)
        prompt.called_this_turn.clear()


def _read_tool_use(part: Json, prompt: Prompt) -> None:
    match part:
        case {"functionCall": {"name": name, "args": args}} if name == FIND_TOOLS:
            prompt.asked_for.append(args["query"])
        case {"functionCall": {"name": name, "args": args}} if name == CALL_TOOL:
            prompt.called_this_turn.append(args["name"])
        case {"functionCall": {"name": name}}:
            prompt.called_this_turn.append(name)
        case {"functionResponse": {"name": name, "response": found}} if name == FIND_TOOLS:
            shown = (one for one in found.get("tools", []) if isinstance(one, dict))
            prompt.handed.update((one["name"], one) for one in shown)
        case {"functionResponse": {"response": result}}:
            prompt.results.append(result)


def overlooking(prompt: Prompt, tools: Collection[str]) -> Prompt:
    """The prompt as a model sees it that never calls these tools."""
    own = {k: v for k, v in prompt.declarations.items() if k not in tools}
    return replace(prompt, declarations=own)


def next_move(prompt: Prompt) -> Move:
    request = recognise(prompt.messages[-1]) if prompt.messages else None
    if request is None:
        return Move('I am a script and know only set phrases. Try "Where is my order O-1001?"')
    if request.agent != prompt.agent:
        return _call(TRANSFER, {"agent_name": request.agent}, prompt)
    if prompt.called_this_turn and "error" in prompt.results[-1]:
        return Move(f"Sorry, that did not work. {prompt.results[-1]['error']}")
    pending = [tool for tool in request.calls if tool not in prompt.called_this_turn]
    if pending:
        return _call(pending[0], _known_values(request, prompt), prompt)
    facts = ", ".join(f"{name} {value}" for name, value in _fields(prompt.results[-1]))
    return Move(f"Here is where things stand: {facts}.")


def _call(tool: str, known: Json, prompt: Prompt) -> Move:
    """Like a real model, it can call only what it was shown, and only with values it has seen."""
    dispatched = tool not in prompt.declarations
    if not dispatched:
        schema = prompt.declarations[tool].get("parameters_json_schema", {})
    elif tool in prompt.handed and CALL_TOOL in prompt.declarations:
        schema = prompt.handed[tool].get("parameters", {})
    elif _may_ask_for(tool, prompt):
        return Move(call=FIND_TOOLS, args={"query": tool})
    else:
        return Move("Sorry, I have no way to do that.", missing=tool)
    required = schema.get("required", [])
    if unknown := [name for name in required if name not in known]:
        return Move(f"Could you give me the {unknown[0]}?")
    return Move(call=tool, args={name: known[name] for name in required}, dispatched=dispatched)


def _may_ask_for(tool: str, prompt: Prompt) -> bool:
    """Once, and only for a name that find_tools lists."""
    listed = prompt.declarations.get(FIND_TOOLS, {}).get("description", "").split()
    return tool in listed and tool not in prompt.asked_for


def _known_values(request: Request, prompt: Prompt) -> Json:
    known: Json = {}
    for message in prompt.messages:
        known |= slots_in(message)
    return known | dict(_fields(prompt.results)) | slots_in(prompt.messages[-1]) | request.args


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every named scalar, at any depth."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, name)
    else:
        yield name, value
