"""`enter(world)` puts a world behind every fleet, with its clock."""

import json
import time

import pytest

from k3mesh.remote import fleet
from tests.scripted.world import World, job_of

BUILT = {}


class InTurn:
    """In place of a pool of threads, so that calls come in the same order every time."""

    def __init__(self, _):
        self.map = map

    def shutdown(self, **_):
        pass


@pytest.fixture
def enter(monkeypatch):
    entered = []
    monkeypatch.setattr(fleet, "Transport", lambda _: entered[-1])
    monkeypatch.setattr(fleet, "ThreadPoolExecutor", InTurn)
    monkeypatch.setattr(time, "monotonic", lambda: entered[-1].now)
    monkeypatch.setattr(time, "sleep", lambda seconds: entered[-1].wait(2 * seconds))
    return lambda world: entered.append(world) or world


@pytest.fixture
def built(enter):
    """A fresh copy of the cluster that the phases build from these settings."""

    def build(written):
        if (key := json.dumps(written)) not in BUILT:
            BUILT[key] = enter(World()).build(job_of(written))
        return enter(BUILT[key].copy())

    return build
