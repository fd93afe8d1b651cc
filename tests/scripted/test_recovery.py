"""`k3mesh reboot` and `k3mesh restore`, and the lock that they share with `up`."""

import pytest

from k3mesh.lifecycle import patch, reboot
from k3mesh.lifecycle.k3s import restore
from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.phases.jobs import PruneJob
from k3mesh.phases.procedure import PHASES
from k3mesh.plan.standalone import plan_standalone
from k3mesh.remote.access import Access
from k3mesh.remote.report import Failure
from k3mesh.remote.session import Fault, SessionError
from k3mesh.spec.mesh import read_mesh_spec
from tests.scripted.kubernetes import Cluster
from tests.scripted.test_removals import cordoned, pod, stop_k3s, switch_off
from tests.scripted.world import Connection, World, job_of
from tests.unit.layouts import SEGMENT
from tests.unit.made_up_snapshots import snapshot_file

JOB = job_of(SEGMENT)
SERVERS = ["server-1", "server-2", "server-3"]


@pytest.fixture
def world(built):
    return built(SEGMENT)


@pytest.fixture
def snapshot(world, tmp_path):
    world.snapshot = world.copy().cluster
    return snapshot_file(tmp_path / "snapshot")


def test_a_reboot_goes_on_only_when_the_last_node_has_reported_since(world):
    def all_report(number, done):
        if world.calls[number][1] == "system.reboot" and not done:
            for name, node in world.cluster.nodes.items():
                assert node["status"]["nodeInfo"]["bootID"] == str(world.hosts[name].boot)

    world.keeps_quorum, world.on_call = True, all_report
    assert reboot.reboot(JOB, []) == ["lb-2", "lb-1", *SERVERS, "agent-1", "agent-2"]
    assert ({host.boot for host in world.hosts.values()}, cordoned(world)) == ({1}, [])


def test_a_reboot_keeps_no_session_to_the_agents_that_it_is_done_with(world, monkeypatch):
    opened = []
    monkeypatch.setattr(world, "open", lambda *a, open_=world.open: opened.append(open_(*a)) or opened[-1])

    def closed(number, _):
        if world.calls[number] == ("agent-2", "system.reboot"):
            assert not any(one.is_open for one in opened if one.host.name == "agent-1")

    world.on_call = closed
    reboot.reboot(JOB, ["agent-1", "agent-2"])
    assert {(type(one), one.is_open) for one in opened} == {(Connection, False)}


@pytest.mark.parametrize("during_the_drain", [False, True])
def test_a_reboot_never_costs_the_quorum(world, during_the_drain):
    world.cluster.pods, world.keeps_quorum = [pod("server-2")], True
    world.on_call = lambda *_: (world.cluster.evicted or not during_the_drain) and stop_k3s(world, "server-1")
    with pytest.raises(Failure, match="Restarting server-2 would cost etcd its quorum"):
        reboot.reboot(JOB, ["server-2"])
    assert (cordoned(world), bool(world.cluster.evicted)) == ([], during_the_drain)


COMMANDS = {
    **{
        name: PHASES[name].run
        for name in ("connect", "balance", "found", "servers", "agents", "labels", "retire", "prune")
    },
    "reboot": lambda job: reboot.reboot(job, []),
    "patch": lambda job: patch.patch(job, []),
    "restore": lambda job: restore.restore(restore.Restoration(job, "server-1", [], [], [], None)),
}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_nothing_changes_a_cluster_that_another_run_is_changing(world, command):
    switch_off(world, "lb-1")
    with locked_fleet(JOB.access, "k3mesh reboot"):
        world.calls.clear()
        with pytest.raises(Failure, match=r"being changed by k3mesh reboot \(.* process \d+\)"):
            command(JOB)
    assert {verb for _, verb in world.calls} == {"facts.clock", "lease.take"}


def test_a_large_mesh_is_locked_on_its_balancers_and_five_more(enter):
    hosts = {f"host-{number}": f"192.0.2.{number}" for number in range(11, 20)}
    ports = {"sql": {"port": 5432, "backends": ["host-11"], "allowCidrs": ["192.0.2.0/24"]}}
    settings = {"hosts": hosts, "balancers": ["host-19"], "endpoint": {"vip": "192.0.2.100"}, "ports": ports}
    plan = plan_standalone(read_mesh_spec(settings))
    logins = {name: member.login for name, member in plan.mesh.members.items()}
    access = Access(keyring=JOB.access.keyring, logins=logins, contacts=logins)
    job = PruneJob(access=access, mesh=plan.mesh, balancers=plan.balancers)
    world = enter(World())
    world.meet(job)

    with PHASES["prune"].opens(job):
        assert {name for name, host in world.hosts.items() if host.lease} == {*list(hosts)[:5], "host-19"}


def test_servers_of_two_clusters_stop_every_change(world):
    world.cluster.voters.remove("server-3")
    world.hosts["server-3"].data = Cluster(["server-3"])
    world.wait = lambda seconds: setattr(world, "now", world.now + seconds)
    with pytest.raises(Failure, match="are all ready but are not members of one etcd cluster"):
        PHASES["servers"].run(JOB)


def test_a_restore_takes_the_survivor_with_the_newest_data(world):
    for name, committed in zip(SERVERS, (5, 9, 7), strict=True):
        stop_k3s(world, name)
        world.hosts[name].committed = committed
    assert restore.prepare(JOB, None, None).first == "server-2"
    assert restore.prepare(JOB, "server-3", None).first == "server-3"


def test_a_restore_stops_if_the_quorum_returns_while_it_asks(world):
    for name in SERVERS:
        stop_k3s(world, name)
    plan = restore.prepare(JOB, None, None)
    world.up(JOB, "servers")
    with pytest.raises(Failure, match="found its quorum again"):
        restore.restore(plan)


def test_a_refused_snapshot_leaves_the_cluster_and_its_release_as_they_were(world, snapshot):
    world.up(job_of(SEGMENT | {"version": "v1.37.2+k3s1"}))
    before, world.hosts["server-1"].refuses_reset = world.cluster, True
    with pytest.raises(Failure, match="The servers were started as they were"):
        restore.restore(restore.prepare(JOB, None, snapshot))
    world.wait(5)
    assert world.cluster is before
    assert {(world.hosts[name].ready, world.hosts[name].version) for name in SERVERS} == {(True, "v1.37.2+k3s1")}


def test_a_lost_answer_is_not_taken_for_a_refusal(world, snapshot):
    def drop(number, done):
        if world.calls[number][1] == "reset.perform" and done:
            raise SessionError(Fault.DROPPED, "Connection reset")

    before, world.on_call = world.cluster, drop
    restore.restore(restore.prepare(JOB, None, snapshot))
    assert (world.cluster is before, world.cluster.voters) == (False, SERVERS)


def test_with_the_outcome_unknown_the_old_members_stay_down_through_a_reboot(world, snapshot):
    def cut_off(number, done):
        if world.calls[number][1] == "reset.perform" and done:
            switch_off(world, "server-1")
            raise SessionError(Fault.DROPPED, "Connection reset")

    world.on_call = cut_off
    with pytest.raises(Failure, match="not known whether server-1 was reset"):
        restore.restore(restore.prepare(JOB, None, snapshot))
    for name in SERVERS[1:]:
        world.hosts[name].power_cycle()
    world.wait(60)
    assert world.with_quorum() == []


def test_a_restore_outwaits_the_old_leaders_lease(world, snapshot):
    world.lease_seconds = 100
    restore.restore(restore.prepare(JOB, None, snapshot))
    assert world.cluster.voters == SERVERS
