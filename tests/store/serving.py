"""The real store over TLS on loopback, beside a stand-in for the little it needs of Kubernetes."""

import asyncio
import ssl
import threading
from contextlib import AsyncExitStack, contextmanager

import aiohttp
import trustme
import yaml
from aiohttp import web

from smart_router.storage.backends import open_store
from smart_router.storage.store import JOB_AUDIENCE, StoreAddress
from smart_router_operator.kube.client import from_kubeconfig
from smart_router_operator.store.server import StoreSettings, serving

SERVICE_URL = "https://smart-router-store.smart-router-system.svc"
_PROXY = "/api/v1/namespaces/smart-router-system/services/https:smart-router-store:443/proxy"


def token(namespace, audience=JOB_AUDIENCE):
    return f"system:serviceaccount:{namespace}:default|{audience}"


def _status(code, message):
    return web.json_response({"kind": "Status", "code": code, "message": message}, status=code)


class Kubernetes:
    def __init__(self):
        self.reviews = 0
        self.expired = set()
        self.config_maps = {}
        self.deleted_namespaces = set()
        self.namespace_reads = 0
        self.refused = {}  # a status, by a word of the path
        self.store_url = None

    def app(self):
        app = web.Application(middlewares=[self._guard], client_max_size=2**26)
        core = "/api/v1/namespaces/{namespace}"
        app.router.add_post("/apis/authentication.k8s.io/v1/tokenreviews", self._review)
        app.router.add_post(core + "/serviceaccounts/default/token", self._grant)
        app.router.add_get(core + "/configmaps/{name}", self._config_map)
        app.router.add_get(core, self._namespace)
        app.router.add_route("*", _PROXY + "/{rest:.*}", self._proxy)
        return app

    @web.middleware
    async def _guard(self, request, handler):
        if request.headers.get("Authorization") not in ("Bearer store", "Bearer user"):
            return _status(401, "Unauthorized")
        for word, status in self.refused.items():
            if word in request.path:
                return _status(status, f"{word} is refused")
        return await handler(request)

    async def _review(self, request):
        self.reviews += 1
        spec = (await request.json())["spec"]
        user, _, audience = spec["token"].partition("|")
        # A token with no audience stands for an authenticator that ignores audiences.
        good = spec["token"] not in self.expired and audience in [*spec["audiences"], ""]
        status = {"authenticated": True, "user": {"username": user}, "audiences": audience.split()}
        return web.json_response({"status": status if good else {"error": "invalid"}}, status=201)

    async def _grant(self, request):
        body = await request.json()
        granted = token(request.match_info["namespace"], *body["spec"]["audiences"])
        status = {"token": granted, "expirationTimestamp": "2099-01-01T00:00:00Z"}
        return web.json_response(body | {"status": status}, status=201)

    async def _config_map(self, request):
        data = self.config_maps.get((request.match_info["namespace"], request.match_info["name"]))
        return web.json_response({"data": data}) if data else _status(404, "not found")

    async def _namespace(self, request):
        self.namespace_reads += 1
        gone = request.match_info["namespace"] in self.deleted_namespaces
        return _status(404, "not found") if gone else web.json_response({"kind": "Namespace"})

    async def _proxy(self, request):
        url = self.store_url + request.path_qs.removeprefix(_PROXY)
        headers = {k: v for k, v in request.headers.items() if k.lower() != "authorization"}
        body = await request.read() or None
        async with (
            aiohttp.ClientSession() as http,
            http.request(request.method, url, data=body, headers=headers, ssl=False) as reply,
        ):
            return web.Response(status=reply.status, body=await reply.read())


class Served:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "data"
        self.ca = trustme.CA()
        self.kubernetes = Kubernetes()
        self.api_url = self.cluster = self.url = None

    def issue_certificate(self, ca):
        issued = ca.issue_cert("127.0.0.1")
        issued.private_key_pem.write_to_path(self.folder / "tls.key")
        issued.cert_chain_pems[0].write_to_path(self.folder / "tls.crt")

    def address(self, ca=None):
        return StoreAddress(url=self.url, ca=(ca or self.ca).cert_pem.bytes().decode())

    def client(self, text, ca=None):
        file = self.folder / f"token-{abs(hash(text))}"
        file.write_text(text + "\n")
        return open_store(self.address(ca), file)

    def kubeconfig(self, namespace, user="user"):
        cluster = {"server": self.api_url, "certificate-authority": str(self.folder / "ca.crt")}
        context = {"cluster": "test", "user": "test", "namespace": namespace}
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": user}}],
            "contexts": [{"name": "test", "context": context}],
        }
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config))
        return str(self.folder / "kubeconfig")

    async def start(self, stack, namespaces, more):
        self.issue_certificate(self.ca)
        self.ca.cert_pem.write_to_path(self.folder / "ca.crt")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.ca.issue_cert("127.0.0.1").configure_cert(tls)
        runner = web.AppRunner(self.kubernetes.app(), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.api_url = f"https://127.0.0.1:{runner.addresses[0][1]}"
        self.cluster = from_kubeconfig(self.kubeconfig("system", user="store"))
        files = self.folder / "tls.crt", self.folder / "tls.key"
        settings = StoreSettings(
            self.root, *files, self.cluster, "127.0.0.1", 0, namespaces, 0.02, **more
        )
        port = await stack.enter_async_context(serving(settings))
        self.url = self.kubernetes.store_url = f"https://127.0.0.1:{port}"


@contextmanager
def served_store(folder, namespaces=frozenset(), **more):
    served, stack, loop = Served(folder), AsyncExitStack(), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(served.start(stack, namespaces, more), loop).result()
        yield served
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
