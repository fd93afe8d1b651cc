"""One lab for each file of scenarios."""

import os

import pytest

from tests.lab import Lab
from tests.lab.hetzner import service
from tests.scenarios.deployment import Deployment

FAILED_STEP = pytest.StashKey[str]()


@pytest.fixture(scope="module")
def site():
    """With K3MESH_KEEP_LAB=NAME the lab outlives the run, so that single steps can be run again with -k."""
    if name := os.environ.get("K3MESH_KEEP_LAB"):
        yield Deployment(Lab.attach(name) if Lab(name).running() else Lab.start(name))
    else:
        with Lab.start() as lab:
            yield Deployment(lab)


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
