"""Finds every model-calling agent of a project, and what each would send. Calls no model."""

import asyncio
import logging
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import urlsplit

from google.adk.agents import InvocationContext, LlmAgent, RunConfig
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.artifacts import InMemoryArtifactService
from google.adk.memory import InMemoryMemoryService
from google.adk.models.llm_request import LlmRequest
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.tool_context import ToolContext
from google.adk.workflow import BaseNode
from google.genai import types

from smart_router.dialects.adk import ADK, catalog_tools, text_of
from smart_router.errors import InputError
from smart_router.protocol import CHARS_PER_TOKEN
from smart_router_operator.qualify.payoff import Declared
from smart_router_operator.qualify.project import Project, describe, load_project, users_code

_TOOLSET_SECONDS = 60  # long enough for npx to fetch an MCP server
_log = logging.getLogger(__name__)
_SECRET = re.compile(r"^-.*(key|token|secret|pass|auth|header)|=|://\S*@", re.IGNORECASE)


@dataclass(frozen=True)
class Inspected:
    agent: LlmAgent
    tools: dict[str, BaseTool]
    declared: Declared


def inspect_app(target: str) -> tuple[Project, list[Inspected]]:
    with users_code():
        project = load_project(target)
        agents = _llm_agents(project.root)
        if not agents:
            raise InputError(f"{target} holds no LlmAgent, so it declares no tools")
        return project, asyncio.run(_declare_all(agents, project))


def _llm_agents(root: BaseNode) -> list[LlmAgent]:
    """Breadth first, and each name once: the router knows an agent by its name."""
    nodes = [root]
    for node in nodes:
        nodes += [child for child in _children(node) if not any(child is n for n in nodes)]
    by_name: dict[str, LlmAgent] = {}
    for node in nodes:
        if isinstance(node, LlmAgent) and by_name.setdefault(node.name, node).tools != node.tools:
            _log.warning(
                "Two agents with different tools are named %s, and only the first is counted. "
                "Rename one.",
                node.name,
            )
    return list(by_name.values())


def _children(node: BaseNode) -> Iterator[BaseNode]:
    """Sub-agents, a workflow's nodes, a parallel worker's node, and agents used as tools."""
    tools = node.tools if isinstance(node, LlmAgent) else []
    candidates = [
        *getattr(node, "sub_agents", []),
        *getattr(getattr(node, "graph", None), "nodes", []),
        getattr(node, "_node", None),
        *(getattr(tool, "agent", None) or getattr(tool, "node", tool) for tool in tools),
    ]
    return (candidate for candidate in candidates if isinstance(candidate, BaseNode))


def _toolsets(agent: LlmAgent) -> list[BaseToolset]:
    return [tool for tool in agent.tools if isinstance(tool, BaseToolset)]


async def _declare_all(agents: list[LlmAgent], project: Project) -> list[Inspected]:
    try:
        return [await _declare(agent, project) for agent in agents]
    finally:
        for toolset in (toolset for agent in agents for toolset in _toolsets(agent)):
            with suppress(Exception):  # one that will not close must not keep the others open
                await toolset.close()


async def _declare(agent: LlmAgent, project: Project) -> Inspected:
    context = _empty_context(agent)
    request = LlmRequest(model=_model_name(agent))
    notes, origins = await _load_toolsets(agent, context, request)
    notes += _name_clashes(agent, origins)
    try:
        for tool in await agent.canonical_tools(ReadonlyContext(context)):
            await tool.process_llm_request(tool_context=ToolContext(context), llm_request=request)
    except Exception as error:
        raise InputError(f"ADK cannot declare {agent.name}'s tools: {describe(error)}") from error
    catalog = catalog_tools(request)
    try:
        request.append_instructions([await _instruction(agent, ReadonlyContext(context))])
        prompt = ADK.read(request)
        beside = prompt.tools.tokens - sum(tool.tokens() for tool in catalog)
        tokens = round(beside + len(prompt.instruction) / CHARS_PER_TOKEN)
    except Exception as error:
        tokens = None
        notes.append(f"Its instruction cannot be built without a session ({describe(error)}).")
    cached = bool(project.context_cache) or _marks_for_cache(agent)
    declared = Declared(agent.name, catalog, tokens, request.model, notes, asks_for_cache=cached)
    return Inspected(agent, request.tools_dict, declared)


def _marks_for_cache(agent: LlmAgent) -> bool:
    """`LiteLlm` keeps what it passes on to LiteLLM, and has no public way to ask."""
    passed_on = getattr(agent.canonical_model, "_additional_args", None) or {}
    return bool(passed_on.get("cache_control_injection_points"))


def _name_clashes(agent: LlmAgent, origins: list[tuple[str, str]]) -> list[str]:
    own = (tool for tool in agent.tools if not isinstance(tool, BaseToolset))
    names = (getattr(tool, "name", None) or getattr(tool, "__name__", "") for tool in own)
    offered: dict[str, list[str]] = {}
    for name, origin in [*origins, *((name, "its own tools") for name in names if name)]:
        offered.setdefault(name, []).append(origin)
    return [
        f"{len(by)} of its tools are named {name}, in {' and '.join(by)}. They count as one here, "
        "and a model may refuse the request. Rename one, or give its toolset a tool_name_prefix."
        for name, by in offered.items()
        if len(by) > 1
    ]


async def _load_toolsets(
    agent: LlmAgent, context: InvocationContext, request: LlmRequest
) -> tuple[list[str], list[tuple[str, str]]]:
    """Notes, and each tool's name with its toolset's.

    ADK carries on without a toolset that fails, but a verdict on half the tools would be wrong.
    """
    notes, origins = [], list[tuple[str, str]]()
    for toolset in _toolsets(agent):
        kind = _toolset_name(toolset)
        try:
            async with asyncio.timeout(_TOOLSET_SECONDS):
                tools = await toolset.get_tools_with_prefix(ReadonlyContext(context))
            await toolset.process_llm_request(
                tool_context=ToolContext(context), llm_request=request
            )
        except Exception as error:
            raise InputError(
                f"{agent.name}'s {kind} could not list its tools ({describe(error)}). "
                "Make it reachable from here, or save the declarations to a file for --catalog"
            ) from error
        if not tools:
            notes.append(f"Its {kind} lists no tools for a new session, so none are counted.")
        origins += ((tool.name, kind) for tool in tools)
    return notes, origins


def _toolset_name(toolset: BaseToolset) -> str:
    """With its command or address, less whatever in those may be a secret."""
    connection = getattr(toolset, "connection_params", None)
    server = getattr(connection, "server_params", connection)
    place = ""
    if url := getattr(server, "url", None):
        parts = urlsplit(str(url))
        place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    elif command := getattr(server, "command", None):
        words = takewhile(lambda word: not _SECRET.search(word), getattr(server, "args", ()))
        place = shlex.join([command, *words])
    return type(toolset).__name__ + (f" `{place}`" if place else "")


def _empty_context(agent: LlmAgent) -> InvocationContext:
    return InvocationContext(
        agent=agent,
        invocation_id=f"smart-router-{agent.name}",
        session=Session(id="smart-router", app_name="smart_router", user_id="smart-router"),
        session_service=InMemorySessionService(),
        artifact_service=InMemoryArtifactService(),
        memory_service=InMemoryMemoryService(),
        run_config=RunConfig(),
    )


def _model_name(agent: LlmAgent) -> str:
    try:
        return agent.canonical_model.model
    except Exception as error:
        raise InputError(f"ADK cannot load {agent.name}'s model: {describe(error)}") from error


async def _instruction(agent: LlmAgent, context: ReadonlyContext) -> str:
    """`{placeholders}` count as they are written."""
    texts = [agent.description, (await agent.canonical_instruction(context))[0]]
    if isinstance(root := agent.root_agent, LlmAgent):
        texts.append((await root.canonical_global_instruction(context))[0])
    return "".join(texts) + _text_of(agent.static_instruction)


def _text_of(content: object) -> str:
    if isinstance(content, types.Content):
        return text_of(content)
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    text = content.text if isinstance(content, types.Part) else content
    return text if isinstance(text, str) else ""
