"""A restarted kubelet may report its pods unready until it has probed them. The next node must wait for that."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from k3mesh.kube.client import Kube, Object, is_ready
from k3mesh.remote.report import progress, wait_for
from k3mesh.spec.problems import abridge

# The kubelet answers a moment before it first reports on its pods.
_STEADY_SECONDS = 3
_LONGEST_SECONDS = 120


def _readiness(kube: Kube, node: str) -> dict[str, bool]:
    return {
        "{namespace}/{name}".format_map(pod["metadata"]): is_ready(pod)
        for pod in kube.items(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node},status.phase%3DRunning")
        if "deletionTimestamp" not in pod["metadata"] and _is_probed(pod["spec"])
    }


def _is_probed(spec: Object) -> bool:
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    return any({"readinessProbe", "startupProbe"} & container.keys() for container in containers)


@contextmanager
def until_pods_are_back(kube: Kube, node: str) -> Iterator[None]:
    """One that does not come back is named, and does not stop the run: it may have failed by itself."""
    serving = {name for name, ready in _readiness(kube, node).items() if ready}
    yield
    steady = time.monotonic() + _STEADY_SECONDS

    def unready() -> str | None:
        names = [name for name, ready in _readiness(kube, node).items() if name in serving and not ready]
        return abridge(names) or ("not yet reported" if time.monotonic() < steady else None)

    if serving and (names := wait_for(unready, _LONGEST_SECONDS)):
        progress(node, f"going on, though after {_LONGEST_SECONDS} s these pods are not ready again: {names}")
