"""Lose the connection, or the operator, before and after every call to a host. Then run the command again."""

import random
from contextlib import suppress

import pytest

from k3mesh.lifecycle.k3s import restore
from k3mesh.remote.report import Failure
from k3mesh.remote.session import Fault, SessionError
from tests.scripted.test_removals import volume
from tests.scripted.world import Killed, job_of
from tests.unit.layouts import REMOVED, SEGMENT, edited
from tests.unit.made_up_snapshots import snapshot_file

SEED = 13
OLD, NEW = SEGMENT["version"], "v1.37.2+k3s1"
THREE = edited(SEGMENT, {"pools.lb.hosts.lb-2": REMOVED, "pools.agent.hosts.agent-2": REMOVED})
FIVE = edited(THREE, {f"pools.server.hosts.server-{number}": f"192.0.2.2{number}" for number in (4, 5)})
VOLUMES = [volume("agent-1")]


def cuts(start, enter, command, watch=lambda world: None, share=1, least=50):
    """Each world that a cut leaves, with a source of chance. Only a `share` of the places is tried."""
    start.hosts["server-2"].snapshots.append(("nightly", OLD))
    start.calls.clear()
    command(whole := enter(start.copy()))
    assert len(whole.calls) > least
    chance = random.Random(SEED)
    for point in ((number, done) for number in range(len(whole.calls)) for done in (False, True)):
        if share < 1 and chance.random() > share and not whole.calls[point[0]][1].startswith("rotation.store"):
            continue
        world, fatal = enter(start.copy()), chance.random() < 0.5

        def cut(*now, point=point, fatal=fatal, world=world):
            watch(world)
            if fatal and now >= point:
                raise Killed
            if now == point:
                raise SessionError(Fault.DROPPED, "Connection reset")

        world.on_call = cut
        with suppress(Failure, Killed):
            command(world)
        world.on_call = lambda *_, world=world: watch(world)
        print("cut", "for good" * fatal, "after" if point[1] else "before", point[0], whole.calls[point[0]])
        yield world, chance
        assert ("nightly", OLD) in world.hosts["server-2"].snapshots
        assert world.cluster.volumes == VOLUMES


@pytest.fixture
def three(built):
    world = built(THREE)
    world.cluster.volumes = VOLUMES
    return world


def test_a_servers_removal(three, enter):
    job = job_of(edited(THREE, {"pools.server.hosts.server-1": REMOVED}))
    three.keeps_quorum = True
    for world, _ in cuts(three, enter, lambda world: world.up(job)):
        world.up(job)
        assert sorted(world.cluster.voters) == ["server-2", "server-3"]
        assert "server-1" not in {*world.cluster.nodes, *world.hosts["lb-1"].roster["entries"]}
        assert world.hosts["server-1"].started is None


def test_an_upgrade(three, enter):
    job = job_of(THREE | {"version": NEW})
    three.keeps_quorum = True
    for world, _ in cuts(three, enter, lambda world: world.up(job, "servers agents")):
        world.up(job, "servers agents")
        assert {(host.version, host.running) for host in world.hosts.values() if host.files} == {(NEW, True)}
        assert ("before-upgrade", OLD) in world.hosts["server-1"].snapshots


def restoring(job, snapshot=None):
    return lambda _: restore.restore(restore.prepare(job, None, snapshot))


def could_split(world):
    world.assert_no_second_cluster_could_start()


def test_a_restore_that_undoes_an_upgrade(three, enter, tmp_path):
    snapshot = snapshot_file(tmp_path / "snapshot")
    three.snapshot = three.copy().cluster
    three.up(job_of(THREE | {"version": NEW}))
    job, before = job_of(THREE), three.cluster.voters
    for world, chance in cuts(three, enter, restoring(job, snapshot), could_split):
        if chance.random() < 0.3:
            # An operator who has forgotten the restore, and put the version back.
            with suppress(Failure):
                world.up(job_of(THREE | {"version": NEW}), "servers")
        restoring(job, snapshot)(world)
        assert sorted(world.cluster.voters) == sorted(before)
        assert {(host.version, host.running) for host in world.hosts.values() if host.files} == {(OLD, True)}
        assert all(world.hosts[name].old_data for name in before)


def test_a_restore_from_survivors(built, enter):
    start, job = built(FIVE), job_of(FIVE)
    start.cluster.volumes = VOLUMES
    start.hosts["server-2"].committed = 1
    for name in ("server-3", "server-4", "server-5"):
        start.hosts[name].powered = False
    for world, _ in cuts(start, enter, restoring(job), could_split):
        if not world.with_quorum() or any(host.reset.get("unfinished") for host in world.hosts.values()):
            restoring(job)(world)
        assert world.cluster.voters == ["server-2", "server-1"]
        assert set(world.cluster.nodes) == {"server-1", "server-2", "agent-1"}
        assert len(world.hosts["lb-1"].roster["shut_out"]) == 3
