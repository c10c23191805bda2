"""Which requests are never sent twice, and the limit on a copy's reply."""

import pytest

from smart_router.rehearsal.copies import copy_of, may_act

FUNCTION = {"type": "function", "name": "find"}


@pytest.mark.parametrize(
    "fields",
    [
        {"background": True},
        {"prompt": {"id": "pmpt_1"}},
        {"container": "container_1"},
        {"thread": {"type": "create"}},
        {"mcp_servers": [{"name": "shop"}]},
        {"web_search_options": {}},
        {"service_tier": "priority"},
        {"speed": "fast"},
        {"tools": [FUNCTION, {"type": "mcp"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "shell"}]}]},
        {"tools": [{"functionDeclarations": [], "codeExecution": {}}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "file_search"}]}]},
    ],
    ids=str,
)
def test_these_may_act(fields):
    assert may_act({"tools": [FUNCTION]} | fields)


def test_a_model_may_search_by_itself():
    assert may_act({}, "openai/gpt-4o-search-preview")
    assert not may_act({"background": False, "conversation": None}, "NousResearch/Hermes-4")


@pytest.mark.parametrize(
    ("api", "own", "changed"),
    [
        ("chat", {"store": True}, {"store": False, "max_completion_tokens": 3000}),
        ("chat", {"max_tokens": 100}, {}),
        ("responses", {}, {"store": False, "max_output_tokens": 3000}),
        ("messages", {"max_tokens": 64000}, {"max_tokens": 3000}),
        (
            "messages",
            {"max_tokens": 9000, "thinking": {"budget_tokens": 4000}},
            {"max_tokens": 7000},
        ),
        ("gemini", {}, {"generationConfig": {"maxOutputTokens": 3000}}),
    ],
)
def test_a_copy_is_not_stored_and_has_a_limit(api, own, changed):
    assert copy_of(api, own, 3000).request == own | changed
