"""The volumes that would go with a node's disk."""

import re
from collections.abc import Collection, Mapping

from k3mesh.kube.client import Kube, Object
from k3mesh.remote.report import Failure
from k3mesh.spec.problems import abridge

# A volume that is tied to such a place is on the network, even if only one node is there.
_PLACE = re.compile(r"(zone|region|location|datacenter)$")


def refuse_losing(kube: Kube, doomed: Collection[str]) -> None:
    """`doomed` are the nodes whose disks are to be deleted. They need not be running, nor still have a Node."""
    volumes = kube.items("/api/v1/persistentvolumes") if doomed else []
    if not volumes:
        return
    labels = {name: node["metadata"].get("labels", {}) for name, node in kube.nodes().items()}
    staying = [theirs for name, theirs in labels.items() if name not in doomed]
    faults = {}
    for name in doomed:
        used = _claims_in_use(kube, name)
        here = [one for one in volumes if _has_data(one) and _is_on(one, name, labels.get(name, {}), staying, used)]
        if here:
            faults[name] = f"{name}: its disk holds the volumes of the claims {abridge(map(_name, here))}"
    if faults:
        raise Failure.of(
            "No node was removed, since data would be deleted with a VM. Move the data and delete the claims and their "
            f"volumes, or put the node back. To give the data up, set discardVolumes: [{', '.join(faults)}]",
            faults.values(),
        )


def _name(volume: Object) -> str:
    claim = volume["spec"].get("claimRef")
    return "{namespace}/{name}".format_map(claim) if claim else f"(none yet, for {volume['metadata']['name']})"


def _has_data(volume: Object) -> bool:
    is_bound = volume.get("status", {}).get("phase") == "Bound"
    return bool(is_bound or volume["spec"].get("persistentVolumeReclaimPolicy") != "Delete")


def _claims_in_use(kube: Kube, node: str) -> set[str]:
    return {
        f"{pod['metadata']['namespace']}/{volume['persistentVolumeClaim']['claimName']}"
        for pod in kube.pods_on(node)
        for volume in pod["spec"].get("volumes", [])
        if "persistentVolumeClaim" in volume
    }


def _is_on(
    volume: Object, node: str, labels: Mapping[str, str], staying: list[Mapping[str, str]], used: set[str]
) -> bool:
    def pins_it_here(need: Object) -> bool:
        key, values = need["key"], need.get("values", []) if need["operator"] == "In" else []
        elsewhere = _PLACE.search(key) or any(theirs.get(key) in values for theirs in staying)
        return node in values or (labels.get(key) in values and not elsewhere)

    spec = volume["spec"]
    terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    needs = [need for term in terms for kind in ("matchExpressions", "matchFields") for need in term.get(kind, [])]
    # A plain path is on whichever node its pod runs on.
    return any(map(pins_it_here, needs)) or (bool({"hostPath", "local"} & spec.keys()) and _name(volume) in used)
