"""How k3mesh's own objects get into the cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pulumi_kubernetes as k8s
from pulumi import CustomResource, Input, Output, Resource, ResourceOptions

from k3mesh.phases.jobs import K3sJob, PackagedJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.addons import AddonPlan
from k3mesh.render.packaged import COREDNS, Manifest, coredns_patch
from k3mesh.resources import phase
from k3mesh.resources.engine import applied


@dataclass(frozen=True)
class Addons:
    name: str
    cluster: Resource
    plan: AddonPlan
    kubeconfig: Output[str]
    """Straight from the servers, and so with no dependency on `verified`."""
    job: Output[K3sJob]
    """For phases that ask the API through a server."""
    verified: phase.Phase[Any]
    working: Output[Resource]
    """Its command, or the end of the program if it was skipped."""

    def provider(self, role: str, **settings: Any) -> k8s.Provider:
        """With a constant identifier, no new address or certificate replaces it or anything that uses it.

        It waits for `verified` by an option and not by an input. With an input, the engine would configure it before
        the first phase runs, and a run that repairs the API would go on believing that it is down.
        """
        name, options = f"{self.name}-{role}", ResourceOptions(parent=self.cluster, depends_on=[self.working])
        return k8s.Provider(name, kubeconfig=self.kubeconfig, cluster_identifier=name, opts=options, **settings)

    @cached_property
    def options(self) -> ResourceOptions:
        """Not the users' provider: ours forgets its objects if a refresh finds the API down, and adopts them again."""
        ours = self.provider("addons", delete_unreachable=True, upsert_existing_objects=True)
        return ResourceOptions(provider=ours, deleted_with=self.cluster)

    def custom_resource(self, parent: Resource, name: str, manifest: Manifest, **options: Any) -> Resource:
        kind, opts = (manifest["apiVersion"], manifest["kind"]), ResourceOptions(parent=parent, **options)
        parts = {part: manifest[part] for part in ("metadata", "spec")}
        return k8s.apiextensions.CustomResource(name, *kind, **parts, opts=self.options.merge(opts))

    def adjust(
        self, parent: Resource, prefix: str, path: str, manifest: Input[Manifest], directly: Callable[[], Resource]
    ) -> Resource:
        """Change something that k3s ships: `directly`, or over SSH if the API is out of reach."""
        if not self.plan.over_ssh:
            return directly()
        job = applied(lambda job, known: PackagedJob(**dict(job), objects={path: known}), self.job, manifest)
        return phase.repeating(parent, prefix, "packaged", job, Outcome, follows=[self.verified]).command

    def serve_dns(self) -> Resource:
        """Users' provider does not wait for it, since one of their objects may be what makes DNS work."""
        spread = [self._spread_dns()] if self.plan.dns_replicas else []
        resolved = phase.repeating(
            self.cluster, self.name, "resolve", self.job, Outcome, follows=[self.verified], after=spread
        )
        return resolved.command

    def _spread_dns(self) -> Resource:
        name, patch = f"{self.name}-dns", coredns_patch(self.plan)

        def directly() -> Resource:
            # Retained, so that dropping it never needs the API.
            options = self.options.merge(ResourceOptions(parent=self.cluster, retain_on_delete=True))
            # By its token: the SDK's class loads all of Kubernetes's types, which takes half a second of every run.
            inputs = {"apiVersion": "apps/v1", "kind": "Deployment", **patch}
            return CustomResource("kubernetes:apps/v1:DeploymentPatch", name, inputs, options)

        return self.adjust(self.cluster, name, COREDNS, patch, directly)
