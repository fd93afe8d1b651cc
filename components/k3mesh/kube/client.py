"""The Kubernetes API, asked through SSH on whichever server answers."""

from collections.abc import Iterable
from typing import Any

from k3mesh.node.k3s import api
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, poll, wait_for

Object = dict[str, Any]
# Longer than an etcd election.
_PATIENCE_SECONDS = 60
# After a restore, k3s's controller starts only when the old leader's lease of 45 s has run out.
_FINALIZER_SECONDS = 180


class Kube:
    def __init__(self, fleet: Fleet, servers: Iterable[str]) -> None:
        self._fleet = fleet
        self.servers = list(servers)

    def request(
        self, method: str, path: str, body: Object | None = None, *, expect: Iterable[int] = ()
    ) -> tuple[int, Any]:
        """Any status but success or one in `expect` is a Failure."""

        def ask() -> tuple[int, Any]:
            silence = []
            for server in self.servers:
                try:
                    status, answer = self._fleet.call(server, api.request, method=method, path=path, body=body)
                except Failure as failure:
                    status, answer = 0, failure
                if 0 < status < 500 or status in expect:
                    # A new list: one that is being sorted looks empty to other threads.
                    self.servers = sorted(self.servers, key=lambda other: other != server)
                    return status, answer
                silence.append(f"{server}: {message(answer)}")
            return 0, "; ".join(silence) or "there is no server to ask"

        status, answer = poll(ask, lambda answered: answered[0], _PATIENCE_SECONDS)
        if not status:
            raise Failure(f"No server answered {method} {path} in {_PATIENCE_SECONDS} s ({answer}). Check k3s on them.")
        if status >= 300 and status not in expect:
            raise Failure(f"Kubernetes refused {method} {path}: {message(answer)}")
        return status, answer

    def ready_server(self) -> str:
        self.request("GET", "/readyz")
        return self.servers[0]

    def get(self, path: str) -> Object | None:
        status, answer = self.request("GET", path, expect=[404])
        return None if status == 404 else dict(answer)

    def items(self, path: str) -> list[Object]:
        return list(self.request("GET", path)[1]["items"])

    def put(self, path: str, manifest: Object) -> None:
        """A patch has no kind, and so can never create what it is meant to change."""
        if self.request("PATCH", path, manifest, expect=[404] if "kind" in manifest else [])[0] == 404:
            self.request("POST", path.rpartition("/")[0], manifest)

    def node(self, name: str) -> Object | None:
        return self.get(f"/api/v1/nodes/{name}")

    def nodes(self) -> dict[str, Object]:
        return {node["metadata"]["name"]: node for node in self.items("/api/v1/nodes")}

    def pods_on(self, node: str) -> list[Object]:
        return self.items(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")

    def delete_pod(self, namespace: str, name: str) -> None:
        self.request("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}", expect=[404])

    def patch_node(self, name: str, patch: Object) -> bool:
        """False if the patch names a resourceVersion that is no longer current."""
        return self.request("PATCH", f"/api/v1/nodes/{name}", patch, expect=[404, 409])[0] != 409

    def delete_node(self, name: str) -> None:
        self.request("DELETE", f"/api/v1/nodes/{name}", expect=[404])
        if seen := wait_for(lambda: "it is still there" if self.node(name) else None, _FINALIZER_SECONDS):
            raise Failure(
                f"The Node {name} was deleted, but {seen}. Check its finalizers: kubectl describe node {name}"
            )

    def forget_password(self, name: str) -> None:
        self.request("DELETE", f"/api/v1/namespaces/kube-system/secrets/{name}.node-password.k3s", expect=[404])

    def kubelet_silence(self, name: str) -> str | None:
        """Why the node's kubelet does not answer through the server in use, if it does not."""
        server = self.servers[0]
        why = self._fleet.call(server, api.silent_kubelets, nodes=[name]).get(name)
        return f"its kubelet does not answer through {server} ({why})" if why else None


def message(answer: object) -> str:
    return str(answer.get("message", answer) if isinstance(answer, dict) else answer)[:300]


def true_conditions(found: Object | None) -> set[str]:
    listed = (found or {}).get("status", {}).get("conditions", [])
    return {entry["type"] for entry in listed if entry["status"] == "True"}


def is_ready(node: Object | None) -> bool:
    return "Ready" in true_conditions(node)


def has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_up(node: Object | None, cni_comes_later: bool) -> bool:
    """Ready, or lacking nothing but a CNI that is yet to be installed."""
    conditions = (node or {}).get("status", {}).get("conditions", [])
    lacks_cni = any("NetworkPluginNotReady" in condition.get("message", "") for condition in conditions)
    return is_ready(node) or (cni_comes_later and lacks_cni)
