"""Before the engine creates anything at Hetzner: the catalogue and the rate limit."""

import asyncio

import pulumi
from pulumi import Output

from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.hetzner.machines import HetznerPlan, PlannedVm
from k3mesh.remote.hetzner.api import HetznerClient
from k3mesh.remote.hetzner.catalogue import check_catalogue
from k3mesh.remote.hetzner.pace import Pace
from k3mesh.remote.report import Failure
from k3mesh.resources.engine import in_own_thread, is_mocked, refuse
from k3mesh.spec import Problem, Refusal

_REQUEST_SECONDS = 15


class HetznerChecks:
    """Only the engine knows what it is about to create. A run that creates nothing asks Hetzner nothing here."""

    def __init__(self, prefix: str, plan: HetznerPlan, api: Output[HetznerApi]) -> None:
        self._prefix, self._plan, self._api = prefix, plan, api
        self._pace = Pace(self._remaining_requests, pulumi.log.warn)
        self._problems: asyncio.Task[list[Problem]] | None = None
        self._refused: str | None = None

    def hooks(self) -> pulumi.ResourceHookBinding | None:
        if is_mocked():
            return None
        in_preview_too = pulumi.ResourceHookOptions(on_dry_run=True)
        check = pulumi.ResourceHook(f"{self._prefix}-check", self._before_create, in_preview_too)
        return pulumi.ResourceHookBinding(before_create=[check])

    def finished(self, vm: PlannedVm) -> None:
        self._pace.release(vm.name)

    async def _before_create(self, creating: pulumi.ResourceHookArgs) -> None:
        # All VMs are judged before the first resource, so even without a preview nothing is billed.
        self._problems = self._problems or asyncio.create_task(self._check())
        if problems := await self._problems:
            if self._refused:
                refuse(f"see {self._refused}.")
            self._refused = creating.name
            refuse(Refusal(problems))
        vm = self._plan.vms.get(creating.name.removeprefix(f"{self._prefix}-vm-"))
        if vm and not pulumi.runtime.is_dry_run():
            await self._pace.admit(vm.name)

    async def _check(self) -> list[Problem]:
        try:
            return await in_own_thread(check_catalogue, self._plan, await self._reader())
        except Failure as failure:
            pulumi.log.warn(f"Types and images were not checked against Hetzner's catalogue: {failure}.")
            return []

    async def _remaining_requests(self) -> int:
        return await in_own_thread((await self._reader()).remaining_requests)

    async def _reader(self) -> HetznerClient:
        if (api := await self._api.future()) is None:
            raise Failure("the credentials are not known until pulumi up, which checks them first")
        return HetznerClient(api, _REQUEST_SECONDS)
