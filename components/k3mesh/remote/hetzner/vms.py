"""Switch a VM off, change its type, and switch it on. What counts is what a read says afterwards."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from k3mesh.plan.record import Record
from k3mesh.remote.hetzner.api import HetznerClient
from k3mesh.remote.report import Failure, HostFailure

T = TypeVar("T")
_SHUTDOWN_SECONDS = 300
# Hetzner may have to copy the disk to another host.
_CHANGE_SECONDS = 3600
# Failover needs some of the project's one request a second.
_POLL_SECONDS = 3


class _Named(Record):
    name: str


class Vm(Record):
    id: int
    status: str
    server_type: _Named
    location: _Named
    primary_disk_size: int


class Machine:
    def __init__(self, hetzner: HetznerClient, node: str, vm_id: str) -> None:
        self._hetzner, self._node, self._path = hetzner, node, f"servers/{vm_id}"

    def shut_down(self) -> None:
        """As with its power button. The power is never cut."""
        if not self._reach("off", "running", "shutdown", _SHUTDOWN_SECONDS):
            raise HostFailure(self._node, f"it has not shut down in {_SHUTDOWN_SECONDS} s. Run pulumi up again.")

    def start_as(self, server_type: str) -> str | None:
        """From off. It is started even if its type cannot be changed; then this returns why."""
        fault = None
        try:
            if self._read().server_type.name != server_type:
                # The disk keeps its size, or the VM could never go back.
                change = {"server_type": server_type, "upgrade_disk": False}
                fault = self._outcome(self._hetzner.start(f"{self._path}/actions/change_type", change))
        except Failure as failure:
            fault = str(failure)
        if not (vm := self._reach("running", "off", "poweron", _CHANGE_SECONDS)):
            raise HostFailure(self._node, "it is off, and Hetzner has not started it. Run pulumi up again.")
        return None if vm.server_type.name == server_type else fault or "Hetzner shows the old type"

    def _read(self) -> Vm:
        if (found := self._hetzner.get(self._path, "server")) is None:
            raise Failure("Hetzner has no such VM")
        return Vm.model_validate(found)

    def _outcome(self, action: int) -> str | None:
        """Its error, if it ends in one."""

        def ended() -> str | None:
            seen = self._hetzner.get(f"actions/{action}", "action") or {"status": "gone"}
            return None if seen["status"] == "running" else str((seen.get("error") or {}).get("message", ""))

        return _patiently(ended, _CHANGE_SECONDS)

    def _reach(self, status: str, earlier: str, action: str, seconds: float) -> Vm | None:
        """The request is repeated, since it may be refused while another action runs, or go unheard."""

        def reached() -> Vm | None:
            if (vm := self._read()).status == earlier:
                self._hetzner.start(f"{self._path}/actions/{action}", {})
            return vm if vm.status == status else None

        return _patiently(reached, seconds)


def _patiently(look: Callable[[], T | None], seconds: float) -> T | None:
    """Until it finds something. An API that fails for a while must not leave a VM off."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Failure):
            if (found := look()) is not None:
                return found
        time.sleep(_POLL_SECONDS)
    return None
