"""What stays in an ADK request whatever the menu says."""

import pytest
from google.adk.tools import exit_loop, google_search, load_memory
from google.adk.tools.google_search_tool import GoogleSearchTool
from pydantic import BaseModel

from tests.support.agents import MENU, NAMES, Chat, shop
from tests.support.model_server import Says


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize(
    ("kept", "settings"),
    [
        ("exit_loop", lambda _: {"extra": [exit_loop]}),
        ("load_memory", lambda _: {"extra": [load_memory]}),
        ("set_model_response", lambda _: {"output_schema": Answer}),
        ("transfer_to_agent", lambda model: {"sub_agents": [shop(model, name="sub")]}),
        ("sub", lambda model: {"sub_agents": [shop(model, name="sub", mode="task")]}),
        ("sub", lambda model: {"sub_agents": [shop(model, name="sub", mode="single_turn")]}),
        (
            "google_search_agent",
            lambda _: {"extra": [GoogleSearchTool(bypass_multi_tools_limit=True)]},
        ),
    ],
)
async def test_adks_own_tools_are_sent_and_are_in_no_catalogue(
    model, sidecar, router, kept, settings
):
    model.script(Says('{"text": "ok"}'))
    await Chat(shop(model, **settings(model)), [router()]).say()

    assert sorted(model.requests[0].names) == sorted([*MENU, kept])
    assert [tool.name for tool in sidecar.catalogs[sidecar.asked[0].catalog].tools] == NAMES
    assert sidecar.asked[0].reserved == 1


async def test_a_built_in_tool_is_sent(model, router):
    await Chat(shop(model, extra=[google_search]), [router()]).say()
    assert model.requests[0].names == MENU
    assert {"googleSearch": {}} in model.requests[0].body["tools"]


@pytest.mark.parametrize("where", ["tool_choice", "extra_body"])
async def test_a_tool_that_litellm_is_told_to_force_is_sent(model, router, where):
    choice = {"tool_choice": {"type": "function", "function": {"name": "play_song"}}}
    llm = model.litellm(**choice if where == "tool_choice" else {"extra_body": choice})
    await Chat(shop(model, llm=llm), [router()]).say()

    assert model.requests[0].names == [*MENU, "play_song"]
