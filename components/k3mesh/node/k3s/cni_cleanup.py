"""Take the pod network off a host whose pods have ended."""

from collections.abc import Callable
from functools import partial

from ..network import cilium
from ..system import run
from . import pod_rules


def steps(pod_range: str | None) -> list[Callable[[], object]]:
    return [_remove_flannel, *cilium.removal(), partial(pod_rules.remove, pod_range)]


def _remove_flannel() -> None:
    for link in ("cni0", "flannel.1"):
        run("ip", "link", "delete", link, check=False)
