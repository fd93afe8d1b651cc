"""What Helm and k3s's Helm controller have left in the cluster."""

import base64
import gzip
import json
from dataclasses import dataclass
from functools import cached_property

from k3mesh.kube.client import Kube, Object
from k3mesh.plan.charts.chart import HOME, Chart


@dataclass(frozen=True)
class Release:
    """One revision, as the Secret that Helm keeps it in."""

    secret: Object

    @property
    def name(self) -> str:
        return str(self.secret["metadata"]["name"])

    @property
    def status(self) -> str:
        return str(self.secret["metadata"]["labels"]["status"])

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.secret['metadata']['namespace']}/secrets/{self.name}"

    @cached_property
    def _record(self) -> Object:
        packed = base64.b64decode(base64.b64decode(self.secret["data"].get("release", "")))
        return dict(json.loads(gzip.decompress(packed))) if packed else {}

    @property
    def description(self) -> str:
        """Of a failed revision, this is Helm's error."""
        return str(self._record.get("info", {}).get("description", ""))

    @property
    def values(self) -> Object:
        """Those that it was given, without the chart's own."""
        return self._record.get("config") or {}

    @property
    def chart_version(self) -> str:
        return str(self._record.get("chart", {}).get("metadata", {}).get("version", ""))


def releases(kube: Kube, name: str, namespace: str) -> list[Release]:
    """The newest first, without those that were superseded."""
    selector = f"owner%3Dhelm,name%3D{name},status!%3Dsuperseded"
    secrets = kube.items(f"/api/v1/namespaces/{namespace}/secrets?labelSelector={selector}")
    return list(map(Release, sorted(secrets, key=lambda secret: -int(secret["metadata"]["labels"]["version"]))))


def latest_release(kube: Kube, chart: Chart) -> Release | None:
    return next(iter(releases(kube, chart.name, chart.namespace)), None)


def job_path(chart: str) -> str:
    return f"/apis/batch/v1/namespaces/{HOME}/jobs/helm-install-{chart}"
