"""Move forwarded traffic off the nodes that no longer take it, once others do."""

from collections.abc import Iterator

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.addons import traefik
from k3mesh.lifecycle.balancers import balance
from k3mesh.lifecycle.balancers.status import status
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.balancers import Frontend
from k3mesh.plan.ingress import LABEL
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, wait_for
from k3mesh.spec.problems import abridge

_SUCCESSOR_SECONDS = 300
_NEWCOMER_SECONDS = 60


def shift(fleet: Fleet, job: ClusterJob, roster: Roster) -> None:
    for balancer in job.online_balancers[:1]:
        _await_successors(fleet, job, roster, balancer)
        _await_newcomers(fleet, job, roster, balancer)
    balance.configure(fleet, job, roster.settled(job.mesh))
    kube = Kube(fleet, job.online("server"))
    planned = {name for name, node in job.k3s.nodes.items() if node.in_ingress}
    labelled = {name for name, node in kube.nodes().items() if LABEL in node["metadata"].get("labels", {})}
    fleet.each(sorted(labelled - planned), lambda name: traefik.withdraw(kube, name))


def _served(fleet: Fleet, job: ClusterJob, roster: Roster, balancer: str) -> Iterator[tuple[Frontend, set[str]]]:
    """Each port of our own ingress that some node serves, with those nodes."""
    seen = status(fleet, job.balancers, roster, balancer)
    for frontend in job.balancers.frontends:
        if frontend.plain_check and (up := seen.up(f"{frontend.name}_ready")):
            yield frontend, up


def _await_successors(fleet: Fleet, job: ClusterJob, roster: Roster, balancer: str) -> None:
    """Only for our own ingress: a user's pod may be unable to move until its node is drained."""

    def only_the_leaving_serve() -> str | None:
        for frontend, up in _served(fleet, job, roster, balancer):
            if up.isdisjoint(frontend.backends):
                return f"only {abridge(sorted(up))} serves port {frontend.port}, and not {abridge(frontend.backends)}"
        return None

    if seen := wait_for(only_the_leaving_serve, _SUCCESSOR_SECONDS):
        raise Failure(
            f"After {_SUCCESSOR_SECONDS} s {seen}, so no node was removed. "
            "See why with kubectl -n kube-system describe pods -l app.kubernetes.io/name=traefik, or revert the edit."
        )


def _await_newcomers(fleet: Fleet, job: ClusterJob, roster: Roster, balancer: str) -> None:
    """A reload takes every backend for up, and a Traefik that is starting listens before it knows its routes.

    One that stays down must not keep a node from being removed, so this gives up without a word.
    """

    def starting() -> str | None:
        for frontend, up in _served(fleet, job, roster, balancer):
            if down := frontend.backends.keys() - up - set(job.mesh.offline):
                return abridge(sorted(down))
        return None

    wait_for(starting, _NEWCOMER_SECONDS)
