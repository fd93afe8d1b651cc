"""Specs whose hosts are other resources' outputs."""

from typing import Any

from pulumi import Output

from k3mesh.resources.engine import applied
from k3mesh.spec import ClusterSpec, Refusal
from k3mesh.spec.base import Settings
from k3mesh.spec.reading import read_spec


def as_written(value: object) -> object:
    if isinstance(value, Settings):
        return {name: as_written(getattr(value, name)) for name in value.model_fields_set}
    return {key: as_written(item) for key, item in value.items()} if isinstance(value, dict) else value


def resolve(spec: ClusterSpec) -> Output[ClusterSpec]:
    """The spec with every output in it known and checked. Unknown itself while any of them is."""
    if not any(host.is_deferred for pool in spec.pools.values() for host in (pool.hosts or {}).values()):
        return Output.from_input(spec)

    def check(written: Any) -> ClusterSpec:
        reading = read_spec(written)
        if reading.problems:
            raise Refusal(reading.problems)
        return reading.spec

    return applied(check, as_written(spec))
