"""Every check of the `k3s` keys, at the cluster and at each pool."""

from collections.abc import Iterator, Mapping, Sequence

from k3mesh.plan.flags import Flags
from k3mesh.plan.nodes import Node
from k3mesh.plan.setup import host_setup
from k3mesh.plan.validation.argument_conflicts import argument_conflicts, pod_room_cautions
from k3mesh.plan.validation.arguments import argument_findings
from k3mesh.plan.validation.findings import Finding
from k3mesh.plan.validation.flag_conflicts import cluster_flag_conflicts, pool_flag_conflicts
from k3mesh.plan.validation.flag_values import flag_value_findings
from k3mesh.plan.validation.pool_flags import PoolFlags, argument_lists
from k3mesh.spec import ClusterSpec
from k3mesh.spec.kubernetes_values import Version


def flag_findings(
    spec: ClusterSpec, nodes: Sequence[Node], cluster_flags: Flags, own_flags: Mapping[str, Flags]
) -> Iterator[Finding]:
    """`own_flags` holds what each pool of servers or agents adds to the cluster's."""
    minor = Version.parse(spec.version).minor
    layers = {"k3s": cluster_flags} | {f"pools.{name}.k3s": flags for name, flags in own_flags.items()}
    for layer, flags in layers.items():
        yield from flag_value_findings(flags, layer)
        for flag, path, items in argument_lists(flags, layer):
            yield from argument_findings(flag, path, items, minor)
    yield from cluster_flag_conflicts(spec, cluster_flags)
    roles = [node.role for node in nodes if node.role != "balancer"]
    in_use = {node.pool_name: node.pool for node in nodes if node.role != "balancer"}
    pools = [
        PoolFlags(
            pool.role,
            pool.hosts is None,
            {"k3s": cluster_flags, f"pools.{name}.k3s": own_flags[name]},
            host_setup(spec, pool, {}),
            (pool.image or "").isdigit(),
        )
        for name, pool in in_use.items()
    ]
    for pool in pools:
        yield from pool_flag_conflicts(spec, pool)
        yield from argument_conflicts(spec, cluster_flags, pool, roles.count("server"), len(roles))
    yield from pod_room_cautions(spec, pools)
