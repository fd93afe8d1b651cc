"""The two clusters that most tests only look at."""

import pytest

from tests.mocks.engine import up
from tests.unit.layouts import HETZNER, SEGMENT


@pytest.fixture(scope="session")
def segment():
    return up(SEGMENT)


@pytest.fixture(scope="session")
def hetzner():
    return up(HETZNER)
