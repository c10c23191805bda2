"""An API server in memory, with what the operator relies on: versions, conflicts, owners."""

import copy
import json
from datetime import UTC, datetime
from itertools import count

from smart_router_operator.kube.client import ApiError
from smart_router_operator.kube.requests import Kind

NAMESPACE = "shop"


def merged(base, patch):
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    result = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


class MemoryApi:
    def __init__(self):
        self.now = datetime(2026, 3, 1, 12, tzinfo=UTC)
        self.objects = {}
        self.watch = lambda kind, body, deleted: None
        self.before_write = lambda write: None
        self.written = []  # by the operator, but for Events and keys
        self._versions = count(1)

    @property
    def stamp(self):
        return f"{self.now:%Y-%m-%dT%H:%M:%SZ}"

    def all(self, kind):
        return {name: body for (its, name), body in self.objects.items() if its is kind}

    def create(self, kind, body):
        meta, uid = body["metadata"], f"uid-{next(self._versions)}"
        name = meta.get("name") or meta["generateName"] + uid
        if (kind, name) in self.objects:
            raise ApiError(409, "already exists")
        born = {"name": name, "namespace": NAMESPACE, "uid": uid, "creationTimestamp": self.stamp}
        return self._store(kind, merged(body, {"metadata": born | {"generation": 1}}))

    def patch(self, kind, name, patch):
        return self._update(kind, merged(self.objects[kind, name], patch))

    def delete(self, kind, name):
        body = self.objects.pop((kind, name))
        version = {"metadata": {"resourceVersion": str(next(self._versions))}}
        self.watch(kind, merged(body, version), True)
        for address, other in list(self.objects.items()):
            owners = {each["uid"] for each in other["metadata"].get("ownerReferences", ())}
            alive = {each["metadata"]["uid"] for each in self.objects.values()} if owners else ()
            if body["metadata"]["uid"] in owners and not owners & alive and address in self.objects:
                self.delete(*address)
        return {}

    def _update(self, kind, body):
        old = self.objects[kind, body["metadata"]["name"]]
        revision = old["metadata"]["generation"] + (old.get("spec") != body.get("spec"))
        kept = {key: old["metadata"][key] for key in ("namespace", "uid", "creationTimestamp")}
        return self._store(kind, merged(body, {"metadata": kept | {"generation": revision}}))

    def _store(self, kind, body):
        body = json.loads(json.dumps(body))
        body["metadata"]["resourceVersion"] = str(next(self._versions))
        self.objects[kind, body["metadata"]["name"]] = body
        self.watch(kind, body, False)
        return body

    # The rest is `AsyncCluster`.

    async def get(self, kind, namespace, name):
        return copy.deepcopy(self.objects.get((kind, name)))

    async def each(self, kind, namespace, only_metadata=False, **selectors):
        for body in self.all(kind).values():
            found = body["metadata"].get("labels", {}) | {"type": body.get("type")}
            found["involvedObject.uid"] = body.get("involvedObject", {}).get("uid")
            terms = (term.partition("=") for it in selectors.values() for term in it.split(","))
            if all(key in found and value in ("", found[key]) for key, _, value in terms if key):
                yield body

    async def write(self, namespace, write):
        if write.kind not in (Kind.EVENT, Kind.SECRET):
            self.before_write(write)
            self.written.append(write)
        if write.verb == "create":
            return self.create(write.kind, write.body)
        old = self.objects.get(write.target)
        if old is None:
            raise ApiError(404, "not found")
        if write.verb == "status":
            expected = {"resourceVersion": write.body[0]["value"]}
        else:
            expected = write.body.get("preconditions") or write.body["metadata"]
        for field in ("uid", "resourceVersion"):
            if expected.get(field) not in (None, old["metadata"][field]):
                raise ApiError(409, "the object has been modified")
        if write.verb == "delete":
            return self.delete(*write.target)
        if write.verb == "patch":
            return self.patch(*write.target, write.body)
        status = write.verb == "status"
        return self._update(
            write.kind, old | {"status": write.body[1]["value"]} if status else write.body
        )
