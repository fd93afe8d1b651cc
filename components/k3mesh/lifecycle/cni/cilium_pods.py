"""Wait for Cilium's operator, and for its agent on each node."""

from collections.abc import Sequence
from textwrap import indent

from k3mesh.kube.client import Kube, Object, is_ready
from k3mesh.kube.rollout import container_status, log_end, pod_trouble, pods
from k3mesh.plan.charts.chart import HOME
from k3mesh.remote.report import Failure, progress, wait_for
from k3mesh.spec.problems import abridge

AGENT = {"k8s-app": "cilium"}
_OPERATOR = {"io.cilium/app": "operator"}
_WORKLOADS = f"/apis/apps/v1/namespaces/{HOME}"
# For the next pod. It is what the chart's startup probe allows, and as long again for the image.
_POD_SECONDS = 1200
_MOST_CRASHES = 4
_WAY_OUT = "Nothing was uninstalled. Fix the cause or revert the edit, and run pulumi up."


def await_pods(kube: Kube, nodes: Sequence[str], *, updated: bool = True) -> None:
    """Unless they have to be `updated`, ready pods of the last settings will do."""
    rollout = _Rollout(kube, nodes, updated)
    while True:
        before = rollout.furthest
        if not (seen := wait_for(rollout.obstacle, _POD_SECONDS)):
            return progress("cilium", "is ready on every node")
        if rollout.furthest == before:
            raise Failure(f"Cilium has made no progress in {_POD_SECONDS} s: {seen}. {_WAY_OUT}")


class _Rollout:
    def __init__(self, kube: Kube, nodes: Sequence[str], updated: bool) -> None:
        self._kube, self._nodes, self._updated = kube, nodes, updated
        self._crashes_before: dict[str, int] = {}
        self.furthest = 0

    def obstacle(self) -> str | None:
        daemon_set, deployment = self._status("daemonsets/cilium"), self._status("deployments/cilium-operator")
        if daemon_set is None or deployment is None:
            raise Failure("Cilium's DaemonSet or its operator's Deployment is gone. Change reconcile to repair.")
        agents, operators = self._live(AGENT), self._live(_OPERATOR)
        by_node = {pod["spec"]["nodeName"]: pod for pod in agents}
        lagging = {name: by_node.get(name) for name in self._nodes if not is_ready(by_node.get(name))}
        count = daemon_set.get("updatedNumberScheduled", 0)
        self.furthest = max(self.furthest, count + len(self._nodes) - len(lagging))
        old_operators = deployment.get("replicas", len(operators)) - deployment.get("updatedReplicas", 0)
        if sum(map(is_ready, operators)) <= (old_operators if self._updated else 0):
            why = abridge(filter(None, map(pod_trouble, pods(self._kube, HOME, _OPERATOR))), 3)
            return "its operator is not ready" + (f" ({why})" if why else "")
        if lagging:
            states = (f"{name} ({(pod and pod_trouble(pod)) or 'not ready'})" for name, pod in lagging.items())
            return f"its agent does not run on {abridge(states)}"
        if self._updated and count < len(self._nodes):
            return f"{count} of {len(self._nodes)} agents have the new settings"
        return None

    def _status(self, workload: str) -> Object | None:
        """Empty while it is of earlier settings."""
        if not (found := self._kube.get(f"{_WORKLOADS}/{workload}")):
            return None
        status = found.get("status", {})
        return status if status.get("observedGeneration", 0) >= found["metadata"]["generation"] else {}

    def _live(self, labels: dict[str, str]) -> list[Object]:
        listed = (pod for pod in pods(self._kube, HOME, labels) if "deletionTimestamp" not in pod["metadata"])
        live = [pod for pod in listed if pod["spec"].get("nodeName") in self._nodes]
        for pod in live:
            self._refuse_crashing(pod)
        return live

    def _refuse_crashing(self, pod: Object) -> None:
        """Only one that crashes again now: this run may be about to replace it."""
        container, name = container_status(pod), pod["metadata"]["name"]
        crashes = container.get("restartCount", 0)
        before = self._crashes_before.setdefault(name, crashes)
        if crashes >= max(_MOST_CRASHES, before + 1) and "running" not in container["state"]:
            raise Failure(
                f"{name} keeps exiting on {pod['spec']['nodeName']}. {_WAY_OUT} "
                f"Its log ends:\n{indent(log_end(self._kube, pod), '    ')}"
            )
