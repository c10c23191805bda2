"""Connections to the upstreams, made as the agent would have made them itself.

Nothing here retries, follows a redirect, keeps a cookie, decodes a body or adds a header. There is
no limit on how long a model may think: the agent has its own, and its hang-up ends the call.
"""

import base64
import ipaddress
import logging
import os
import socket
import ssl
import urllib.request
from collections.abc import AsyncIterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import certifi
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from smart_router.proxy.clients import restored_url
from smart_router.proxy.upstreams import joined
from smart_router.proxy.variables import CA_VARIABLES

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 30
# A load balancer may forget an idle connection without a word. Node keeps one for 4 s, and the
# Python SDKs for 5, so we meet none that the agent would not have met.
IDLE_SECONDS = 4
_PROBE_SECONDS = 60  # as in Anthropic's SDK
_LONGEST_HEADER_BYTES = 64 * 1024
# These describe one connection, and not the message.
_OWN_HOP = frozenset(
    {
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te"),
        *("proxy-connection", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
    }
)

UPSTREAM_ERRORS = (aiohttp.ClientError, OSError)


def passed_on(headers: MultiMapping[str]) -> CIMultiDict[str]:
    named = {name.strip() for name in headers.get("Connection", "").lower().split(",")}
    dropped = _OWN_HOP | named
    return CIMultiDict([pair for pair in headers.items() if pair[0].lower() not in dropped])


@dataclass(frozen=True)
class Target:
    """Where one request goes."""

    upstream: str
    url: URL
    proxy: URL | None
    login: dict[str, str]  # the header for a password in the upstream's URL


class Outbound:
    def __init__(self, upstreams: Mapping[str, str]) -> None:
        self._bases = {name: _base(name, URL(url)) for name, url in upstreams.items()}
        secure = any(base.url.scheme == "https" for base in self._bases.values())
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                ssl=_trusting_the_agents_cas() if secure else True,
                keepalive_timeout=IDLE_SECONDS,
                socket_factory=_probing_socket,
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER_BYTES,
        )

    @property
    def names(self) -> list[str]:
        return sorted(self._bases)

    def target(self, raw_path: str) -> Target | None:
        """None unless the path begins with an upstream's name. The rest keeps its spelling."""
        path, mark, query = raw_path.partition("?")
        name, slash, rest = path.removeprefix("/").partition("/")
        if (base := self._bases.get(name)) is None:
            return None
        url = URL(
            joined(name, str(base.url).rstrip("/"), slash + rest) + mark + query, encoded=True
        )
        return Target(name, url, base.proxy, base.login)

    def path_to(self, upstream: str, url: str) -> str | None:
        """The path at the proxy that leads to this URL, if it is one of that upstream's."""
        base = f"{str(self._bases[upstream].url).rstrip('/')}/"
        return f"/{upstream}/{url.removeprefix(base)}" if url.startswith(base) else None

    async def send(
        self,
        method: str,
        target: Target,
        headers: CIMultiDict[str],
        body: AsyncIterable[bytes] | None,
    ) -> aiohttp.ClientResponse:
        headers.update(target.login)
        return await self._session.request(
            method,
            URL(restored_url(headers, str(target.url)), encoded=True),
            headers=headers,
            data=body,
            proxy=target.proxy,
            allow_redirects=False,
        )

    async def open_websocket(
        self, target: Target, headers: CIMultiDict[str], protocols: Sequence[str], largest: int
    ) -> aiohttp.ClientWebSocketResponse:
        headers.update(target.login)
        return await self._session.ws_connect(
            target.url,
            headers=headers,
            protocols=protocols,
            proxy=target.proxy,
            autoping=False,
            max_msg_size=largest,
        )

    async def close(self) -> None:
        await self._session.close()


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """TCP's probes keep a NAT from forgetting a connection while the model thinks in silence."""
    probing = socket.socket(*address[:3])
    probing.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # each system has two
        if hasattr(socket, option):
            probing.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _PROBE_SECONDS)
    return probing


def _base(name: str, url: URL) -> Target:
    secret = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
    login = {"Authorization": f"Basic {secret}"} if url.user else {}
    return Target(name, url.with_user(None), _http_proxy_for(url), login)


def _http_proxy_for(url: URL) -> URL | None:
    """Not aiohttp's `trust_env`, which also sends passwords from .netrc and ignores ALL_PROXY."""
    settings = urllib.request.getproxies_environment()
    proxy = settings.get(url.scheme) or settings.get("all")
    if not proxy or _is_exempt(url, settings.get("no", "")):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _is_exempt(url: URL, no_proxy: str) -> bool:
    for entry in (each.strip() for each in no_proxy.split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry, strict=False):
                return True
        domain = entry.lower().lstrip("*.")
        names = (f".{url.host}", f".{url.host}:{url.port}")
        if entry == "*" or (domain and any(name.endswith(f".{domain}") for name in names)):
            return True
    return False


def _trusting_the_agents_cas() -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=certifi.where())
    for variable in CA_VARIABLES:
        for path in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            try:
                if os.path.isdir(path):  # noqa: PTH112
                    context.load_verify_locations(capath=path)
                else:
                    context.load_verify_locations(cafile=path)
            except OSError as error:
                log.warning("the proxy cannot read the certificates in %s: %s", variable, error)
    return context
