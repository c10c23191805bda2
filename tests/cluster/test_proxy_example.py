"""The example that is not ADK, by the commands in its README, up to a pruned request."""

import re

import pytest

from tests.cluster import kube
from tests.cluster.app import App

FULL_LIST = 56


class Helpdesk(App):
    name = "helpdesk"


@pytest.fixture
def converse(default):
    """Sets the example up, and yields a function that runs the README's conversation."""
    lines = kube.shell_lines("docs/examples/helpdesk/README.md", "Run it")
    *setup, last = (line for line in lines if line.startswith("kubectl"))
    try:
        for line in setup:
            kube.run("sh", "-c", line)
        yield lambda: kube.run("sh", "-c", last)
    finally:
        default.kubectl("delete", "--wait=false", "-k", "docs/examples/helpdesk")


def test_an_agent_with_no_code_of_ours_is_pruned_until_it_is_disabled(converse, default):
    app = Helpdesk(default)
    (agent,) = app.pod()["spec"]["containers"]
    assert {"name": "OPENAI_BASE_URL", "value": "http://127.0.0.1:7880/openai"} in agent["env"]

    def declared():
        printed = converse()
        assert re.findall(r"tool: (\w+)", printed) == ["repair_laptop", "block_badge"]
        first, second = map(int, re.findall(r"declared (\d+) tools", printed))
        return first == second and first

    # A session may be a control, or come before the tools are indexed.
    kube.until(lambda: 0 < declared() < FULL_LIST / 2)
    kube.until(lambda: 'smart_router_turns_total{arm="routed"}' in app.sidecar("metrics").text)

    before = app.incarnation()
    app.cli("disable", app=app.name)
    kube.until(lambda: declared() == FULL_LIST)
    assert app.sidecar("status").json()["mode"] == "disabled"
    assert app.incarnation() == before  # so its calls still go through the proxy
