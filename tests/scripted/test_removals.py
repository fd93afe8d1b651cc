"""Taking nodes out: volumes, drains, the quorum, and joins that failed."""

import pytest

from k3mesh.kube.drain import CORDONED
from k3mesh.phases.jobs import AccessJob
from k3mesh.phases.procedure import PHASES
from k3mesh.remote.report import Failure
from tests.scripted.host import Host
from tests.scripted.kubernetes import ETCD, FINALIZER
from tests.scripted.world import job_of, vm_id
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, edited

ONE_AGENT_LESS = edited(HETZNER, {"pools.web.count": 1})
ONE_SERVER_LESS = edited(HETZNER, {"pools.server.count": 2})
FOUR_SERVERS = edited(SEGMENT, {"pools.server.hosts.server-4": "192.0.2.24"})


def volume(value, key="kubernetes.io/hostname", phase="Bound", policy="Delete", kind="matchExpressions", **spec):
    terms = [{kind: [{"key": key, "operator": "In", "values": value.split()}]}] if value else []
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}, "persistentVolumeReclaimPolicy": policy}
    spec |= {"claimRef": {"namespace": "apps", "name": "data"}}
    return {"metadata": {"name": "pv"}, "spec": spec, "status": {"phase": phase}}


def pod(node, **labels):
    spec = {"nodeName": node, "containers": [], "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}
    metadata = {"name": "app", "namespace": "apps", "labels": labels, "creationTimestamp": "2026-03"}
    return {"metadata": metadata, "spec": spec, "status": {}}


def cordoned(world):
    return [name for name, node in world.cluster.nodes.items() if node["spec"].get("unschedulable")]


def switch_off(world, name):
    world.hosts[name].powered = False


def stop_k3s(world, name):
    world.hosts[name].started = None


def lose_the_node(world, name):
    del world.cluster.nodes[name]


ON_THE_DISK = {
    "local-path": volume("web-2"),
    "retained": volume("web-2", phase="Released", policy="Retain"),
    "OpenEBS": volume("web-2", "openebs.io/nodename"),
    "by field": volume("web-2", "metadata.name", kind="matchFields"),
    "by a label of its own": volume("7", "example.com/disk"),
    "a plain path in use there": volume("", hostPath={"path": "/srv"}),
}
ELSEWHERE = {
    "another node's": volume("web-1"),
    "given up": volume("web-2", phase="Released"),
    "on the network": volume("nbg1", "csi.hetzner.cloud/location"),
    "on any node": volume("linux", "kubernetes.io/os"),
}


@pytest.fixture
def world(built):
    world = built(HETZNER)
    world.cluster.pods = [pod("web-2")]
    own = {"example.com/disk": "7", "csi.hetzner.cloud/location": "nbg1", "kubernetes.io/os": "linux"}
    world.cluster.nodes["web-2"]["metadata"]["labels"] |= own
    world.cluster.nodes["web-1"]["metadata"]["labels"] |= {"kubernetes.io/os": "linux"}
    world.keeps_quorum = True
    return world


@pytest.mark.parametrize("one", ON_THE_DISK.values(), ids=ON_THE_DISK)
def test_a_vm_that_may_hold_a_volume_is_not_touched(world, one):
    world.cluster.volumes = [one]
    with pytest.raises(Failure, match=r"(?s)discardVolumes: \[web-2\].*web-2: its disk holds .* apps/data"):
        world.up(job_of(ONE_AGENT_LESS))
    assert (cordoned(world), world.cluster.evicted) == ([], [])


@pytest.mark.parametrize("fault", [switch_off, stop_k3s, lose_the_node])
def test_nor_is_one_that_is_down_until_its_data_is_given_up(world, fault):
    world.cluster.volumes = [volume("web-2")]
    fault(world, "web-2")
    with pytest.raises(Failure, match="its disk holds"):
        world.up(job_of(ONE_AGENT_LESS))
    kept = world.up(job_of(ONE_AGENT_LESS | {"discardVolumes": "web-2"})).kept
    assert (vm_id("web-1") in kept, vm_id("web-2") in kept, "web-2" in world.cluster.nodes) == (True, False, False)


@pytest.mark.parametrize("one", ELSEWHERE.values(), ids=ELSEWHERE)
def test_other_volumes_stop_nothing(world, one):
    world.cluster.volumes = [one]
    world.up(job_of(ONE_AGENT_LESS))
    assert world.cluster.evicted == ["app"]


def test_a_volume_that_arrives_before_the_cordon_is_seen(world):
    def provision(*_):
        world.cluster.volumes = [volume("web-2")] if cordoned(world) else []

    world.on_call = provision
    with pytest.raises(Failure, match="its disk holds"):
        world.up(job_of(ONE_AGENT_LESS))


def test_a_budget_holds_while_containers_may_run_but_not_on_a_dead_host(world):
    world.cluster.pods = [pod("web-2", budget="spent")]
    stop_k3s(world, "web-2")
    with pytest.raises(Failure, match="apps/app cannot be evicted"):
        world.up(job_of(ONE_AGENT_LESS))
    switch_off(world, "web-2")
    world.up(job_of(ONE_AGENT_LESS))
    assert "web-2" not in world.cluster.nodes


def test_pods_are_evicted_from_a_node_whose_kubelet_is_stopped(world):
    stop_k3s(world, "web-2")
    world.up(job_of(ONE_AGENT_LESS))
    assert world.cluster.evicted == ["app"]


def test_a_server_that_has_left_etcd_cannot_start_again(world):
    world.up(job_of(ONE_SERVER_LESS))
    assert (world.cluster.voters, world.hosts["server-3"].enabled) == (["server-1", "server-2"], False)


def test_a_removal_that_would_cost_the_quorum_changes_nothing(world):
    switch_off(world, "server-1")
    world.cluster.pods = [pod("server-3"), pod("web-2")]
    with pytest.raises(Failure, match="Removing server-3 would cost etcd its quorum"):
        world.up(job_of(edited(ONE_SERVER_LESS, {"pools.web.count": 1, "offline": "server-1"})), "retire")
    assert (cordoned(world), world.cluster.evicted) == ([], [])


def test_the_second_of_two_removals_is_checked_before_the_first(built):
    world = built(FOUR_SERVERS)
    switch_off(world, "server-1")
    fewer = {"pools.server.hosts.server-3": REMOVED, "offline": "server-1"}
    with pytest.raises(Failure, match="Removing server-4 would cost"):
        world.up(job_of(edited(SEGMENT, fewer)), "retire")
    assert len(world.cluster.voters) == 4


def test_a_server_that_dies_during_the_drain_stops_the_removal_and_lifts_the_cordon(world):
    world.cluster.pods = [pod("server-3")]
    world.on_call = lambda *_: world.cluster.evicted and stop_k3s(world, "server-1")
    with pytest.raises(Failure, match="Removing server-3 would cost etcd its quorum"):
        world.up(job_of(ONE_SERVER_LESS))
    assert cordoned(world) == []
    assert CORDONED not in world.cluster.nodes["server-3"]["metadata"]["annotations"]


@pytest.mark.parametrize("left_by_an_older_release", [False, True])
def test_a_server_whose_member_never_started_is_removed(built, left_by_an_older_release):
    world, job = built(SEGMENT), job_of(FOUR_SERVERS)
    world.hosts["server-4"] = Host(world, "server-4", "server", job.k3s.nodes["server-4"].mesh_address, etcd_fails=True)
    with pytest.raises(Failure, match="server-4: k3s keeps exiting"):
        world.up(job)
    assert "server-4" in world.cluster.learners
    if left_by_an_older_release:
        metadata = {"name": "server-4", "annotations": {f"{ETCD}node-name": ""}, "finalizers": [FINALIZER]}
        world.cluster.request("POST", "/api/v1/nodes", {"metadata": metadata})

    world.up(job_of(SEGMENT))

    assert "server-4" not in {*world.cluster.learners, *world.cluster.nodes}


def test_a_destroy_names_a_vanished_vm_and_not_one_that_was_retired(built, capsys):
    world, before, job = built(HETZNER), job_of(HETZNER), job_of(ONE_SERVER_LESS)
    world.up(job)
    world.lasts = False
    for name in ("server-3", "web-1"):
        switch_off(world, name)
    # Preflight last ran while server-3 was still on the roster.
    PHASES["cleanup"].run(AccessJob(access=job.access.model_copy(update={"contacts": before.access.contacts})))
    assert capsys.readouterr().err.splitlines()[-1].startswith("web-1: no answer.")
