"""Somebody else's mutating webhook, run in a pod. What it does depends on each pod's name."""

import base64
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIDECAR = "/spec/initContainers/0"


def changes(pod):
    name = pod["metadata"].get("generateName") or pod["metadata"]["name"]
    kind, spec = name.split("-")[0], pod["spec"]
    if kind == "meshed" and len(spec["containers"]) == 1:
        keep = {key: spec["containers"][0][key] for key in ("image", "securityContext")}
        mesh = keep | {"name": "mesh", "command": ["sleep", "3600"]}
        return [
            {"op": "add", "path": "/spec/containers/0", "value": mesh},
            {"op": "add", "path": "/spec/terminationGracePeriodSeconds", "value": 1},
        ]
    if not spec.get("initContainers"):
        return []
    # "mended" is stripped only once, as by a webhook that does not ask to be called again.
    first_call = "meddled" not in pod["metadata"]["labels"]
    if kind == "stripped" or (kind == "mended" and first_call):
        mark = {"op": "add", "path": "/metadata/labels/meddled", "value": "yes"}
        return [mark, {"op": "add", "path": f"{SIDECAR}/restartPolicy", "value": None}]
    field, value = {
        "unpullable": ("image", "localhost/absent:1"),
        "unstartable": ("command", ["/absent"]),
        "crashing": ("command", ["sh", "-c", "sleep 4; exit 1"]),
    }.get(kind, (None, None))
    return [{"op": "add", "path": f"{SIDECAR}/{field}", "value": value}] if field else []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = review.pop("request")
        review["response"] = {"uid": asked["uid"], "allowed": True}
        if patch := changes(asked["object"]):
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            review["response"] |= {"patchType": "JSONPatch", "patch": encoded}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
    server = ThreadingHTTPServer(("", 8443), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
