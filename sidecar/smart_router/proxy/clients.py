"""What we know of particular clients: how they name their sessions, and what they do otherwise
once their base URL is not the provider's own. No I/O.

The tests run each client both ways, and compare what the provider gets.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from smart_router.dialects.base import Json, objects
from smart_router.proxy.sessions import Caller
from smart_router.proxy.upstreams import BUILT_IN, is_own_host
from smart_router.session.text import well_formed

Headers = Mapping[str, str]  # looked up in lower case

_SESSION_HEADERS = (
    *("x-session-id", "x-claude-code-session-id", "x-litellm-session-id"),
    *("helicone-session-id", "session-id", "session_id"),
)
_SESSION_KEYS = ("session_id", "conversation_id", "thread_id")  # in a request's `metadata`
_SESSION_IN_USER_ID = re.compile(r'(?:_session_|"session_id":\s*")([\w-]+)')
_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_LONGEST_NAME = 256

_OPENAI_CHAT = f"{BUILT_IN['openai']}/chat/completions"
_OPENAI_RESPONSES = f"{BUILT_IN['openai']}/responses"
_AGENTS_SDK = re.compile(r"Agents/Python (\d+)\.(\d+)")
_FIRST_WITH_A_CACHE_KEY = (0, 14)
_SDKS_OWN_TIMEOUT = "600"
_GPT = re.compile(r"gpt-(\d+)(?:\.(\d+))?")
_FIRST_GPT_FOR_RESPONSES = (5, 6)
_COMBINATORS = frozenset({"oneOf", "anyOf", "allOf"})
_NEW_GEMINI = re.compile(
    re.escape(BUILT_IN["gemini"])
    + r"/v1beta(/models/gemini-(?:[3-9]|(?:pro|flash|flash-lite)-latest)[^/:]*:\w+Content\b.*)"
)
# The least of each kind of model, in tokens. The first pattern that matches decides.
_WINDOWS = {
    r"gemini|gpt-(4\.1|5\.[5-9]|[6-9])|claude-([a-z]+-[5-9]|(opus|sonnet)-4-[6-9])": 1_000_000,
    r"gpt-5(?!\.3)": 400_000,
    r"claude": 200_000,
    r"": 128_000,
}

# For what nothing of ours can restore, by the name of the event that counts it.
ADVICE = {
    "litellm_left_responses": (
        "Behind a base URL, LiteLLM sends tools for GPT-5.6 and later to Chat Completions, which "
        "may refuse them. Write the model as openai/responses/MODEL to keep the Responses API."
    ),
    "litellm_kept_combinators": (
        "Behind a base URL, LiteLLM stops flattening a tool's top-level anyOf, oneOf or allOf, "
        "which Chat Completions refuses. Write the model as openai/responses/MODEL."
    ),
}


def caller_of(headers: Headers, query: Mapping[str, str], body: Json) -> Caller:
    """Who is calling, and what they call their session and their agent."""
    metadata = next(iter(objects(body.get("metadata"))), {})
    credential = repr([*map(headers.get, _CREDENTIAL_HEADERS), query.get("key")])
    users = [body.get("user"), body.get("safety_identifier"), metadata.get("user_id")]
    user, session = repr(users) if any(users) else "", _session_of(headers, body, metadata)
    # Claude Code runs several sub-agents of one type at once, all under the main session's id.
    if sub_agent := _first_name(headers.get("x-claude-code-agent-id")):
        agent = _first_name(headers.get("x-claude-code-agent-type"))
        return Caller(credential, user, sub_agent, agent, root=session or None)
    is_claude_code = headers.get("x-claude-code-request-class") == "main"
    agent = _first_name(headers.get("x-agent-name"), is_claude_code and "claude-code")
    return Caller(credential, user, session, agent)


def _session_of(headers: Headers, body: Json, metadata: Json) -> str:
    """`user` and `prompt_cache_key` name no session, since many conversations may share them."""
    in_user_id = _SESSION_IN_USER_ID.search(str(metadata.get("user_id")))  # Claude Code's form
    return _first_name(
        *map(headers.get, _SESSION_HEADERS),
        *map(metadata.get, _SESSION_KEYS),
        in_user_id and in_user_id[1],
        body.get("conversation"),
        *(each.get("id") for each in objects(body.get("conversation"))),
    )


def _first_name(*values: object) -> str:
    texts = (each for each in values if isinstance(each, str) and each)
    return well_formed(next(texts, ""))[:_LONGEST_NAME]


def restored(headers: Headers, url: str, body: Json) -> Json:
    """The body that the client would have sent to this URL itself. `body` if that is the same."""
    if url not in (_OPENAI_CHAT, _OPENAI_RESPONSES):
        return body
    missing: Json = {}
    agents_sdk = _AGENTS_SDK.match(headers.get("user-agent", ""))
    if agents_sdk and _version(agents_sdk) >= _FIRST_WITH_A_CACHE_KEY:
        missing["prompt_cache_key"] = _cache_key(headers, body)
    if url == _OPENAI_CHAT:
        if body.get("stream") and (agents_sdk or _is_langchain(headers, body)):
            missing["stream_options"] = {"include_usage": True}
        if agents_sdk:
            missing["store"] = True
            body = _with_the_new_token_limit(body)
    return body if missing.keys() <= body.keys() else missing | body


def checks_a_streams_end(headers: Headers, url: str, body: Json) -> bool:
    """Whether the client would have raised an error if this URL's stream stopped half way."""
    if _AGENTS_SDK.match(headers.get("user-agent", "")):
        return url == _OPENAI_CHAT  # with Responses, it checks behind any base URL
    return url in (_OPENAI_CHAT, _OPENAI_RESPONSES) and _is_langchain(headers, body)


def window_seen_by(headers: Headers, api: str, model: str) -> int | None:
    """The model's context window, if the client has one number for its bill and its context."""
    client = headers.get("user-agent", "")
    if "langchain-" not in client and ("pydantic-ai/" not in client or api == "messages"):
        return None
    return next(size for name, size in _WINDOWS.items() if re.search(name, model[:_LONGEST_NAME]))


def restored_url(headers: Headers, url: str) -> str:
    """LiteLLM calls Gemini 3 and later at v1alpha, unless a base URL gives it the version."""
    new_model = headers.get("user-agent", "").startswith("litellm/") and _NEW_GEMINI.fullmatch(url)
    return f"{BUILT_IN['gemini']}/v1alpha{new_model[1]}" if new_model else url


def unrestored(headers: Headers, url: str, body: Json) -> str | None:
    """A key of `ADVICE`, if the client would have sent another request that we cannot make."""
    is_chat = urlsplit(url).path.endswith("/chat/completions")
    if not (is_chat and is_own_host(url) and _is_litellm(headers, body)):
        return None
    functions = [
        each for tool in objects(body.get("tools")) for each in objects(tool.get("function"))
    ]
    gpt = _GPT.match(str(body.get("model")))
    reasons = gpt and _version(gpt) >= _FIRST_GPT_FOR_RESPONSES and "reasoning_effort" not in body
    if functions and reasons:
        return "litellm_left_responses"
    schemas = (schema for each in functions for schema in objects(each.get("parameters")))
    return "litellm_kept_combinators" if any(_COMBINATORS & s.keys() for s in schemas) else None


def _version(found: re.Match[str]) -> tuple[int, int]:
    return int(found[1][:9]), int((found[2] or "0")[:9])


def _entries(body: Json) -> list[Json]:
    return objects(body.get("messages") or body.get("input"))


def _cache_key(headers: Headers, body: Json) -> str:
    """The SDK has one key for each conversation or run, so we take one from how it opens."""
    if isinstance(conversation := body.get("conversation"), str):
        kind, value = "conversation", conversation
    elif session := caller_of(headers, {}, body).session:
        kind, value = "session", session
    else:
        said = [] if body.get("previous_response_id") else _entries(body)
        opening = next((entry for entry in said if entry.get("role") == "user"), None)
        # With the API key in it, nobody who sees the hash can try openings against it.
        kind, value = "run", json.dumps([headers.get("authorization"), opening])
    return f"agents-sdk:{kind}:{hashlib.sha256(well_formed(value).encode()).hexdigest()[:32]}"


def _with_the_new_token_limit(body: Json) -> Json:
    """Reasoning models refuse `max_tokens`, and predicted outputs refuse the new name."""
    if "max_tokens" not in body or body.keys() & {"max_completion_tokens", "prediction"}:
        return body
    return {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in body.items()}


def _wraps_openais_sdk(headers: Headers) -> bool:
    """LangChain and LiteLLM send that SDK's name as their own, but never leave it its timeout."""
    timeout = headers.get("x-stainless-read-timeout")
    return "OpenAI/Python" in headers.get("user-agent", "") and timeout != _SDKS_OWN_TIMEOUT


def _is_langchain(headers: Headers, body: Json) -> bool:
    """It puts each message's content before its role, as few people do."""
    first_keys = {next(iter(each)) for each in _entries(body) if each.get("role") == "user"}
    return _wraps_openais_sdk(headers) and first_keys == {"content"}


def _is_litellm(headers: Headers, body: Json) -> bool:
    raw = headers.get("x-stainless-raw-response") == "true"
    return raw and _wraps_openais_sdk(headers) and not _is_langchain(headers, body)
