"""Kubernetes objects, written by create and patch as k3s's controllers and Helm 3 do, never by server-side apply."""

import json

from .client import MERGE
from .process import Failure

RBAC = "rbac.authorization.k8s.io"
SYSTEM = "kube-system"


class Rejected(Failure):
    def __init__(self, status, text):
        try:
            text = json.loads(text)["message"]
        except (ValueError, KeyError):
            text = f"{status} {text[:300]}"
        super().__init__(text)
        self.status = status


def new(version, kind, name, namespace=None, metadata=None, **body):
    place = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": place | (metadata or {}), **body}


def binding(name, role, account, namespace):
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    return new(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=reference, subjects=subjects)


def rule(group, resources, verbs):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def marked(item, **marks):
    """The object with further `labels` or `annotations`."""
    metadata = item["metadata"]
    return item | {"metadata": metadata | {field: metadata.get(field, {}) | more for field, more in marks.items()}}


def collection(version, kind, namespace=None):
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def path_of(item):
    metadata = item["metadata"]
    return f"{collection(item['apiVersion'], item['kind'], metadata.get('namespace'))}/{metadata['name']}"


def with_removals(before, after):
    """A patch that sets all of `after`, and removes what only `before` had."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    return dict.fromkeys(before) | {key: with_removals(before.get(key), value) for key, value in after.items()}


def holds(present, wanted):
    """Whether an object has all that is wanted. The API server adds defaults and drops what is empty."""
    if isinstance(wanted, dict):
        return all(holds((present or {}).get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(present or []) == len(wanted) and all(map(holds, present or [], wanted))
    return present == wanted or not (present or wanted)


def difference(present, wanted):
    """A strategic patch of what the object lacks. A whole one would mix up two ports that share a number."""
    if not (isinstance(present, dict) and isinstance(wanted, dict)):
        return wanted
    patch = {
        key: difference(present.get(key), part) for key, part in wanted.items() if not holds(present.get(key), part)
    }
    if "containers" in patch:
        found = {container["name"]: container for container in present["containers"]}
        patch["containers"] = [{"name": c["name"]} | difference(found.get(c["name"]), c) for c in wanted["containers"]]
    return patch


class Objects:
    def __init__(self, api, manager):
        self._api = api
        self._manager = manager

    def _call(self, method, path, body=None, kind="application/json"):
        status, text = self._api.exchange(method, path, body and json.dumps(body), {"Content-Type": kind})
        if status == 404 and method in ("GET", "DELETE"):
            return None
        if status >= 300:
            raise Rejected(status, text)
        return json.loads(text)

    def find(self, item):
        return self._call("GET", path_of(item))

    def list(self, version, kind, namespace=None, labels=""):
        listing = self._call("GET", f"{collection(version, kind, namespace)}?labelSelector={labels}") or {"items": []}
        return [item | {"apiVersion": version, "kind": kind} for item in listing["items"]]

    def create(self, item):
        return self._call("POST", f"{path_of(item).rpartition('/')[0]}?fieldManager={self._manager}", item)

    def patch(self, item, change, kind=MERGE, part=""):
        return self._call("PATCH", f"{path_of(item)}{part}?fieldManager={self._manager}", change, kind)

    def put(self, item, before=None):
        """Create the object, or set its fields. Those that neither it nor its last version has are left alone."""
        return self.patch(item, with_removals(before, item)) if self.find(item) else self.create(item)

    def delete(self, item):
        self._call("DELETE", f"{path_of(item)}?propagationPolicy=Background")

    def set_finalizer(self, item, name, wanted):
        present = item["metadata"].get("finalizers", [])
        if (name in present) != wanted:
            finalizers = [*present, name] if wanted else [other for other in present if other != name]
            version = item["metadata"]["resourceVersion"]
            self.patch(item, {"metadata": {"finalizers": finalizers, "resourceVersion": version}})
