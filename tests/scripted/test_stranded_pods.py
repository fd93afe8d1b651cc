"""Pods that are older than their Node, as after a restore."""

import pytest

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.cni import stranded_pods
from k3mesh.phases.procedure import PHASES
from k3mesh.plan.network.cni import CNIS
from k3mesh.remote.fleet import Fleet
from tests.scripted.world import job_of
from tests.unit.layouts import SEGMENT

JOB, ELSEWHERE = job_of(SEGMENT), "10.42.99.2"


def pod(name, address, created="2026-01", phase="Running", labels=(), **spec):
    metadata = {"name": name, "namespace": "default", "creationTimestamp": created, "labels": dict(labels)}
    return {"metadata": metadata, "spec": {"nodeName": "agent-1", **spec}, "status": {"phase": phase, "podIP": address}}


@pytest.fixture
def world(built):
    world = built(SEGMENT)
    world.cluster.pods = [
        pod("stranded", ELSEWHERE),
        pod("in-range", world.cluster.nodes["agent-1"]["spec"]["podCIDR"].replace("0/24", "2")),
        pod("newer", ELSEWHERE, created="2026-03"),
        pod("finished", ELSEWHERE, phase="Succeeded"),
        pod("on-the-host", "10.44.0.1", hostNetwork=True),
        pod("cilium", "10.44.0.1", hostNetwork=True, labels={"k8s-app": "cilium"}),
    ]
    return world


def names(world):
    return {pod["metadata"]["name"] for pod in world.cluster.pods}


@pytest.mark.parametrize(
    ("cni", "deleted"), [("flannel", {"stranded"}), ("cilium", {"stranded", "in-range", "cilium"}), ("none", set())]
)
def test_only_those_that_nothing_could_reach_are_deleted(world, cni, deleted):
    before = names(world)
    with Fleet(JOB.access) as fleet:
        stranded_pods.delete(Kube(fleet, ["server-1"]), "agent-1", CNIS[cni])
    assert before - names(world) == deleted


def test_a_node_is_rid_of_them_before_it_counts_as_healthy(world):
    del world.cluster.nodes["agent-1"]
    before = names(world)
    PHASES["agents"].run(JOB)
    assert before - names(world) == {"stranded"}
