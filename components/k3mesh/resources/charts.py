"""A chart as Pulumi resources: its Secrets, its HelmChart object, and the wait for its outcome."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pulumi_kubernetes as k8s
from pulumi import Input, Output, Resource, ResourceOptions

from k3mesh.phases.jobs import ChartJob, InstallJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.charts.chart import HOME, Chart
from k3mesh.render.charts import VALUES_KEY, encoded, helm_chart, revision
from k3mesh.render.packaged import OURS, overlaid
from k3mesh.render.yaml_text import yaml_text
from k3mesh.resources import phase
from k3mesh.resources.addons import Addons
from k3mesh.resources.engine import applied


class Installation:
    """Add the Secrets that the chart needs, then call `install`. The chart is uninstalled before they go."""

    def __init__(self, parent: Resource, prefix: str, addons: Addons, chart: Chart) -> None:
        self._parent, self._prefix, self._addons, self._chart = parent, prefix, addons, chart
        job = addons.job.apply(lambda job: ChartJob(access=job.access, chart=chart))
        self._claimed = phase.once(parent, prefix, "claim", job, Outcome, after=[addons.verified.command]).command
        self._needs: list[Resource] = [self._claimed]

    def secret(self, role: str, namespace: str, name: Input[str], texts: Output[Any], kind: str = "Opaque") -> None:
        data: Output[dict[str, str]] = Output.secret(
            texts.apply(lambda texts: {key: encoded(text) for key, text in texts.items()})
        )
        options = self._addons.options.merge(ResourceOptions(parent=self._parent, depends_on=[self._claimed]))
        metadata = k8s.meta.v1.ObjectMetaArgs(name=name, namespace=namespace, labels=OURS)
        self._needs.append(
            k8s.core.v1.Secret(f"{self._prefix}-{role}", metadata=metadata, type=kind, data=data, opts=options)
        )

    def install(
        self,
        values: Mapping[str, Any],
        secret_values: Input[Mapping[str, Any]],
        *,
        hidden: Sequence[Input[str]] = (),
        offline: Input[int] = 0,
        after: Sequence[Resource] = (),
    ) -> list[Resource]:
        """Returns what to depend on. `hidden` is kept out of errors."""
        addons, chart, text = self._addons, self._chart, yaml_text(dict(values))
        secret_text = Output.from_input(secret_values).apply(yaml_text)
        # A digest of random secrets gives nothing away.
        name = Output.unsecret(secret_text.apply(lambda secret_text: revision(chart, text, secret_text)))
        self.secret("values", HOME, name, secret_text.apply(lambda secret_text: {VALUES_KEY: secret_text}))
        manifest, needs = helm_chart(chart, text, name), [*self._needs, *after]
        sent = addons.custom_resource(self._parent, f"{self._prefix}-chart", manifest, depends_on=needs)
        every_value, planned = applied(partial(overlaid, values), secret_values), partial(InstallJob, chart=chart)
        job = applied(
            planned, access=addons.job.access, revision=name, values=every_value, offline=offline, hidden=hidden
        )
        waited = phase.repeating(
            self._parent, self._prefix, "install", job, Outcome, follows=[addons.verified], after=[sent]
        )
        return [sent, waited.command]
