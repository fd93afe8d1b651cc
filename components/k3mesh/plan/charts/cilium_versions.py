"""Which Kubernetes each Cilium release runs on, and which release may follow which."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from k3mesh.spec import Problem
from k3mesh.spec.kubernetes_values import Version


class Line(NamedTuple):
    latest: str
    minors: range
    """Of Kubernetes, by Cilium's compatibility table. The chart enforces none of it."""


LINES = {
    (1, 18): Line("1.18.17", range(30, 34)),
    (1, 19): Line("1.19.11", range(32, 36)),
    (1, 20): Line("1.20.5", range(33, 37)),
}


def _line(version: str) -> tuple[int, int]:
    major, minor, _ = map(int, version.split("."))
    return major, minor


def version_problems(cilium: str, k3s: str) -> Iterator[Problem]:
    line, minor = LINES.get(_line(cilium)), Version.parse(k3s).minor
    fitting = [other.latest for other in LINES.values() if minor in other.minors]
    if not fitting:
        newest = max(LINES.values(), key=lambda other: other.minors[-1])
        text = f"no Cilium that k3mesh knows supports {k3s}. Use a v1.{newest.minors[-1]} release of k3s."
        yield Problem("version", text, rests_on=("cni",))
    elif not line or minor not in line.minors:
        why = (
            f"Cilium {cilium} supports Kubernetes 1.{line.minors[0]} to 1.{line.minors[-1]}, and not {k3s}"
            if line
            else f"k3mesh does not know which k3s Cilium {cilium} supports"
        )
        yield Problem("cilium.version", f"{why}. Set it to {' or '.join(reversed(fitting))}.", rests_on=("version",))


def skip_fault(running: Iterable[str], wanted: str) -> str | None:
    """Cilium supports an upgrade, or a rollback, only between neighbouring minor versions."""
    major, minor = _line(wanted)
    for version in sorted(running):
        if abs(distance := minor - _line(version)[1]) > 1:
            step = (major, _line(version)[1] + (1 if distance > 0 else -1))
            first = LINES[step].latest if step in LINES else "{}.{}".format(*step)
            return f"{wanted} would skip a minor version from {version}. Go to {first} first."
    return None
