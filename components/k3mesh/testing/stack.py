"""What a program made under the mocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from k3mesh.spec.problems import suggest
from k3mesh.testing import hosts
from k3mesh.testing.hosts import MockNode
from k3mesh.testing.resource import MockResource

T = TypeVar("T")


@dataclass(repr=False)
class MockStack:
    """The result of `mock_up`.

    Example: `"bind 0.0.0.0:6443" in stack.node("lb-1").files["/etc/k3mesh/haproxy.cfg"]`
    """

    resources: list[MockResource]
    outputs: dict[str, Any]
    """The stack's outputs, with secrets in the clear."""
    secret_outputs: set[str]
    warnings: list[str]

    def resource(self, name: str, type: str | None = None) -> MockResource:
        """`type`, a token such as `aws:ec2/instance:Instance`, tells resources of one name apart."""
        candidates = [(one.name, one) for one in self.resources if type in (None, one.type)]
        return _the_one("resource", name, candidates, "Give its type too.")

    def of_type(self, type: str) -> dict[str, MockResource]:
        return {resource.name: resource for resource in self.resources if resource.type == type}

    def waits_for(self, resource: MockResource) -> set[str]:
        """The names of all that must finish before this resource starts."""
        found: set[MockResource] = set()
        pending = [resource]
        while pending:
            urns = {urn for one in self._lineage(pending.pop()) for urn in one.request.dependencies}
            new = {self._by_urn[urn] for urn in urns & self._by_urn.keys()} - found
            found |= new
            pending += new
        return {one.name for one in found}

    def node(self, name: str, cluster: str | None = None) -> MockNode:
        """`cluster`, the first argument of a `Cluster` or `Mesh`, tells hosts of one name apart."""
        candidates = [
            named
            for connect, nodes in self._meshes.items()
            if cluster in (None, *(one.name for one in self._lineage(connect)))
            for named in nodes.items()
        ]
        return _the_one("online host", name, candidates, "Give its cluster too.")

    @property
    def kubernetes_objects(self) -> list[dict[str, Any]]:
        """The manifests and patches that are sent to Kubernetes: k3mesh's, and the program's own."""
        direct = [one.inputs for one in self.resources if one.type.startswith("kubernetes:") and "kind" in one.inputs]
        over_ssh = (one.job["objects"] for one in self.resources if one.phase == "packaged")
        return [*direct, *(_kind_at(path) | manifest for by_path in over_ssh for path, manifest in by_path.items())]

    def kubernetes_object(self, kind: str, name: str) -> dict[str, Any]:
        objects = (one for one in self.kubernetes_objects if one.get("kind") == kind)
        candidates = [(one.get("metadata", {}).get("name", ""), one) for one in objects]
        return _the_one(kind, name, candidates, "Look through kubernetes_objects.")

    @cached_property
    def _by_urn(self) -> dict[str, MockResource]:
        return {resource.urn: resource for resource in self.resources}

    def _lineage(self, resource: MockResource | None) -> Iterator[MockResource]:
        while resource:
            yield resource
            resource = self._by_urn.get(resource.request.parent)

    @cached_property
    def _meshes(self) -> dict[MockResource, dict[str, MockNode]]:
        return {
            connect: hosts.render(connect, (one for one in self.resources if connect.urn in one.request.dependencies))
            for connect in self.resources
            if connect.phase == "connect"
        }


def _kind_at(path: str) -> dict[str, str]:
    """A patch that goes over SSH names its kind only in its path: /apis/GROUP/VERSION/.../KINDs/NAME."""
    steps = path.split("/")
    return {"apiVersion": "/".join(steps[2:4]), "kind": steps[-2].removesuffix("s").capitalize()}


def _the_one(kind: str, name: str, candidates: Sequence[tuple[str, T]], fix: str) -> T:
    found = [item for its_name, item in candidates if its_name == name]
    if len(found) > 1:
        raise LookupError(f"More than one {kind} is named {name}. {fix}")
    if not found:
        names = sorted({its_name for its_name, _ in candidates})
        raise LookupError(f"No {kind} is named {name}. {suggest(name, names) if names else 'There is none at all.'}")
    return found[0]
