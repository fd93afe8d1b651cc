"""The objects that have k3s's Helm controller install a chart."""

import base64

from k3mesh.plan.charts.chart import HOME, Chart
from k3mesh.plan.record import digest
from k3mesh.render.packaged import OURS, Manifest

VALUES_KEY = "values.yaml"


def revision(chart: Chart, *texts: str) -> str:
    """The name of the Secret with the secret values. A job mounts it, which tells whose settings the job applies."""
    return f"{chart.name}-values-{digest(chart.repo, chart.version, *texts)}"


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def helm_chart(chart: Chart, values: str, values_secret: object) -> Manifest:
    return {
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChart",
        "metadata": {
            "name": chart.name,
            "namespace": HOME,
            "labels": OURS,
            # In the foreground the garbage collector would race the uninstall job for its service account.
            "annotations": {"pulumi.com/deletionPropagationPolicy": "background"},
        },
        "spec": {
            "repo": chart.repo,
            "chart": chart.name,
            "version": chart.version,
            "targetNamespace": chart.namespace,
            "createNamespace": True,
            # The default answers a failed upgrade with an uninstall.
            "failurePolicy": "abort",
            # For hooks, which pull images of their own.
            "timeout": "10m0s",
            "valuesContent": values,
            "valuesSecrets": [{"name": values_secret, "keys": [VALUES_KEY]}],
        },
    }
