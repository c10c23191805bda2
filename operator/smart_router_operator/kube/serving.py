"""What the operator's and the store's servers share: a port, a certificate and a clean stop."""

import asyncio
import logging
import ssl
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from smart_router.errors import InputError

_log = logging.getLogger(__name__)


class Certificate:
    """Follows the files of a mounted Secret. Connections that are open keep the old one."""

    def __init__(self, cert_file: Path, key_file: Path) -> None:
        self._files = cert_file, key_file
        self._loaded: list[bytes] = []
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.load()

    def load(self) -> None:
        try:
            contents = [file.read_bytes() for file in self._files]
            if contents == self._loaded:
                return
            # A failed load spoils a context, so a pair is tried on a spare one first.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                context.load_cert_chain(*self._files)
        except OSError as error:
            names = " and ".join(map(str, self._files))
            raise InputError(f"{names} are not a certificate and its key: {error}") from error
        self._loaded = contents
        _log.info("loaded the certificate %s", self._files[0])

    async def follow(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                self.load()
            except InputError as error:
                _log.warning("keeping the old certificate: %s", error)


async def listen(
    stack: AsyncExitStack,
    runner: web.AppRunner,
    host: str | None,
    port: int,
    tls: ssl.SSLContext | None = None,
) -> int:
    """Serves until the stack closes, and returns the port. The host None is every interface."""
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, host, port, ssl_context=tls).start()
    return int(runner.addresses[0][1])
