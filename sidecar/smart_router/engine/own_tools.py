"""The two tools that we add for the model, and that the agent never sees.

Changing the declarations in mid-session loses the cached prefix. So a tool is *handed over*: its
declaration goes at the end of the conversation as text, and the model calls it through the fixed
tool `call_tool`. With `find_tools` the model asks for a tool that nobody foresaw.

The words here are part of every routed prompt. Changing them changes the prefix of open sessions.
"""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from smart_router.engine.conversation import ToolCall, Toolset, compact
from smart_router.engine.state import Answer
from smart_router.protocol import CALL_TOOL, FIND_TOOLS, Tool

# tests/real_model/wording.py tries these beside other wordings.
_FINDS = "Gets you more tools. Call it before you say that you cannot do something."
_CALLS = "Calls a tool whose declaration is given in the conversation."
_HANDS = "More tools, to use through {}:"

# About 6,000 tokens, or 1,000 names. A longer list is given as groups.
MOST_LISTED_CHARACTERS = 24_000
_MOST_NAMED = 32
_MOST_PROBLEMS = 16
_NOT_IN_A_NAME = re.compile(r"[^\w.:/&-]+")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def dispatcher_name(tools: Toolset) -> str:
    """An agent's own `call_tool` keeps its name."""
    name = CALL_TOOL
    while tools.has(name):
        name = f"router_{name}"
    return name


@lru_cache(maxsize=8)
def call_tool(name: str = CALL_TOOL) -> Tool:
    # Without additionalProperties, a constrained decoder can only write an empty object.
    arguments = {"type": "object", "additionalProperties": True}
    return Tool(
        name=name,
        description=_CALLS,
        parameters={
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": arguments},
            "required": ["name", "arguments"],
        },
    )


@lru_cache(maxsize=64)
def find_tools(listed: frozenset[str], has_more: bool = False) -> Tool:
    """It lists the names, because a model does not ask for what it cannot see."""
    query = {"type": "string", "description": "The tools' names, or what you need to do."}
    names = f" {'Some' if has_more else 'These'} exist: {_listing(sorted(listed))}"
    return Tool(
        name=FIND_TOOLS,
        description=_FINDS + (names if listed else ""),
        parameters={"type": "object", "properties": {"query": query}, "required": ["query"]},
    )


def _listing(names: list[str]) -> str:
    if len(whole := " ".join(names)) <= MOST_LISTED_CHARACTERS:
        return whole
    groups = Counter(re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)[0] for name in names)
    text = " ".join(f"{start}*({count})" for start, count in groups.most_common())
    if len(text) <= MOST_LISTED_CHARACTERS:
        return text
    return f"{text[:MOST_LISTED_CHARACTERS].rpartition(' ')[0]} and more"


def hand_over_text(tools: Iterable[Tool], dispatcher: str = CALL_TOOL) -> str:
    lines = (compact(_declaration(tool)) for tool in tools)
    return "\n".join([_HANDS.format(dispatcher), *lines])


def result_of(answer: Answer, tools: Toolset, dispatcher: str | None) -> dict[str, Any]:
    """Without a `dispatcher` the tools are declared or loaded, so their names are enough."""
    given = [tools.functions[name] for name in answer.tools if name in tools.functions]
    fields = {
        "error": answer.error,
        "tools": [_declaration(tool) if dispatcher else tool.name for tool in given],
        "call_through": dispatcher if given else None,
        "already_declared": answer.declared,
    }
    return {key: value for key, value in fields.items() if value} or {"tools": []}


def _declaration(tool: Tool) -> dict[str, Any]:
    return tool.model_dump(exclude={"response"}, exclude_defaults=True)


def as_dispatched(call: ToolCall, dispatcher: str) -> ToolCall:
    """The `call_tool` call that makes this one."""
    return ToolCall(call.id, dispatcher, {"name": call.name, "arguments": call.parsed()})


def read_dispatch(written: dict[str, Any]) -> tuple[str, object]:
    """The name and arguments in a `call_tool` call. Some models write the arguments as text."""
    arguments = written.get("arguments")
    if arguments is None:
        arguments = {key: each for key, each in written.items() if key not in ("name", "arguments")}
    return str(written.get("name", "")), ToolCall("", "", arguments).parsed()


def query_in(call: ToolCall) -> str | None:
    """What a search asks for, under whichever key. Some models search through `call_tool`."""
    name, arguments = call.name, call.parsed()
    if name != FIND_TOOLS and isinstance(arguments, dict):
        name, arguments = read_dispatch(arguments)
    if name != FIND_TOOLS:
        return None
    return " ".join(map(str, arguments.values() if isinstance(arguments, dict) else [arguments]))


def named_in(query: str, names: Collection[str]) -> tuple[list[str], bool]:
    """The tools that a query names, and whether it says anything else."""
    words = [word for each in _NOT_IN_A_NAME.split(query) if (word := each.strip(".:"))]
    named = [word for word in words if word in names]
    return list(dict.fromkeys(named))[:_MOST_NAMED], len(named) < len(words) or not named


def likeliest(names: Iterable[str], text: str) -> list[str]:
    """With no router to ask: the tools whose names share words with the text, best first."""
    said = _words(text)
    shared = ((-len(said & _words(name)), name) for name in names)
    return [name for count, name in sorted(shared) if count]


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}


def unwrap(
    call: ToolCall, tools: Toolset, unseen: Collection[str], tried: Collection[str]
) -> ToolCall | Answer:
    """The real call inside a `call_tool` call, or what to tell the model.

    Nobody checks a declared tool's arguments for the agent, and many tools take more than their
    schema says. So we check them only if the model has not seen the declaration, or the provider
    would have guaranteed them, and not again for a tool that has been `tried`.
    """
    written = call.parsed()
    name, arguments = read_dispatch(written) if isinstance(written, dict) else ("", None)
    answer = Answer(id=call.id, name=call.name)
    if name not in tools.functions or not isinstance(written, dict):
        alike = difflib.get_close_matches(name[:200], tools.functions)
        hint = f" Did you mean {' or '.join(alike)}?" if alike else ""
        return answer.model_copy(update={"error": f"No tool has that name.{hint}"})
    schema = tools.functions[name].parameters or {}
    # A tool ignores what it does not know, so `{"name": …, "args": …}` would run it with nothing.
    flat = schema.get("properties") or () if written.get("arguments") is None else ()
    if not isinstance(arguments, dict) or written.keys() - {"name", "arguments", *flat}:
        problem = 'the arguments must all be inside "arguments", as an object'
    elif name in tried or not (name in unseen or name in tools.strict):
        return ToolCall(call.id, name, arguments)
    elif misfits := _misfits(arguments, schema):
        problem = f"these do not fit its declaration: {', '.join(misfits)}"
    else:
        return ToolCall(call.id, name, arguments)
    error = f"{name} was not run, because {problem}."
    return answer.model_copy(update={"error": error, "tools": [name]})


def _misfits(arguments: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    """The parameters that are missing or wrong. It never quotes what the model wrote."""
    from referencing import Registry

    required = schema.get("required") or ()
    # Models write null for an argument that they mean to leave out.
    given = {key: each for key, each in arguments.items() if each is not None or key in required}
    try:
        # An empty registry, so that a `$ref` to a URL is never fetched.
        found = _validator()(schema, registry=Registry()).iter_errors(given)
        errors = [error for error in islice(found, _MOST_PROBLEMS) if not _is_allowed_null(error)]
    except Exception:  # a schema that cannot be checked must not stop the call
        return []
    wrong = {error.path[0] for error in errors if error.path} | {*required} - given.keys()
    named = [name for name in schema.get("properties") or () if name in wrong]
    return (named or ["the arguments"]) if errors else []


def _is_allowed_null(error: Any) -> bool:
    """`nullable` is OpenAPI's and Gemini's word, which JSON Schema lacks."""
    return error.instance is None and isinstance(error.schema, dict) and "nullable" in error.schema


@cache
def _validator() -> Any:
    """It also reads Gemini's types, which are in capitals. Imported late, as few calls need it."""
    from jsonschema import Draft202012Validator, validators

    usual = Draft202012Validator.TYPE_CHECKER

    def check(kind: str) -> Any:
        return lambda _, value: usual.is_type(value, kind)

    capitals = usual.redefine_many({kind.upper(): check(kind) for kind in _TYPES})
    return validators.extend(Draft202012Validator, type_checker=capitals)  # type: ignore[no-untyped-call]
