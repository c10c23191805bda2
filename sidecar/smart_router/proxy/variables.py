"""The variables that point each provider's clients at the proxy. The webhook and `try` set them.

Each client reads its base URL from a variable. We set that to an address at the proxy, and the
address that it held becomes an upstream. A wrong guess would send the agent's calls and keys to
the wrong server, so a variable is set only where we know what its clients would have called.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from smart_router.errors import InputError
from smart_router.proxy.upstreams import is_own_host

Read = Callable[[str], str]  # a variable's value before any of our changes, or "" if it has none

LOOPBACK = "127.0.0.1"
SIDECAR_URL_VARIABLE = "SMART_ROUTER_SIDECAR_URL"  # which the plugin reads
HTTP_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
EXEMPTIONS = ("NO_PROXY", "no_proxy")
CA_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
# A comma would end the upstream, and a path cannot be appended to a query.
_PLAIN_URL = re.compile(r"https?://[^/@\s,?#]+(/[^\s,?#]*)?")
_ON, _OFF = ("true", "1", "yes"), ("", "false", "0", "no")
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")
_VERTEX_URL = "GOOGLE_VERTEX_BASE_URL"
# Unless its base URL ends like this, google-genai ignores its project and location variables.
_GOOGLES = ".googleapis.com"
_LANGSMITH, _LANGSMITH_URL = "LANGSMITH_GATEWAY", "https://gateway.smith.langchain.com"


class CannotProxyError(InputError):
    """Pointing a provider's clients at the proxy would change where their calls go."""


class NoAddressError(CannotProxyError):
    """Nobody has said where a provider's calls go."""


@dataclass(frozen=True)
class Provider:
    variable: str  # that the provider's own SDK reads
    followers: tuple[str, ...] = ()  # of libraries that otherwise use that one
    others: dict[str, str] = field(default_factory=dict)  # each with the path that it must include
    clouds: tuple[str, ...] = ()  # of clients for a cloud's own service, which has no default
    # What a client does for the provider's own host, and behind a base URL only when told to.
    keeps: dict[str, str] = field(default_factory=dict)
    # With this set, a client sends even its calls to loopback through an HTTP proxy.
    detour: str | None = None

    @property
    def variables(self) -> list[str]:
        return [self.variable, *self.followers, *self.others, *self.clouds]


PROVIDERS = {
    "openai": Provider(
        "OPENAI_BASE_URL",
        ("OPENAI_API_BASE",),
        clouds=("AZURE_OPENAI_ENDPOINT",),
        detour="OPENAI_PROXY",
    ),
    "anthropic": Provider(
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        clouds=("ANTHROPIC_VERTEX_BASE_URL",),
        keeps={
            "ENABLE_TOOL_SEARCH": "true",
            "CLAUDE_CODE_PROPAGATE_TRACEPARENT": "1",
            # Without it, Claude Code drops several betas, among them its shared prompt cache.
            "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
        },
    ),
    "gemini": Provider("GOOGLE_GEMINI_BASE_URL", others={"GEMINI_API_BASE": "/v1beta"}),
}


class Redirects:
    """Collects the proxy's upstreams, as one provider after another is pointed at it."""

    def __init__(self, port: int) -> None:
        self.upstreams: dict[str, str] = {}
        self._port = port

    def variables_for(self, name: str, named: str | None, read: Read) -> dict[str, str]:
        """What to set in the agent's environment.

        An address that a variable holds stays that variable's upstream. `named` is where the
        calls go if none holds one.
        """
        provider = PROVIDERS[name]
        if provider.detour and read(provider.detour):
            raise CannotProxyError(
                f"{provider.detour} would send LangChain's calls for {LOOPBACK} to that HTTP "
                "proxy, so set HTTPS_PROXY in its place"
            )
        if name == "gemini" and _uses_vertex(read):
            return self._for_vertex(named, read)
        held = {each: url for each in provider.variables if (url := self._address(read, each))}
        if read(_LANGSMITH).lower() not in _OFF:
            return self._for_langsmith(read) | {v: self.route(name, u) for v, u in held.items()}
        addresses = _with_unset_variables(provider, held, named)
        if not addresses:
            raise NoAddressError(f"no variable holds an address for {name}")
        variables = {}
        for variable, url in addresses.items():
            base = url.removesuffix(provider.others.get(variable, ""))
            variables[variable] = self.route(name, base) + url.removeprefix(base)
        if is_own_host(addresses.get(provider.variable, "")):
            variables |= {each: value for each, value in provider.keeps.items() if not read(each)}
        return variables

    def route(self, name: str, url: str, ending: str = "") -> str:
        """The base URL that leads to `url`. Each gets a name of its own: openai, openai-2, ..."""
        candidates = ((name if n == 1 else f"{name}-{n}") + ending for n in count(1))
        free = next(each for each in candidates if self.upstreams.setdefault(each, url) == url)
        return f"http://{LOOPBACK}:{self._port}/{free}"

    def _for_vertex(self, named: str | None, read: Read) -> dict[str, str]:
        url = self._address(read, _VERTEX_URL) or named
        if not url or is_own_host(url):
            raise CannotProxyError(f"set {_VERTEX_URL} to your region's address")
        return {_VERTEX_URL: self.route("vertex", url, _GOOGLES if url.endswith(_GOOGLES) else "")}

    def _for_langsmith(self, read: Read) -> dict[str, str]:
        """A base URL would take LangChain off its gateway, so we stand in front of the gateway."""
        default = read(_LANGSMITH).lower() in _ON
        url = _LANGSMITH_URL if default else self._address(read, _LANGSMITH)
        return {_LANGSMITH: self.route("langsmith", url)}

    def _address(self, read: Read, variable: str) -> str:
        return self.plain(url, variable) if (url := read(variable)) else ""

    def plain(self, url: str, source: str) -> str:
        """The URL, if it can be an upstream. No error repeats it."""
        if not _PLAIN_URL.fullmatch(url) or "$(" in url:
            raise CannotProxyError(f"{source} is not a plain http or https address")
        if re.match(rf"http://(127\.0\.0\.1|localhost):{self._port}(/|$)", url):
            raise CannotProxyError(f"{source} already has the proxy's own port")
        return url.rstrip("/")


def _with_unset_variables(
    provider: Provider, held: dict[str, str], named: str | None
) -> dict[str, str]:
    """Only a named address fills a variable that is not set, since an image may set it unseen."""
    if not held.keys().isdisjoint(provider.clouds):
        return held  # LangChain's client for Azure refuses to start if it has a base URL too
    if named:
        paths = dict.fromkeys((provider.variable, *provider.followers), "") | provider.others
        everyone = {each: named.rstrip("/") + path for each, path in paths.items()}
        if held.items() <= everyone.items():
            return everyone
    return held


def _uses_vertex(read: Read) -> bool:
    return any(read(each).lower() in _ON for each in _VERTEX_SWITCHES) or bool(read(_VERTEX_URL))
