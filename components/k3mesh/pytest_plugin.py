"""The `mock_up` fixture. Outside `k3mesh.testing`, so that a pytest run which never asks for it loads no Pulumi."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from k3mesh.testing import MockStack


@pytest.fixture(scope="session")
def mock_up(pytestconfig: pytest.Config) -> Callable[..., "MockStack"]:
    """`k3mesh.testing.mock_up`, with paths taken from pytest's root folder, which is also the default program."""
    from k3mesh import testing

    def up(program: Any = ".", **options: Any) -> "MockStack":
        return testing.mock_up(program if callable(program) else pytestconfig.rootpath / program, **options)

    return up
