"""The two clusters that most tests only look at."""

import gc

import pytest

from tests.mocks.engine import up
from tests.unit.layouts import HETZNER, SEGMENT


@pytest.fixture(autouse=True)
def no_collection():
    """A program makes thousands of short-lived tasks, and collecting among them doubles its time."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="session")
def segment():
    return up(SEGMENT)


@pytest.fixture(scope="session")
def hetzner():
    return up(HETZNER)
