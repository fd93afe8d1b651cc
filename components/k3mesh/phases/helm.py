"""What Helm and k3s's Helm controller have left in the cluster."""

import base64
import gzip
import json
from dataclasses import dataclass

from k3mesh.phases.jobs import AccessJob
from k3mesh.phases.kube import Kube, Object
from k3mesh.plan.charts import Chart


class ChartJob(AccessJob):
    """Its logins are the online servers."""

    chart: Chart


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
    def description(self) -> str:
        """Of a failed revision, this is Helm's error."""
        packed = base64.b64decode(base64.b64decode(self.secret["data"].get("release", "")))
        return str(json.loads(gzip.decompress(packed))["info"].get("description", "")) if packed else ""


def latest_release(kube: Kube, chart: Chart) -> Release | None:
    selector = f"owner%3Dhelm,name%3D{chart.name},status!%3Dsuperseded"
    secrets = kube.items(f"/api/v1/namespaces/{chart.namespace}/secrets?labelSelector={selector}")
    return Release(max(secrets, key=lambda secret: int(secret["metadata"]["labels"]["version"]))) if secrets else None
