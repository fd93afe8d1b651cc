"""Moving the balancers, applying a setup and resizing VMs, on hosts that serve meanwhile."""

from contextlib import suppress

import pytest

from k3mesh.lifecycle import reboot
from k3mesh.lifecycle.hetzner import resize
from k3mesh.lifecycle.k3s import restore
from k3mesh.phases.jobs import ResizeJob
from k3mesh.phases.procedure import PHASES
from k3mesh.remote.report import Failure
from k3mesh.render import haproxy, keepalived
from tests.scripted.host import BOOT_SECONDS
from tests.scripted.test_cut_connections import VOLUMES, cuts
from tests.scripted.test_removals import cordoned, switch_off
from tests.scripted.world import Killed, job_of, vm_id
from tests.unit.layouts import HETZNER, SEGMENT, SINGLE, THEIRS, THREE, edited, hosts

SERVERS = ["server-1", "server-2", "server-3"]
PAIR = edited(THREE, {"pools.lb": hosts("balancer", lb_1="192.0.2.11")})


def running(world, unit):
    return [name for name, host in world.hosts.items() if unit in host.units]


@pytest.mark.parametrize(("before", "after", "balancers"), [(THREE, PAIR, ["lb-1"]), (PAIR, THREE, SERVERS)])
def test_the_balancers_move_with_some_host_holding_the_address_throughout(built, enter, before, after, balancers):
    start, job = built(before), job_of(after)
    start.cluster.volumes, start.keeps_quorum = VOLUMES, True

    def served(world):
        assert set(running(world, keepalived.UNIT)) & set(running(world, haproxy.UNIT))

    for world, _ in cuts(start, enter, lambda world: world.up(job, "connect balance retire"), served):
        world.up(job, "connect balance retire")
        for unit in (haproxy.UNIT, keepalived.UNIT):
            assert [name for name in running(world, unit) if name in job.mesh.members] == balancers


def test_an_offline_server_stays_in_the_election_until_it_can_be_told(built):
    world = built(THREE)
    switch_off(world, "server-3")
    world.up(job_of(PAIR | {"offline": "server-3"}), "connect balance retire")
    entries = world.hosts["lb-1"].roster["entries"]
    assert [name for name in SERVERS if entries[name]["member"]["endpoint"]] == ["server-3"]
    world.hosts["server-3"].powered = True
    world.up(job_of(PAIR), "connect balance retire")
    assert running(world, keepalived.UNIT) == ["lb-1"]


@pytest.mark.parametrize(
    ("written", "order"), [(THREE, [*SERVERS[1:], "server-1"]), (THEIRS, SERVERS), (SINGLE, SERVERS[:1])]
)
def test_each_shape_is_rebooted(built, written, order):
    world = built(written)
    assert reboot.reboot(job_of(written), []) == order
    assert cordoned(world) == []


def test_a_restore_says_that_lost_servers_could_take_the_endpoint(built):
    world = built(THREE)
    for name in SERVERS[1:]:
        switch_off(world, name)
    plan = restore.prepare(job_of(THREE), None, None)
    assert "Keep server-2, server-3 powered off" in " ".join(plan.describe())
    restore.restore(plan)
    assert world.cluster.voters == ["server-1"]


def setups(world):
    applied = [name for name, verb in world.calls if verb == "setup.apply"]
    world.calls.clear()
    return applied


def test_a_setup_that_fails_stops_at_one_host_and_is_repeated_there_first(built):
    world, job = built(SEGMENT), job_of(SEGMENT | {"setup": {"script": "true\n"}})
    world.hosts["server-1"].refuses_setup = True
    for last in (["agent-1", "lb-1", "lb-2", "server-1"], ["server-1"]):
        with pytest.raises(Failure, match="server-1: its setup is unfinished"):
            world.up(job, "connect")
        assert setups(world) == last
    world.hosts["server-1"].refuses_setup = False
    for expected in (["server-1", "agent-2", "server-2", "server-3"], []):
        world.up(job, "connect")
        assert setups(world) == expected


def test_a_setup_that_shuts_sshd_stops_at_one_host(built):
    world, job = built(SEGMENT), job_of(SEGMENT | {"setup": {"script": "true\n"}})
    world.hosts["agent-1"].setup_shuts_sshd = True
    with pytest.raises(Failure, match="agent-1: since its setup it refuses a new SSH login"):
        world.up(job, "connect")
    assert setups(world) == ["agent-1"]


def test_the_address_moves_once_and_only_after_short_requests_have_ended(built):
    world = built(THREE)
    world.up(job_of(PAIR))
    calls = [call for call in world.calls if call[1] in ("floating.pause", "services.remove") and call[0] in SERVERS]
    paused = calls.index(("server-1", "floating.pause"))
    assert [name for name, _ in calls[paused - 4 : paused + 2]] == [*sorted(SERVERS[1:] * 2), "server-1", "server-1"]


def test_an_address_that_is_given_up_leaves_the_balancers(built):
    world = built(THREE)
    world.answers["floating.standing"] = ["198.18.0.7"]
    world.up(job_of(THREE), "balance")
    assert sorted(name for name, verb in world.calls if verb == "floating.release") == SERVERS


class Cloud:
    """Hetzner's API for the scripted hosts."""

    def __init__(self, world):
        self.world, self.types = world, dict.fromkeys(world.hosts, "cpx22")
        self.sold_out, self.requests, self.on_request = set(), [], lambda: None

    def _vm(self, name):
        status = "running" if self.world.hosts[name].powered else "off"
        shown = {"server_type": {"name": self.types[name]}, "location": {"name": "fsn1"}, "primary_disk_size": 80}
        return {"id": int(vm_id(name)), "status": status, **shown}

    def _named(self, path):
        return next(name for name in self.types if vm_id(name) == path.split("/")[1])

    def all(self, kind, **_):
        sold = {"memory": 4, "architecture": "x86", "locations": [{"name": "fsn1"}]}
        disks = {"cpx12": 40, "cpx22": 80, "cpx32": 160}
        return (
            map(self._vm, self.types)
            if kind == "servers"
            else ({"name": n, "disk": d, **sold} for n, d in disks.items())
        )

    def get(self, path, key):
        return self._vm(self._named(path)) if key == "server" else {"status": "success"}

    def start(self, path, body):
        name, action = self._named(path), path.rpartition("/")[2]
        host = self.world.hosts[name]
        self.requests.append((name, action))
        if action == "change_type":
            assert not host.powered and body["upgrade_disk"] is False
            if name in self.sold_out:
                raise Failure("Hetzner's API answered 412")
            self.types[name] = body["server_type"]
        if action == "shutdown":
            assert all(other.answers for other in self.world.hosts.values())
            assert name not in self.world.cluster.nodes or name in cordoned(self.world)
        host.powered = action != "shutdown"
        host.power_cycle()
        self.on_request()
        return 1


@pytest.fixture
def cloud(built, monkeypatch):
    cloud = Cloud(built(HETZNER))
    cloud.world.keeps_quorum = True
    monkeypatch.setattr(resize, "HetznerClient", lambda *_: cloud)
    return cloud


def resize_to(kind, cloud):
    job = job_of(HETZNER)
    return PHASES["resize"].run(ResizeJob(**dict(job), api=job.hetzner, types=dict.fromkeys(cloud.types, kind)))


@pytest.mark.parametrize("seconds_later", [0, BOOT_SECONDS])
@pytest.mark.parametrize("killed_after", range(1, 15))
def test_vms_are_resized_one_at_a_time_even_if_the_run_is_killed(cloud, killed_after, seconds_later):
    def kill():
        if len(cloud.requests) == killed_after:
            raise Killed

    cloud.on_request = kill
    with suppress(Killed):
        resize_to("cpx32", cloud)
    cloud.world.wait(seconds_later)
    resize_to("cpx32", cloud)
    assert (set(cloud.types.values()), cordoned(cloud.world), len(cloud.requests)) == ({"cpx32"}, [], 14)
    assert all(host.powered for host in cloud.world.hosts.values())


def test_a_vm_that_cannot_be_resized_runs_again_and_is_the_last(cloud):
    cloud.sold_out = {"server-1"}
    with pytest.raises(Failure, match=r"server-1: it runs again, but was not resized to cpx32 \(.*412"):
        resize_to("cpx32", cloud)
    assert (cloud.requests[-1], cordoned(cloud.world)) == (("server-1", "poweron"), [])


@pytest.mark.parametrize(("kind", "words"), [("cpx12", "80 GB cannot shrink to 40"), ("cpx99", "no type of that name")])
def test_an_impossible_type_touches_no_vm(cloud, kind, words):
    with pytest.raises(Failure, match=f"pools.web.type: web-1 cannot become {kind}.*{words}"):
        resize_to(kind, cloud)
    assert cloud.requests == []
