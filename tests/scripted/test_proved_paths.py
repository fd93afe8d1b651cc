"""Which paths `connect` proves, and when it leaves nothing for `prune`."""

from itertools import combinations

import pytest

from k3mesh.remote.report import Failure
from tests.scripted.world import job_of
from tests.unit.layouts import REMOVED, SEGMENT, edited

AGENTS = "pools.agent.hosts"
HOSTS = list(job_of(SEGMENT).mesh.members)
NEWCOMER = {f"{AGENTS}.agent-3": "192.0.2.33"}


def among(*names):
    return set(map(frozenset, combinations(names, 2)))


def around(name, others=HOSTS):
    return {frozenset((name, other)) for other in others if other != name}


SERVERS = among("server-1", "server-2", "server-3")
# Their firewalls name every node, as a source for the API.
BALANCERS = around("lb-1") | around("lb-2")
EDITS = {
    "a new host": (NEWCOMER, around("agent-3") | BALANCERS),
    "a new address": ({f"{AGENTS}.agent-1": "192.0.2.39"}, around("agent-1") | BALANCERS),
    "a setup": ({"pools.agent.setup": {"script": "true\n"}}, around("agent-1") | around("agent-2")),
    "a firewall": ({"adminCidrs": ["198.51.100.8/32"]}, among(*HOSTS) - among("agent-1", "agent-2")),
    "the MTU": ({"network.mtu": 1400}, among(*HOSTS)),
    "reconcile": ({"reconcile": 1}, among(*HOSTS)),
}


@pytest.mark.parametrize(("edit", "pairs"), EDITS.values(), ids=EDITS)
def test_what_an_edit_could_have_changed_is_proved_and_the_servers_always(built, edit, pairs):
    world = built(SEGMENT)
    world.up(job_of(edited(SEGMENT, edit)), "connect")
    assert world.tried == pairs | SERVERS


def test_a_peer_that_is_repaired_on_the_way_is_proved(built):
    world = built(SEGMENT)
    del world.hosts["agent-1"].tunnel[1]["key of server-2"]
    world.up(job_of(edited(SEGMENT, NEWCOMER)), "connect")
    assert world.tried == around("agent-3") | BALANCERS | SERVERS | among("agent-1", "server-2")


def test_a_relayed_path_is_always_proved(built):
    homes = {f"{AGENTS}.agent-{n}": {"address": f"192.168.{n}.5", "nat": True} for n in (1, 2)}
    world = built(edited(SEGMENT, homes))
    world.up(job_of(edited(SEGMENT, homes | NEWCOMER)), "connect")
    assert world.tried == around("agent-3") | BALANCERS | SERVERS | among("agent-1", "agent-2")


def test_a_path_that_failed_fails_again_though_no_host_changes_the_second_time(built):
    world, job = built(SEGMENT), job_of(edited(SEGMENT, NEWCOMER))
    world.blocked = among("agent-1", "agent-3")
    for _ in range(2):
        with pytest.raises(Failure, match="agent-1 and agent-3"):
            world.up(job, "connect")


@pytest.mark.parametrize(("edit", "settled"), [(NEWCOMER, True), ({f"{AGENTS}.agent-2": REMOVED}, False)])
def test_only_a_host_that_leaves_is_left_to_be_dropped(built, edit, settled):
    assert built(SEGMENT).up(job_of(edited(SEGMENT, edit)), "connect").settled == settled
