"""A routed session's log is never taken for a control's, whichever side of the router made it."""

import json

import pytest

from smart_router.engine import own_tools
from smart_router.protocol import Tool
from smart_router_operator.history.readers import read_catalog, read_exchanges, read_history
from tests.readers.exports import as_otlp, told
from tests.readers.test_traces import chat, span

MENU, LATER = Tool(name="a", description="A."), Tool(name="b", description="B.")
CALL_TOOL, FIND_TOOLS = own_tools.call_tool(), own_tools.find_tools(frozenset("b"))
HANDED = own_tools.hand_over_text([LATER])
EARLIER_HANDED = 'More tools, to use through call_tool:\n{"name":"b","description":"B."}'
EARLIER_DESCRIPTION = "Calls a tool whose declaration is given in the conversation."
HI = {"role": "user", "content": "Hi"}
DONE = {"role": "assistant", "content": "Done."}


def declared(*tools, **more):
    return [tool.model_dump(exclude_none=True) | more for tool in tools]


def calls(tool, call_id="call_1", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}


def result(content):
    return {"role": "tool", "tool_call_id": "call_1", "content": content}


def claude(role, kind, **block):
    return {"role": role, "content": [{"type": kind} | block]}


def row(tools, *messages):
    usage = {"prompt_tokens": 100, "completion_tokens": 5}
    response = {"choices": [{"message": messages[-1]}], "usage": usage}
    return {"request": {"messages": messages[:-1], "tools": tools}, "response": response}


DISPATCH = calls("call_tool", name="b", arguments={"id": 7})
DEFERRED = declared(MENU) + declared(LATER, defer_loading=True)
REFERENCE = {"type": "tool_reference", "tool_name": "b"}
HANDED_OVER = {
    "as text": row(declared(MENU, CALL_TOOL), HI | {"content": f"Hi\n{HANDED}"}, DISPATCH),
    "in the words of an earlier release": row(
        declared(MENU, Tool(name="call_tool", description=EARLIER_DESCRIPTION)),
        *(HI | {"content": f"Hi\n{EARLIER_HANDED}"}, DISPATCH),
    ),
    "in a message of its own": row(declared(MENU), HI, HI | {"content": HANDED}, DISPATCH),
    "as additional tools": row(
        declared(MENU),
        *(HI, {"type": "additional_tools", "role": "developer", "tools": declared(LATER)}),
        calls("b", id=7),
    ),
    "as an addition": row(
        DEFERRED, HI, claude("system", "tool_addition", tool=REFERENCE), calls("b", id=7)
    ),
    "as a reference": row(
        DEFERRED,
        *(HI, claude("assistant", "tool_use", id="toolu_loaded_0", name="find_tools", input={})),
        *(claude("user", "tool_result", content=[REFERENCE]), calls("b", id=7)),
    ),
}


@pytest.mark.parametrize("logged", HANDED_OVER.values(), ids=HANDED_OVER)
def test_a_hand_over_is_taken_out_of_the_conversation(saved, logged):
    [session] = read_history([saved(logged)])
    [turn] = session.turns
    assert (session.pruned, session.menu, session.tool_tokens) == (True, ["a"], 0)
    assert (turn.user, turn.handed, turn.found, len(turn.steps)) == ("Hi", ["b"], [], 1)
    assert [(call.name, call.args) for call in turn.calls] == [("b", {"id": 7})]
    assert read_catalog(saved(logged)) == [MENU, LATER]
    assert list(read_exchanges([saved(logged)])) == []


def test_a_hand_over_may_follow_a_result(saved):
    talk = HI, calls("a"), result(f"done\n{HANDED}"), DISPATCH
    [session] = read_history([saved(row(None, *talk))])
    assert (session.pruned, told([session])) == (True, [[("Hi", ["a", "b"])]])
    assert session.turns[0].steps[1].added == 1


def test_a_search_is_a_hidden_step_of_the_same_session(saved):
    answer = result(json.dumps({"tools": declared(LATER), "call_through": "call_tool"}))
    talk = [HI, calls("find_tools", query="b"), answer, DISPATCH, result("done"), DONE]
    tools = declared(MENU, CALL_TOOL, FIND_TOOLS)
    [session] = read_history([saved(*(row(tools, *talk[:count]) for count in (2, 4, 6)))])
    [turn] = session.turns
    assert (session.pruned, session.needed, turn.found) == (True, {"b"}, ["b"])
    assert ([step.hidden for step in turn.steps], len(turn.usage)) == ([1, 0], 3)


TAGGED = "call_1_srcAb3-x9f"
SIGNS = {
    "find_tools": row(declared(MENU, FIND_TOOLS), HI, calls("a")),
    "call_tool": row(declared(MENU, CALL_TOOL), HI, calls("a")),
    "deferred tools": row(DEFERRED, HI, calls("a")),
    "a tag": row(declared(MENU), HI, calls("a", TAGGED)),
    "a tag in a saved conversation": {"messages": [HI, calls("a", TAGGED)]},
    "names in a trace": as_otlp([chat("c", "", 0, "Hi", "a", ["a", "find_tools", "call_tool"])]),
    "a tag in a trace": as_otlp(
        [chat("c", "", 0, "Hi"), span("execute_tool a", "c", 1, **{"gen_ai.tool.call.id": TAGGED})]
    ),
}


@pytest.mark.parametrize("logged", SIGNS.values(), ids=SIGNS)
def test_one_sign_is_enough(saved, logged):
    [session] = read_history([saved(logged)])
    assert (session.pruned, session.needed) == (True, {"a"})


THEIRS = declared(Tool(name="call_tool", description="Calls MCP."), Tool(name="find_tools"))
SEARCH = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}


@pytest.mark.parametrize(
    ("logged", "name"),
    [(row(THEIRS, HI, DISPATCH), "call_tool"), (row([SEARCH, *DEFERRED], HI, calls("a")), "a")],
    ids=["tools of our names", "the provider's search"],
)
def test_what_the_agent_does_itself_is_no_sign(saved, logged, name):
    [session] = read_history([saved(logged)])
    assert (session.pruned, session.needed) == (False, {name})


def test_an_agents_own_call_tool_stays_when_it_is_routed(saved):
    tools = THEIRS + declared(own_tools.call_tool("router_call_tool"))
    [session] = read_history([saved(row(tools, HI, DISPATCH))])
    assert (session.pruned, session.needed) == (True, {"call_tool"})
