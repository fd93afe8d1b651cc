"""The pace of a build, against a rate limit on a simulated clock."""

import asyncio

import pytest

from k3mesh.remote.hetzner.pace import REQUESTS_PER_VM, RESERVE, Pace
from k3mesh.remote.report import Failure


class Project:
    """Refills as Hetzner's limit does, less what `others` spend each second."""

    def __init__(self, left, others=0.0):
        self.left = self.lowest = left
        self.others, self.seconds, self.said = others, 0, []
        self.pace = Pace(self.remaining, self.said.append, self.sleep)

    def spend(self, requests):
        self.left -= requests
        self.lowest = min(self.lowest, self.left)

    async def remaining(self):
        self.spend(1)
        return max(0, int(self.left))

    async def sleep(self, seconds):
        self.seconds += seconds
        for _ in range(seconds):
            self.left = min(3600, self.left + 1 - self.others)
            await asyncio.sleep(0)

    def build(self, vms, parallel, requests=15):
        async def create(name, slots):
            async with slots:
                await self.pace.admit(name)
                for _ in range(requests):
                    await asyncio.sleep(0)
                    self.spend(1)
                self.pace.release(name)

        async def create_all():
            slots = asyncio.Semaphore(parallel)
            await asyncio.gather(*(create(str(number), slots) for number in range(vms)))

        asyncio.run(create_all())


@pytest.mark.parametrize("parallel", [1, 8, 500])
@pytest.mark.parametrize("left", [3600, 400])
def test_a_large_build_leaves_the_reserve(parallel, left):
    project = Project(left, others=240 / 3600)
    project.build(500, parallel, requests=REQUESTS_PER_VM - 1)
    assert project.lowest >= RESERVE - 1
    assert len(project.said) == 1


def test_a_build_that_fits_never_waits():
    project = Project(3600)
    project.build(200, parallel=8)
    assert (project.seconds, project.said) == (0, [])


def test_an_empty_limit_is_waited_out():
    project = Project(0)
    project.build(1, parallel=1)
    assert RESERVE < project.seconds < 2 * RESERVE


def test_a_limit_that_never_refills_ends_every_wait_at_one_deadline():
    project = Project(100, others=1)
    for _ in range(2):
        with pytest.raises(Failure, match="Something else in the project is using them up"):
            project.build(1, parallel=1)
    assert project.seconds < 20 * 60


def test_a_limit_that_cannot_be_read_holds_nothing_up():
    async def unreadable():
        raise Failure("no answer")

    project = Project(100)
    project.pace = Pace(unreadable, project.said.append, project.sleep)
    project.build(2, parallel=1)
    assert (project.left, project.seconds) == (70, 0)
