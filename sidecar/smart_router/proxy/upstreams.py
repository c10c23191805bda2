"""The addresses that the proxy relays to. It imports little, so that the supervisor can ask."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from smart_router.errors import InputError

# The SDKs' own default base URLs.
BUILT_IN = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
# Clients treat these as the provider itself, regional and private addresses included.
_OWN_HOSTS = tuple(f".{urlsplit(url).hostname}" for url in BUILT_IN.values())
_VERSION = re.compile(r"/v1(beta)?$")
# For each provider, the version that goes before these paths.
_UNVERSIONED = {
    "openai": ("/v1", re.compile(r"/(?!v1(/|$))")),
    "anthropic": ("/v1", re.compile(r"/(messages|models|files|skills)(/|$)")),
    "gemini": ("/v1beta", re.compile(r"/(models|tunedModels|cachedContents|files)(/|$)")),
}
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


def parse_upstreams(pairs: Iterable[str]) -> dict[str, str]:
    """Reads NAME=URL. No error repeats a URL."""
    given: dict[str, str] = {}
    for pair in pairs:
        name, equals, url = pair.partition("=")
        if not equals or not _NAME.fullmatch(name):
            raise InputError(
                "An upstream is written NAME=URL, such as local=http://127.0.0.1:8000/v1."
                " The name may hold letters, digits, dots, dashes and underscores."
            )
        if not _is_base_url(url):
            raise InputError(
                f"The upstream {name} needs an http:// or https:// URL with a host and no query."
            )
        if given.setdefault(name, url.rstrip("/")) != url.rstrip("/"):
            raise InputError(f"The upstream {name} is given twice, with different URLs.")
    return given


def with_built_in(pairs: Sequence[str]) -> list[str]:
    """A name that is given keeps its own address, even a bad one."""
    named = {pair.partition("=")[0] for pair in pairs}
    return [*pairs, *(f"{name}={url}" for name, url in BUILT_IN.items() if name not in named)]


def is_own_host(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(_OWN_HOSTS)


def joined(name: str, base: str, path: str) -> str:
    """An upstream's URL for a path, with the API's version in it once.

    Clients that share a variable disagree on whether the base URL or the path holds the version.
    """
    if (version := _VERSION.search(base)) and f"{path}/".startswith(f"{version[0]}/"):
        return base + path.removeprefix(version[0])
    provider = name.partition("-")[0]
    # Many servers that copy OpenAI's API have no version in their paths.
    if provider not in _UNVERSIONED or (provider == "openai" and not is_own_host(base)):
        return base + path
    missing, paths = _UNVERSIONED[provider]
    return base + (missing if paths.match(path) and not urlsplit(base).path else "") + path


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(usable) and not re.search(r"[\s?#]", url)
