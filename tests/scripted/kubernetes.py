"""One etcd cluster and what its API shows, with the controllers of k3s that act on it."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from tests.unit.made_up_snapshots import RECORD

ETCD = "etcd.k3s.cattle.io/"
FINALIZER = "wrangler.cattle.io/managed-etcd-controller"


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    both = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        both.pop(key, None) if value is None else both.update({key: merged(both.get(key), value)})
    return both


@dataclass(eq=False)
class Cluster:
    voters: list
    learners: dict = field(default_factory=dict)
    """Those that never started, with the time when they were added."""
    nodes: dict = field(default_factory=dict)
    pods: list = field(default_factory=list)
    volumes: list = field(default_factory=list)
    record: dict = field(default_factory=lambda: RECORD)
    """The tokens and the client CA."""
    lease_ends: float = 0
    evicted: list = field(default_factory=list)

    def request(self, method, path, body):
        path, _, query = unquote(path).partition("?")
        if found := re.fullmatch(r"/api/v1/nodes(?:/([^/]+))?", path):
            return self._node(method, found[1], body)
        if path.endswith("/eviction"):
            return self._evict(body["metadata"]["name"])
        if path == "/api/v1/pods":
            return 200, {"items": [pod for pod in self.pods if f"nodeName={pod['spec']['nodeName']}," in f"{query},"]}
        if method == "DELETE" and (found := re.fullmatch(r"/api/v1/namespaces/[^/]+/pods/([^/]+)", path)):
            self.pods = [pod for pod in self.pods if pod["metadata"]["name"] != found[1]]
        if path == "/api/v1/persistentvolumes":
            return 200, {"items": self.volumes}
        if path == "/readyz" or method != "GET":
            return 200, {}
        return (200, {"items": []}) if path.endswith("s") else (404, {})

    def _node(self, method, name, body):
        if method == "POST":
            if (name := body["metadata"]["name"]) in self.nodes:
                return 409, {}
            self.nodes[name] = merged({"metadata": {"resourceVersion": "1"}, "spec": {}, "status": {}}, body)
        elif name is None:
            return 200, {"items": list(self.nodes.values())}
        elif name not in self.nodes:
            return 404, {}
        elif method != "GET":
            deleted = {"metadata": {"deletionTimestamp": "now"}}
            self.nodes[name] = merged(self.nodes[name], body if method == "PATCH" else deleted)
        return 200, self.nodes[name]

    def _evict(self, name):
        pod = next(pod for pod in self.pods if pod["metadata"]["name"] == name)
        if pod["metadata"].get("labels", {}).get("budget") == "spent":
            return 429, {"message": "the budget needs it"}
        self.evicted.append(name)
        self.pods = [
            merged(one, {"metadata": {"deletionTimestamp": "now"}}) if one is pod else one for one in self.pods
        ]
        return 201, {}

    def control(self, now):
        """Returns the voters that it removed."""
        removed = []
        self.learners = {name: since for name, since in self.learners.items() if now - since < 300}
        for name, node in list(self.nodes.items()) if now >= self.lease_ends else ():
            notes, deleted = node["metadata"].get("annotations", {}), "deletionTimestamp" in node["metadata"]
            if notes.get(f"{ETCD}node-name") == "":
                if not deleted:
                    self.nodes[name] = merged(node, {"metadata": {"finalizers": [FINALIZER]}})
            elif (deleted or notes.get(f"{ETCD}remove")) and name in self.voters:
                self.voters.remove(name)
                removed.append(name)
            if deleted and not node["metadata"].get("finalizers"):
                del self.nodes[name]
                self.pods = [pod for pod in self.pods if pod["spec"]["nodeName"] != name]
        return removed
