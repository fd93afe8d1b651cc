"""Labels and taints are reconciled, removals too, and those of others are left alone."""

from k3mesh.kube.drain import CORDONED
from k3mesh.lifecycle.k3s.labels import node_patch
from k3mesh.plan import plan_settings
from tests.unit.layouts import SEGMENT, edited

THEIRS = {"key": "node.kubernetes.io/not-ready", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}
NODE = {"metadata": {"resourceVersion": "7", "labels": {"theirs": "x"}}, "spec": {"taints": [THEIRS]}}


def planned(own=None, ingress=False, **pool):
    changes = {f"pools.agent.{key}": value for key, value in pool.items()}
    changes |= {f"pools.agent.hosts.agent-1.{key}": value for key, value in (own or {}).items()}
    return plan_settings(edited(SEGMENT, changes | {"ingress": ingress})).k3s.nodes["agent-1"]


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = target | {key: merged(target.get(key, {}), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


def reconciled(node, wanted):
    patch = node_patch(node, wanted)
    assert patch["metadata"]["resourceVersion"] == "7"
    node = merged(node, patch)
    assert node_patch(node, wanted) is None
    return node


def test_what_is_added_can_be_changed_and_removed():
    role = "node-role.kubernetes.io/edge"
    node = reconciled(NODE, planned(labels={role: "", "tier": "a"}, taints=["gpu=a:NoSchedule", "gpu:NoExecute"]))
    assert node["metadata"]["labels"] == {"theirs": "x", role: "", "tier": "a"}
    assert node["spec"]["taints"] == [
        THEIRS,
        {"key": "gpu", "effect": "NoExecute"},
        {"key": "gpu", "effect": "NoSchedule", "value": "a"},
    ]
    node = reconciled(node, planned(labels={"tier": "b"}, taints="gpu=b:NoSchedule"))
    assert node["metadata"]["labels"] == {"theirs": "x", "tier": "b"}
    assert node["spec"]["taints"] == [THEIRS, {"key": "gpu", "effect": "NoSchedule", "value": "b"}]
    node = reconciled(node, planned())
    assert (node["metadata"]["labels"], node["spec"]) == ({"theirs": "x"}, NODE["spec"])


def test_drift_is_repaired():
    wanted = planned(labels={"tier": "a"}, taints="gpu:NoSchedule")
    node = reconciled(NODE, wanted)
    for drift in ({"metadata": {"labels": {"tier": "z"}}}, {"spec": {"taints": [THEIRS]}}):
        assert reconciled(merged(node, drift), wanted) == node


def test_a_hosts_own_win_over_its_pools():
    own = {"labels": {"tier": "b"}, "taints": "gpu=b:NoSchedule"}
    node = planned(own, labels={"tier": "a", "rack": "1"}, taints="gpu=a:NoSchedule")
    assert (node.labels, node.taints) == ({"rack": "1", "tier": "b"}, ("gpu=b:NoSchedule",))


def test_only_our_own_cordon_is_lifted():
    cordoned = merged(NODE, {"spec": {"unschedulable": True}})
    assert node_patch(cordoned, planned()) is None
    ours = merged(cordoned, {"metadata": {"annotations": {CORDONED: "true"}}})
    assert reconciled(ours, planned())["spec"] == NODE["spec"]


def test_a_node_enters_the_ingress_here_but_leaves_it_only_when_it_is_retired():
    node = reconciled(NODE, planned(ingress=True))
    assert node["metadata"]["labels"] == {"theirs": "x", "k3mesh.io/ingress": "true"}
    assert node_patch(node, planned(ingress=False)) is None


def test_an_offline_node_is_cordoned_until_it_is_back():
    offline = plan_settings(edited(SEGMENT, {"offline": "agent-1", "ingress": False})).k3s.nodes["agent-1"]
    node = reconciled(NODE, offline)
    assert node["spec"]["unschedulable"] is True
    assert reconciled(node, planned())["spec"] == NODE["spec"]
    by_hand = merged(NODE, {"spec": {"unschedulable": True}})
    assert node_patch(by_hand, offline) is None
