"""Values for the chart of Hetzner's CSI driver."""

from typing import Any

from k3mesh.plan.hetzner.volumes import AT_HETZNER, LABEL, VolumesPlan
from k3mesh.plan.record import digest

TOKEN_SECRET, TOKEN_KEY = "hcloud-csi-token", "token"


def volume_values(plan: VolumesPlan) -> dict[str, Any]:
    return {
        # Without it, a pod with a new claim may be scheduled on a node that cannot have volumes, and wait for ever.
        "global": {"enableProvidedByTopology": True},
        "controller": {
            "nodeSelector": {LABEL: AT_HETZNER},
            "tolerations": [{"key": key, "operator": "Exists"} for key in plan.tolerated],
            "priorityClassName": "system-cluster-critical",
            "hcloudToken": {"existingSecret": {"name": TOKEN_SECRET, "key": TOKEN_KEY}},
            # Otherwise it looks for a VM with its node's name, which may be another cluster's.
            "hcloudVolumeDefaultLocation": plan.location,
            "volumeExtraLabels": {"k3mesh.io/cluster": plan.cluster},
        },
        "node": {
            "nodeSelector": {LABEL: AT_HETZNER},
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": "system-node-critical",
        },
        "storageClasses": [
            {"name": "hcloud-volumes", "defaultStorageClass": plan.is_default, "reclaimPolicy": "Delete"}
        ],
    }


def api_values(token: str, endpoint: str) -> dict[str, Any]:
    return {
        "controller": {
            # The controller reads the token only when it starts.
            "podAnnotations": {"k3mesh.io/token": digest("volumes", token)},
            "extraEnvVars": [{"name": "HCLOUD_ENDPOINT", "value": endpoint}],
        }
    }
