"""Before Pulumi deletes a VM: refuse, unless this run has retired it.

A deletion gets only what the state held before the run, and the VM and every host of that time may be dead. So the
program leaves a receipt on this machine once `retire` has succeeded, and takes it away when a run begins.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from k3mesh.node.system import read, write
from k3mesh.phases.jobs import GuardJob
from k3mesh.plan.record import digest
from k3mesh.remote.access import Keyring
from k3mesh.remote.report import HostFailure


def receipt_name(keyring: Keyring) -> str:
    """Nobody else can guess it."""
    return f"k3mesh-retired-{digest('receipt', keyring.seed)}"


def _path(receipt: str) -> Path:
    return Path(tempfile.gettempdir(), receipt)


def withdraw_receipt(keyring: Keyring) -> None:
    _path(receipt_name(keyring)).unlink(missing_ok=True)


def leave_receipt(keyring: Keyring, kept: Iterable[str]) -> None:
    write(_path(receipt_name(keyring)), "\n".join(kept))


def run(job: GuardJob) -> None:
    kept = read(_path(job.receipt))
    if kept is None or job.vm in kept.split():
        raise HostFailure(
            job.node,
            "it has not been retired, so its VM and disk were not deleted. Take it out of the stack file and run "
            "pulumi up to its end, without --target, --exclude or --replace. For a new VM, add it back in the next.",
        )
