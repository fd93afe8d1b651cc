"""One lab for each file of scenarios."""

import pytest

from tests.lab.hetzner import service
from tests.scenarios.deployment import on_a_lab

FAILED_STEP = pytest.StashKey[str]()


@pytest.fixture(scope="module")
def site():
    with on_a_lab() as deployment:
        yield deployment


@pytest.fixture(scope="module")
def hetzner(site, request):
    """The controls of Hetzner's double, with the file's STACK selected."""
    if site.lab.stack_name != request.module.STACK:
        site.lab.use_stack(request.module.STACK)
    return service.control(site.lab)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """After a failed step the cluster is in no known state, and the rest would only fail slowly."""
    module = item.getparent(pytest.Module)
    if FAILED_STEP in module.stash:
        pytest.fail(f"not run, because {module.stash[FAILED_STEP]} failed", pytrace=False)
    try:
        return (yield)
    except BaseException:
        module.stash[FAILED_STEP] = item.name
        raise
