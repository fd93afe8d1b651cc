"""Bring the agents to the plan: those that serve nothing in parallel, the others in batches, stopping at a failure."""

from collections.abc import Iterator, Sequence

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s.installer import Installer, observe
from k3mesh.phases.jobs import K3sJob
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import status


def batches(names: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (names[start : start + size] for start in range(0, len(names), size))


def run(fleet: Fleet, job: K3sJob) -> None:
    converge(Installer(fleet, job))


def converge(installer: Installer, *, restart_all: bool = False) -> None:
    fleet, plan, agents = installer.fleet, installer.plan, installer.online("agent")
    servers = {name: plan.nodes[name].mesh_address for name in installer.online("server")}
    kube = Kube(fleet, servers)
    registered = kube.nodes()
    if installer.tokens.client_ca_seed:
        installer.client_ca = observe(fleet, kube.ready_server(), "server").client_ca

    seen = fleet.each(agents, installer.observe)
    fleet.each([name for name in agents if seen[name].stale], installer.stage)
    due = [name for name in agents if seen[name].stale or restart_all or name not in registered]
    new = [name for name in agents if not seen[name].has_password]
    unhealthy = [
        name
        for name in agents
        if name not in new and (name not in registered or not seen[name].active or seen[name].unconfirmed)
    ]
    serving = [name for name in agents if name not in new and name not in unhealthy]

    status.expect(agents)
    status.done(*(name for name in serving if name not in due))
    # One that an earlier run left unhealthy goes first: if the edit still fails there, no other node pays for it.
    fleet.each(unhealthy, status.counting(lambda name: installer.restart(name, kube, force=name in due)))
    fleet.each(new, status.counting(lambda name: installer.join(name, kube, servers)))
    for batch in batches([name for name in serving if name in due], plan.max_unavailable):
        fleet.each(batch, status.counting(lambda name: installer.roll(name, kube)))
    # What is left to write restarts nothing: the join URL, the token and taints.
    fleet.each(
        [name for name in serving if name not in due], lambda name: installer.apply(name, installer.joining(name))
    )
