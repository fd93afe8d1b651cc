"""Labels and taints, through the API: k3s's own flags cannot set role labels, and never remove anything."""

import json

from k3mesh.kube.client import Kube, Object
from k3mesh.kube.drain import CORDONED
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.ingress import LABEL
from k3mesh.plan.k3s import K3sNode, K3sPlan
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress, status, wait_for

# Lists what k3mesh set, so that it removes only its own.
MANAGED = "k3mesh.io/managed"
_CONFLICT_SECONDS = 30


def run(fleet: Fleet, job: K3sJob) -> None:
    reconcile(Kube(fleet, job.online("server")), job.k3s)


def reconcile(kube: Kube, plan: K3sPlan) -> None:
    due = [name for name, node in kube.nodes().items() if name in plan.nodes and node_patch(node, plan.nodes[name])]
    status.expect(due)
    for name in due:
        _reconcile(kube, name, plan.nodes[name])
        status.done(name)


def _reconcile(kube: Kube, name: str, planned: K3sNode) -> None:
    def conflict() -> str | None:
        node = kube.node(name)
        patch = node and node_patch(node, planned)
        return "somebody else keeps changing it" if patch and not kube.patch_node(name, patch) else None

    if seen := wait_for(conflict, _CONFLICT_SECONDS):
        raise Failure(f"The Node {name} could not be labelled: {seen}. Run pulumi up again.")
    progress(name, "labels and taints are as planned")


def _taint(written: str) -> Object:
    pair, _, effect = written.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def _identity(taint: Object) -> str:
    return f"{taint['key']}:{taint['effect']}"


def node_patch(node: Object, planned: K3sNode) -> Object | None:
    """A merge patch, or None if the Node is as planned. Only an offline node keeps a cordon of ours."""
    metadata, spec = node["metadata"], node.get("spec", {})
    annotations, labels, taints = metadata.get("annotations", {}), metadata.get("labels", {}), spec.get("taints", [])
    before = json.loads(annotations.get(MANAGED, '{"labels": [], "taints": []}'))
    wanted = {_identity(taint): taint for taint in map(_taint, planned.taints)}
    managed = {"labels": sorted(planned.labels), "taints": sorted(wanted)}

    label_changes: dict[str, str | None] = {key: None for key in before["labels"] if key not in planned.labels}
    # Only `retire` takes this one off, once the balancers have let go of the node.
    in_ingress = {LABEL: "true"} if planned.in_ingress else {}
    label_changes |= {key: value for key, value in (planned.labels | in_ingress).items() if labels.get(key) != value}
    others = [taint for taint in taints if _identity(taint) not in (*before["taints"], *wanted)]
    ours = {_identity(taint): taint.get("value") for taint in taints if taint not in others}
    taints_differ = ours != {identity: taint.get("value") for identity, taint in wanted.items()}
    cordon = planned.offline and not spec.get("unschedulable")
    uncordon = not planned.offline and CORDONED in annotations
    if not (label_changes or taints_differ or managed != before or cordon or uncordon):
        return None
    marked, scheduling = (
        ({CORDONED: "true" if cordon else None}, {"unschedulable": cordon or None}) if cordon or uncordon else ({}, {})
    )
    return {
        "metadata": {
            # The list of taints is replaced whole, so the patch must fail if another writer got there first.
            "resourceVersion": metadata["resourceVersion"],
            "labels": label_changes,
            "annotations": {MANAGED: json.dumps(managed), **marked},
        },
        "spec": {"taints": [*others, *wanted.values()], **scheduling},
    }
