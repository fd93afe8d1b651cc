"""Order VMs no faster than the project's rate limit allows, so that the balancers can always move the floating IP."""

import asyncio
from collections.abc import Awaitable, Callable

from k3mesh.remote.report import Failure

# A failover takes about ten requests, and several clusters may share the project.
RESERVE = 300
# The provider makes six, and polls two actions at doubling intervals: 15 in all for a VM that takes 20 s.
REQUESTS_PER_VM = 20
# Others spend from the same limit, so one reading is trusted only this far.
_VMS_PER_READING = 10
# Each reading is a request too, so frequent ones would use up the refill.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 60
# The limit refills at one request a second, so an empty one has room again after a third of this.
_PATIENCE_SECONDS = 1000


class Pace:
    def __init__(
        self,
        remaining: Callable[[], Awaitable[int]],
        say: Callable[[str], None],
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._remaining, self._say, self._sleep = remaining, say, sleep
        self._turn = asyncio.Lock()
        self._under_way: set[str] = set()
        self._room = 0
        self._said = False
        self._given_up: Failure | None = None

    async def admit(self, vm: str) -> None:
        """Returns once there is room for this VM's requests. Call `release` when it has made them."""
        async with self._turn:
            if not self._room:
                self._room = await self._wait_for_room()
            self._room -= 1
            self._under_way.add(vm)

    def release(self, vm: str) -> None:
        self._under_way.discard(vm)

    async def _wait_for_room(self) -> int:
        waited = 0
        while not self._given_up:
            # Counted first: a VM that finishes during the reading has spent what the reading may not show.
            promised = REQUESTS_PER_VM * len(self._under_way)
            try:
                remaining = await self._remaining()
            except Failure:
                # The provider is about to meet the same fault, and either retries or reports it.
                return 1
            spare = remaining - RESERVE - promised
            if spare >= REQUESTS_PER_VM:
                return min(spare // REQUESTS_PER_VM, _VMS_PER_READING)
            if waited >= _PATIENCE_SECONDS:
                self._given_up = Failure(
                    f"after {waited // 60} minutes, Hetzner's hourly limit still has only {remaining} requests left. "
                    "Something else in the project is using them up. Stop that, and run pulumi up: it resumes."
                )
                break
            if not self._said:
                self._said = True
                self._say(
                    f"Hetzner's hourly limit has {remaining} requests left, and {RESERVE} are kept for failover. "
                    "VMs are now created as it refills, about four a minute."
                )
            pause = min(REQUESTS_PER_VM - spare + _SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            await self._sleep(pause)
            waited += pause
        raise self._given_up
