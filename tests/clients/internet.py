"""The providers' own hosts, as a client sees them, without leaving loopback.

It is an HTTPS proxy that connects nowhere. A tunnel to one of those hosts ends at a stand-in
provider with a certificate for that name, and any other tunnel is refused.
"""

import re
import select
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress

import trustme
from aiohttp import web

from tests.proxy.servers import Provider, serving

HOSTS = (
    *("api.openai.com", "api.anthropic.com", "generativelanguage.googleapis.com"),
    *("gateway.smith.langchain.com", "gateway.example"),
)
_MODEL_CALL = re.compile(
    r"/v1(alpha|beta)?/(chat/completions|responses|messages|models/[^/]+:\w+)$"
)


class Providers(Provider):
    """`env` leads a client here."""

    async def __call__(self, request):
        if not _MODEL_CALL.search(request.path):
            return web.Response(status=404)
        return await super().__call__(request)


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        asked = self.rfile.readline().decode()
        while self.rfile.readline().strip():
            pass
        if not any(asked.startswith(f"CONNECT {host}:443 ") for host in HOSTS):
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(self.server.provider) as provider, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.connection: provider, provider: self.connection}
            while data := (ready := select.select([*other], [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextmanager
def internet(folder):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*HOSTS).configure_cert(context)
    authority.cert_pem.write_to_path(bundle := folder / "authority.pem")
    providers = Providers()
    with ExitStack() as stack:
        tunnels = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel))
        tunnels.daemon_threads = True
        tunnels.provider = ("127.0.0.1", stack.enter_context(serving(providers, context)))
        threading.Thread(target=tunnels.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(tunnels.shutdown)
        url = f"http://127.0.0.1:{tunnels.server_address[1]}"
        providers.env = {
            **dict.fromkeys(["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"], url),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
            **dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(bundle)),
        }
        yield providers
