import pytest

from smart_router.protocol import Tool
from smart_router.routing.catalog.declarations import links


def taking(name, argument, **fields):
    schema = {"type": "object", "properties": {argument: {}}, "required": [argument]}
    return Tool(name=name, parameters=schema, **fields)


def returning(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


CANCEL = taking("cancel_order", "order_id")


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"response": returning("order_id")}, id="schema"),
        pytest.param({"response": returning("orderId")}, id="another-spelling"),
        pytest.param({"response": returning("id")}, id="bare-id"),
        pytest.param({"response": {"type": "array", "items": returning("order_id")}}, id="nested"),
        pytest.param({"description": "Finds.\n\nReturns:\n    The order ID."}, id="google-style"),
        pytest.param({"description": "Finds.\n\nReturns\n-------\norder_id : str"}, id="numpy"),
        pytest.param({"description": "Finds.\n\n:returns: the order_id"}, id="sphinx"),
    ],
)
def test_a_tool_feeds_those_that_take_what_it_returns(fields):
    assert list(links([taking("find_order", "email", **fields), CANCEL])) == [(0, 1)]


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(taking("get_order", "order_id", response=returning("order_id")), id="echo"),
        pytest.param(Tool(name="a", description="Args:\n order_id: x"), id="no-returns-section"),
        pytest.param(Tool(name="a", description="Returns: a note\nRaises: order_id"), id="raises"),
    ],
)
def test_other_mentions_link_nothing(other):
    assert links([other, CANCEL]) == {}


def test_a_field_that_most_tools_return_links_nothing():
    many = [Tool(name=f"t{n}", response=returning("order_id")) for n in range(30)]
    assert links([*many, CANCEL]) == {}
