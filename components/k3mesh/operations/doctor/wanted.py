"""The units and files that a host should have, learnt by running the phases' own steps against no host."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from k3mesh.phases import balance, tunnels
from k3mesh.phases.fleet import Fleet
from k3mesh.phases.installer import Installer
from k3mesh.phases.jobs import ClusterJob
from k3mesh.phases.roster import Roster
from k3mesh.render.service import Service

Wanted = dict[str, list[Service]]


class _Configured(Exception):
    """Every balancer has had its files. What follows is waiting."""


class _Rehearsal(Fleet):
    def __init__(self, job: ClusterJob) -> None:
        super().__init__(job.access)
        self.services: Wanted = defaultdict(list)
        self._converged = False

    def call(self, name: str, verb: str, /, *, within: float = 0, **arguments: Any) -> Any:
        self.services[name] += _services_in(arguments)
        self._converged |= verb == "services.converge"
        if verb != "holder.report":
            return []
        if self._converged:
            raise _Configured
        return {"holds": False, "backends": None, "assignment": None}


def _services_in(value: object) -> Iterator[Service]:
    if isinstance(value, dict) and {"unit", "files"} <= value.keys():
        yield Service.model_validate(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _services_in(item)


def wanted(job: ClusterJob, roster: Roster) -> Wanted:
    """A node is listed with k3s once for each join URL, since any of them is right."""
    with _Rehearsal(job) as rehearsal:
        # The mesh and the balancers are rendered from the roster, and only for those on it.
        listed = job.without([name for name in job.access.logins if name not in roster.entries])
        if listed.access.logins:
            tunnels.push(rehearsal, listed.mesh.with_addresses(job.access.resolved), roster)
        if balance.online(listed):
            with suppress(_Configured):
                balance.configure(rehearsal, listed, roster)
        installer = Installer(rehearsal, job)
        for name in (*job.online("server"), *job.online("agent")):
            for url in job.k3s.nodes[name].join_urls:
                installer.apply(name, installer.joining(name, url))
        return rehearsal.services
