"""On `pulumi destroy`: take the cluster off every existing host. It never fails, so no dead host blocks a destroy."""

from collections.abc import Iterable

from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import cleanup
from k3mesh.phases.jobs import AccessJob
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import progress
from k3mesh.spec.problems import abridge

_SECONDS = 75


def run(fleet: Fleet, job: AccessJob) -> None:
    # Not the contacts, among which may be a VM that has since been retired.
    members = dict.fromkeys((*job.access.logins, *read_roster(fleet, best_effort=True).entries))
    for note in clean(fleet, list(fleet.logins)):
        progress("cleanup", note)
    # A destroy runs no program, so this is the only chance to explain the error that may follow.
    if silent := fleet.silent(name for name in members if fleet.logins[name].provisioned):
        progress(abridge(silent), "no answer. If a VM was deleted outside Pulumi, add --refresh to pulumi destroy.")


def clean(fleet: Fleet, names: Iterable[str]) -> list[str]:
    """Returns what was kept or left. VMs are skipped, as they are about to be deleted."""

    def one(name: str) -> list[str]:
        expected = {"custodian": fleet.access.keyring.custodian, "node": name, "identity": fleet.logins[name].identity}
        done = fleet.call_within(_SECONDS, name, cleanup.clean, expected=expected)
        progress(name, "cleaned" if done["cleaned"] else "has nothing of this cluster")
        kept = [f"its volumes and snapshots are kept in {done['kept']}"] if done["kept"] else []
        return [f"{name}: {remark}." for remark in (*kept, *done["left"])]

    existing = [name for name in names if not fleet.logins[name].provisioned]
    # First, while there is a mesh. Each takes its own tunnel down, and so the way back for its answer.
    relayed = fleet.relayed(existing)
    heard, unheard = fleet.attempt(relayed, one)
    remarks, failures = fleet.attempt([name for name in existing if name not in relayed], one)
    remarks |= heard | {
        name: [f"{name} was told through the mesh to clean itself, and cannot report back."] for name in unheard
    }
    left = [
        f"{name} at {fleet.logins[name].address} could not be cleaned. Its services, data and keys are left on it: "
        "reinstall it before it is used again."
        for name in failures
    ]
    return [*(remark for listed in remarks.values() for remark in listed), *left]
