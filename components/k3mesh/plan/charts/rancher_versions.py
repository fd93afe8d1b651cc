"""Which Kubernetes each Rancher release runs on."""

from collections.abc import Iterator
from typing import NamedTuple

from k3mesh.spec import Problem
from k3mesh.spec.kubernetes_values import Version


class Line(NamedTuple):
    latest: str
    """The newest release known to be in the public chart repository."""
    oldest_minor: int
    """Of Kubernetes, by Rancher's release notes. Nothing enforces it."""
    newest_minor: int
    """Of Kubernetes, by the chart's kubeVersion. Helm refuses a newer one."""


LINES = {
    "2.12": Line("2.12.3", 31, 33),
    "2.13": Line("2.13.3", 32, 34),
    "2.14": Line("2.14.3", 33, 35),
    "2.15": Line("2.15.3", 34, 36),
}


def _line(rancher: str) -> Line | None:
    return LINES.get(rancher.rpartition(".")[0])


def _patch(rancher: str) -> int:
    return int(rancher.rpartition(".")[2])


def _fitting(minor: int) -> list[str]:
    return [line.latest for line in LINES.values() if line.oldest_minor <= minor <= line.newest_minor]


def version_problems(rancher: str, k3s: str) -> Iterator[Problem]:
    line, minor = _line(rancher), Version.parse(k3s).minor
    if not line:
        known = ", ".join(line.latest for line in LINES.values())
        yield Problem(
            "rancher.version", f"k3mesh does not know which k3s Rancher {rancher} allows. Use one of: {known}."
        )
    elif minor > line.newest_minor:
        newer = _fitting(minor)
        fix = f"or first upgrade Rancher, a minor release at a time, to {newer[0]}" if newer else "or remove rancher"
        text = (
            f"{k3s} is too new for Rancher {rancher}, whose chart allows Kubernetes up to 1.{line.newest_minor}. "
            f"Use a v1.{line.newest_minor} release of k3s, {fix}."
        )
        yield Problem("version", text, rests_on=("rancher.version",))


def version_cautions(rancher: str, k3s: str) -> Iterator[str]:
    line, minor = _line(rancher), Version.parse(k3s).minor
    if line and minor < line.oldest_minor:
        yield (
            f"Rancher {rancher} installs on {k3s}, but is supported only from Kubernetes 1.{line.oldest_minor}. "
            f"Upgrade k3s or, for a new Rancher, set rancher.version: {_fitting(minor)[-1]}"
        )
    if line and _patch(rancher) > _patch(line.latest):
        yield f"Rancher {rancher} may not be in the public chart repository: the last known there is {line.latest}."
