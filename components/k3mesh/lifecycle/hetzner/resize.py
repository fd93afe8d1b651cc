"""Give VMs their planned type, one at a time and as for a reboot. The provider would cut the power to all at once."""

from datetime import UTC, datetime

from k3mesh.kube.client import Kube
from k3mesh.kube.drain import CORDONED
from k3mesh.lifecycle import reboot
from k3mesh.lifecycle.k3s import labels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.phases.jobs import ResizeJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.hetzner.catalogue import ServerType
from k3mesh.plan.hetzner.machines import CLUSTER_LABEL
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.hetzner.api import HetznerClient
from k3mesh.remote.hetzner.vms import Machine, Vm
from k3mesh.remote.report import Failure, HostFailure, progress

_REQUEST_SECONDS = 15


def run(fleet: Fleet, job: ResizeJob) -> Outcome | None:
    hetzner, ids = (
        HetznerClient(job.api, _REQUEST_SECONDS),
        {name: job.mesh.members[name].login.identity for name in job.types},
    )
    listed = {str(vm["id"]): vm for vm in hetzner.all("servers", label_selector=f"{CLUSTER_LABEL}={job.k3s.name}")}
    vms = {
        name: Vm.model_validate(listed[ids[name]])
        for name in job.types
        if name in job.access.logins and ids[name] in listed
    }
    machines, faults = {name: Machine(hetzner, name, ids[name]) for name in vms}, dict[str, str]()

    def start(name: str) -> None:
        progress(name, f"starting as {job.types[name]}")
        if fault := machines[name].start_as(job.types[name]):
            faults[name] = fault

    def restart(name: str) -> None:
        progress(name, "shutting down")
        machines[name].shut_down()
        start(name)

    def stop_at_a_fault() -> None:
        for name, fault in faults.items():
            text = f"it runs again, but was not resized to {job.types[name]} ({fault}), so no further VM was touched."
            raise HostFailure(name, f"{text} Restore its pool's type, or run pulumi up again later.")

    # An earlier run may have ended while one was off, or still booting.
    down = [name for name, vm in vms.items() if vm.status != "running"]
    due = {name: vm for name, vm in vms.items() if vm.server_type.name != job.types[name] and name not in down}
    for name in down:
        start(name)
    for name in dict.fromkeys((*down, *fleet.silent(vms if due else ()))):
        reboot.await_return(fleet, job, name)
    # Or with its k3s still starting, and its Node cordoned.
    kube = Kube(fleet, job.online("server"))
    for name, node in kube.nodes().items():
        if name in vms and CORDONED in node["metadata"].get("annotations", {}):
            reboot.await_return(fleet, job, name)
    labels.reconcile(kube, job.k3s)
    stop_at_a_fault()
    if not due:
        return None
    _refuse_impossible(hetzner, job, due)
    roster = read_roster(fleet)
    for name in reboot.order(fleet, job, roster, due.keys()):
        reboot.take_turn(fleet, job, roster, name, restart)
        stop_at_a_fault()
    return Outcome(notes=(f"Resized, each with the disk that it had: {', '.join(due)}.",))


def _refuse_impossible(hetzner: HetznerClient, job: ResizeJob, due: dict[str, Vm]) -> None:
    sold = {one["name"]: ServerType.model_validate(one) for one in hetzner.all("server_types")}

    def obstacle(vm: Vm, wanted: ServerType | None) -> str | None:
        if wanted is None:
            return "Hetzner sells no type of that name"
        if wanted.disk < vm.primary_disk_size:
            return f"Its disk of {vm.primary_disk_size} GB cannot shrink to {wanted.disk}"
        return wanted.obstacle(vm.location.name, datetime.now(UTC))

    found = {name: why for name, vm in due.items() if (why := obstacle(vm, sold.get(job.types[name])))}
    if found:
        raise Failure.of(
            "No VM was resized. Choose another type, or move to a pool under a new name:",
            (
                f"{job.mesh.members[name].path}.type: {name} cannot become {job.types[name]}. {why}."
                for name, why in found.items()
            ),
        )
