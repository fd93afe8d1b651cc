"""The clusters in a stack's export."""

import json
from collections.abc import Sequence

from k3mesh.cli.pulumi_cli import ask_pulumi
from k3mesh.forecast.stored import CLUSTER, COMMAND, StoredCluster
from k3mesh.remote.report import Failure


def clusters_in(export: str) -> list[StoredCluster]:
    resources = (json.loads(export).get("deployment") or {}).get("resources") or []
    clusters: list[StoredCluster] = []
    cluster_of: dict[str, StoredCluster] = {}
    # A parent is listed before its children.
    for resource in (resource for resource in resources if not resource.get("delete")):
        urn = resource["urn"]
        if resource["type"] == CLUSTER:
            clusters.append(cluster_of.setdefault(urn, StoredCluster(_name(urn), {})))
        elif cluster := cluster_of.get(resource.get("parent", "")):
            cluster_of[urn] = cluster
            if resource["type"] == COMMAND:
                cluster.phases[urn.rpartition("-")[2]] = resource
            elif resource["type"].startswith("hcloud:"):
                cluster.at_hetzner[_name(urn).removeprefix(f"{_name(resource['parent'])}-")] = resource
    return clusters


def _name(urn: str) -> str:
    return urn.rpartition("::")[2]


def exported(stack: str | None) -> str:
    if (export := ask_pulumi(stack, "stack", "export", "--show-secrets")) is None:
        raise Failure("The stack could not be read. Run this in its project, with --stack if none is selected.")
    return export


def the_one(clusters: Sequence[StoredCluster], name: str | None) -> StoredCluster:
    if not clusters:
        raise Failure("This stack has no cluster yet. Run pulumi up.")
    matches = [cluster for cluster in clusters if name is None or name.lower() == cluster.name.lower()]
    if len(matches) != 1:
        raise Failure(f"Name one with --cluster: {', '.join(cluster.name for cluster in clusters)}.")
    return matches[0]
