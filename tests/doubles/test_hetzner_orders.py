"""What k3mesh orders from Hetzner under the real engine: only what can be had, and within the account's limits."""

import pytest

from k3mesh.remote.hetzner.pace import REQUESTS_PER_VM, RESERVE
from tests.doubles.hetzner_stack import HetznerStack
from tests.lab.hetzner import serve_on_loopback
from tests.unit.layouts import HETZNER, edited

pytestmark = pytest.mark.engine


@pytest.fixture
def api():
    with serve_on_loopback() as api:
        yield api


@pytest.fixture
def stack(api, tmp_path):
    return HetznerStack(api, tmp_path)


def test_only_what_would_be_created_is_refused_and_before_anything_is(api, stack):
    stack.configure(edited(HETZNER, {"pools.web.type": "cx22", "pools.server.image": "debian-99"}))
    for said in (stack.failing("preview"), stack.failing_up()):
        assert said.count("pools.web.type: Hetzner has no cx22 in fsn1 for prod-web-1") == 1
        assert "pools.server.image: debian-99 is not among Hetzner's images" in said
    assert api.count() == api.count("GET")

    stack.configure(HETZNER)
    stack.up()
    built = stack.vm_ids()
    api.retire("cpx22", "fsn1")
    api.deprecate_image("ubuntu-24.04", days=200)

    stack.configure(edited(HETZNER, {"pools.web.count": 3}))
    said = stack.failing("preview")
    assert "for prod-web-3. The pool's VMs keep their type" in said
    assert "pools.server" not in said

    more = {"role": "agent", "count": 1, "type": "cpx32", "location": "fsn1", "image": "debian-13"}
    stack.configure(edited(HETZNER, {"pools.web.count": 1, "pools.more": more}))
    stack.up()
    del built["web-2"]
    assert stack.vm_ids() == built | {"more-1": stack.vm_ids()["more-1"]}

    asked = api.count()
    stack.pulumi("preview", "--expect-no-changes")
    assert api.count() == asked
    stack.pulumi("destroy", "--yes", "--skip-preview")
    assert stack.vm_ids() == {}


def test_a_build_ends_though_every_thread_of_the_program_waits_for_a_resource(stack):
    """The SDK has as many as `--parallel` says, and the checks run while those resources are being created."""
    stack.configure(HETZNER)
    stack.up("--parallel=1", timeout=120)
    assert len(stack.vm_ids()) == 7


@pytest.mark.full
def test_a_new_account_gets_its_balancers_and_servers_and_can_do_without_the_rest(api, stack):
    api.limit_servers(5)
    stack.configure(HETZNER)
    assert "or lower pools.web.count, even to 0" in stack.failing_up()
    assert set(stack.vm_ids()) == {"lb-1", "lb-2", "server-1", "server-2", "server-3"}
    stack.configure(edited(HETZNER, {"pools.web.count": 0}))
    stack.up()
    stack.pulumi("preview", "--refresh", "--expect-no-changes")


@pytest.mark.full
def test_a_catalogue_that_cannot_be_read_stops_nothing(api, stack):
    stack.configure(HETZNER)
    api.inject(503, "GET", "/images$")
    assert "not checked against Hetzner's catalogue: Hetzner's API answered 503" in stack.pulumi("preview").stdout


@pytest.mark.full
def test_a_build_waits_for_the_rate_limit_and_leaves_the_reserve(api, stack):
    stack.configure(edited(HETZNER, {"pools.web.count": 10}))
    # The provider alone would take about 140, in less time than it takes to get 30 back.
    api.set_budget(RESERVE + 2 * REQUESTS_PER_VM)
    said = stack.up("--parallel=32")
    assert min(request["remaining"] for request in api.requests()) >= RESERVE
    assert len(stack.vm_ids()) == 15
    assert "are kept for failover" in said
