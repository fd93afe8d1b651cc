"""Specs with values that are other resources' outputs."""

from typing import Any

from pulumi import Output

from k3mesh.resources.engine import applied
from k3mesh.spec import ClusterSpec, Refusal
from k3mesh.spec.base import Settings, is_deferred
from k3mesh.spec.reading import read_spec


def as_written(value: object) -> object:
    if isinstance(value, Settings):
        return {name: as_written(getattr(value, name)) for name in value.model_fields_set}
    if isinstance(value, tuple):
        return list(value)
    return {key: as_written(item) for key, item in value.items()} if isinstance(value, dict) else value


def _holds_an_output(written: object) -> bool:
    inner = written.values() if isinstance(written, dict) else written if isinstance(written, list) else ()
    return is_deferred(written) or any(map(_holds_an_output, inner))


def resolve(spec: ClusterSpec) -> Output[ClusterSpec]:
    """The spec with every output in it known and checked. Unknown itself while any of them is."""
    if not _holds_an_output(as_written(spec)):
        return Output.from_input(spec)

    def check(written: Any) -> ClusterSpec:
        reading = read_spec(written)
        if reading.problems:
            raise Refusal(reading.problems)
        return reading.spec

    return applied(check, as_written(spec))
