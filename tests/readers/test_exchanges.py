"""Whole requests from logs, to be sent again."""

import pytest

from smart_router_operator.history.readers import read_catalog_and_api, read_exchanges
from tests.readers.exports import FOLDER
from tests.readers.test_request_logs import APIS
from tests.readers.test_steps import LOGS
from tests.readers.test_traces import WHOLE_LOGS


def called(exchanges):
    return [[call.name for call in each.calls] for each in exchanges]


@pytest.mark.parametrize("name", WHOLE_LOGS)
def test_every_exporter_gives_each_step_once_as_a_valid_request(name):
    steps = list(read_exchanges([FOLDER / f"{name}.jsonl.gz"]))
    first = [each for each in steps if "Where is order 7?" in str(each.request)]
    assert (len(steps), called(first)) == (6, [["get_order"], [], ["cancel_order"], []])
    assert {each.session for each in first} == {first[0].session}
    request = first[1].request
    assert request.keys() >= {"model", "messages", "tools"}
    assert [tool["function"]["name"] for tool in request["tools"]][:1] == ["get_order"]
    _, asked, calling, answer = request["messages"]
    assert (asked["role"], answer["tool_call_id"]) == ("user", calling["tool_calls"][0]["id"])


@pytest.mark.parametrize("log", LOGS)
def test_steps_that_only_a_later_request_shows_are_given_too(saved, log):
    steps = list(read_exchanges([saved(*LOGS[log])]))
    assert called(steps) == [["get_it", "put_it"], ["get_it"], [], []]
    assert [len(each.request["messages"]) for each in steps] == [2, 5, 7, 9]


@pytest.mark.parametrize("api", ["Messages", "Responses", "Gemini"])
def test_a_request_keeps_its_own_api_and_loses_the_rows_keys(saved, api):
    request, response = APIS[api]
    path = saved(request | {"response": response, "session_id": "s", "cost": 1})
    [step] = read_exchanges([path])
    assert (step.session, step.api, called([step])) == ("s", api.lower(), [["a"]])
    assert step.request | {"input": None} == request | {"input": None}
    assert read_catalog_and_api(path)[1] == api.lower()


@pytest.mark.parametrize(
    ("tool", "api"),
    [
        ({"type": "function", "function": {"name": "a"}}, "chat"),
        ({"type": "function", "name": "a"}, "responses"),
        ({"name": "a"}, None),
    ],
)
def test_a_catalogues_form_tells_its_api(saved, tool, api):
    assert read_catalog_and_api(saved([tool]))[1] == api
