"""Hosts that the operator cannot reach: one behind NAT, and an agent that may be down."""

import pytest

from k3mesh.lifecycle.hosts import preflight
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure
from tests.scripted.world import job_of
from tests.unit.layouts import SEGMENT, edited

OFFICE = edited(SEGMENT, {"pools.agent.hosts.agent-2": {"address": "192.168.1.20", "nat": True}})


def pinned(job):
    logins = {name: login.model_copy(update={"host_key": "key"}) for name, login in job.access.logins.items()}
    return job.model_copy(update={"access": job.access.model_copy(update={"logins": logins})})


def test_a_host_behind_nat_is_reached_through_a_hub_that_answers_and_only_with_a_pinned_key(built):
    world = built(OFFICE)
    world.hosts["agent-2"].only_in_mesh = True
    with pytest.raises(Failure, match=r"agent-2: SSH to 192\.168\.1\.20 failed"):
        world.up(job_of(OFFICE), "connect")
    world.hosts["lb-1"].powered = False
    with Fleet(pinned(job_of(OFFICE)).access) as fleet:
        read_roster(fleet)
        assert fleet.relayed(["agent-1", "agent-2"]) == ["agent-2"]
        assert fleet.relays["agent-2"][::2] == ("lb-2", f"{world.hosts['agent-2'].address}:22")


@pytest.mark.parametrize(
    ("edit", "answers_in_mesh", "down"),
    [
        ({}, False, ["agent-2"]),
        ({}, True, []),
        ({"pools.agent.allowOffline": False}, False, []),
        ({"pools.agent.hosts": {"agent-1": "192.0.2.31", "agent-3": "192.0.2.33"}}, False, []),
    ],
)
def test_only_a_member_that_is_really_down_counts_as_offline(built, edit, answers_in_mesh, down):
    world, job = built(SEGMENT), job_of(edited(edited(SEGMENT, {"pools.agent.allowOffline": True}), edit))
    world.meet(job)
    (silent := world.hosts[job.k3s.named("agent")[-1]]).powered = False
    world.answers["probe.echo"] = {silent.address: 1.0} if answers_in_mesh else {}
    with Fleet(job.access) as fleet:
        up, failures = fleet.attempt(job.mesh.online, fleet.log_in)
        assert preflight._down(fleet, job.mesh, read_roster(fleet), failures, up) == down
