"""Which variables lead to the proxy, and where each then goes."""

import pytest

from smart_router.proxy.upstreams import BUILT_IN
from smart_router.proxy.variables import PROVIDERS, CannotProxyError, NoAddressError, Redirects

PROXY = "http://127.0.0.1:7880"
GATEWAY = "https://gateway.example/v1"


def pointed(name, named, **env):
    """The variables to set, with the proxy's addresses resolved to where they lead."""
    redirects = Redirects(7880)
    variables = redirects.variables_for(name, named, lambda variable: env.get(variable, ""))

    def resolved(value):
        upstream, slash, path = value.removeprefix(f"{PROXY}/").partition("/")
        return redirects.upstreams[upstream] + slash + path if value.startswith(PROXY) else value

    return {variable: resolved(value) for variable, value in variables.items()}


def test_a_named_address_is_given_to_every_client():
    own = BUILT_IN["gemini"]
    assert pointed("gemini", own) == {
        "GOOGLE_GEMINI_BASE_URL": own,
        "GEMINI_API_BASE": f"{own}/v1beta",
    }


@pytest.mark.parametrize("name", PROVIDERS)
def test_no_address_is_guessed(name):
    with pytest.raises(NoAddressError):
        pointed(name, None)


@pytest.mark.parametrize("held", ["OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"])
def test_an_address_in_a_variable_stays_the_upstream_and_fills_no_other(held):
    variables = pointed("openai", BUILT_IN["openai"], **{held: GATEWAY})
    assert variables == {held: GATEWAY}


def test_claude_code_keeps_what_it_had_and_gains_nothing():
    keeps = PROVIDERS["anthropic"].keeps
    assert pointed("anthropic", BUILT_IN["anthropic"]).items() >= keeps.items()
    assert pointed("anthropic", GATEWAY).keys().isdisjoint(keeps)
    chosen = pointed("anthropic", BUILT_IN["anthropic"], ENABLE_TOOL_SEARCH="false")
    assert "ENABLE_TOOL_SEARCH" not in chosen


@pytest.mark.parametrize(
    ("setting", "gateway"), [("true", "https://gateway.smith.langchain.com"), (GATEWAY, GATEWAY)]
)
def test_langchain_stays_on_its_gateway(setting, gateway):
    variables = pointed("anthropic", BUILT_IN["anthropic"], LANGSMITH_GATEWAY=setting)
    assert variables == {"LANGSMITH_GATEWAY": gateway}


@pytest.mark.parametrize(
    ("name", "env", "advice"),
    [
        ("openai", {"OPENAI_PROXY": "http://proxy.example:3128"}, "set HTTPS_PROXY"),
        ("openai", {"OPENAI_BASE_URL": "https://a:b@gateway.example"}, "not a plain"),
        ("openai", {"OPENAI_BASE_URL": f"{PROXY}/openai"}, "own port"),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "True"}, "set GOOGLE_VERTEX_BASE_URL"),
    ],
)
def test_what_cannot_be_proxied_says_what_to_change(name, env, advice):
    with pytest.raises(CannotProxyError, match=advice):
        pointed(name, BUILT_IN[name], **env)
