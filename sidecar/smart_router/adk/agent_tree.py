"""Finds the tools of agents that have not spoken yet, so that they can be indexed in good time."""

from collections.abc import AsyncIterator

from google.adk.agents.llm_agent import LlmAgent
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset

from smart_router.dialects.adk import request_for


async def fixed_tool_lists(root: object) -> AsyncIterator[tuple[str, LlmRequest]]:
    """Every agent below `root` and its tools, but for those with a toolset.

    Listing a toolset may connect or authenticate, and nothing is run speculatively.
    """
    waiting, seen = [root], set()
    for agent in waiting:
        if id(agent) in seen:
            continue
        seen.add(id(agent))
        waiting += getattr(agent, "sub_agents", ())
        if not isinstance(agent, LlmAgent):
            continue
        waiting += [tool.agent for tool in agent.tools if isinstance(tool, AgentTool)]
        if not any(isinstance(tool, BaseToolset) for tool in agent.tools):
            yield agent.name, request_for(await agent.canonical_tools())
