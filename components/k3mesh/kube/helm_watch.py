"""See a release deployed as wanted, and help the Helm controller where it would wait for ever."""

import re
import time
from collections.abc import Callable
from itertools import takewhile

from k3mesh.kube.client import Kube, Object, true_conditions
from k3mesh.kube.helm import Release, job_path, releases
from k3mesh.remote.report import progress

# The controller replaces a job well within this time of an edit.
_IDLE_SECONDS = 20
# What people edit by hand.
_KINDS = {
    "/apis/apps/v1": ("deployments", "daemonsets", "statefulsets"),
    "/apis/networking.k8s.io/v1": ("ingresses",),
    "/api/v1": ("services", "configmaps", "secrets", "serviceaccounts"),
}


class ReleaseFailed(Exception):
    """Also when it was tried again. The revision before it is still deployed."""

    def __init__(self, release: Release) -> None:
        self.release = release


class ReleaseWatch:
    def __init__(self, kube: Kube, name: str, namespace: str, is_wanted: Callable[[Release], bool]) -> None:
        self._kube, self._name, self._namespace, self._is_wanted = kube, name, namespace, is_wanted
        self._retries, self.is_trying_again = 0, False
        self._idle_since: float | None = None

    def obstacle(self, job: Object | None) -> str | None:
        history = releases(self._kube, self._name, self._namespace)
        failed = list(takewhile(lambda release: release.status == "failed", history))
        self.is_trying_again = bool(failed)
        if failed:
            self._try_again(failed)
            return "its last revision failed, and is being tried again"
        if history and history[0].status == "deployed" and self._is_wanted(history[0]):
            return None
        if "Complete" not in true_conditions(job):
            self._idle_since = None
            return "its job has not finished"
        # Some releases of k3s have a job exit with 0 when it has done nothing.
        self._idle_since = time.monotonic() if self._idle_since is None else self._idle_since
        if time.monotonic() - self._idle_since >= _IDLE_SECONDS:
            self.run_job_again()
        return "its job has ended, but the deployed release does not have these settings"

    def _try_again(self, failed: list[Release]) -> None:
        """The job does not touch a failed release. Without the failed revisions' records it upgrades in place."""
        # Helm 4 does not overwrite a field that somebody else has set.
        editors = set(re.findall(r'conflicts? with "([^"]+)"', failed[0].description))
        # The first failure may be an earlier run's, and hide a conflict.
        if self._retries > bool(editors):
            raise ReleaseFailed(failed[0])
        self._retries += 1
        if editors:
            progress(self._name, f"overwriting what was changed with {', '.join(sorted(editors))}")
            self._disown(editors)
        for release in failed:
            self._kube.request("DELETE", release.path, expect=[404])
        self.run_job_again()

    def _disown(self, editors: set[str]) -> None:
        for group, kinds in _KINDS.items():
            for path in (f"{group}/namespaces/{self._namespace}/{kind}" for kind in kinds):
                for item in self._kube.items(f"{path}?labelSelector=app.kubernetes.io/managed-by%3DHelm"):
                    metadata = item["metadata"]
                    others = [entry for entry in metadata.get("managedFields", []) if entry["manager"] not in editors]
                    ours = metadata.get("annotations", {}).get("meta.helm.sh/release-name") == self._name
                    if ours and others != metadata.get("managedFields", []):
                        # An empty list would be taken for no change.
                        patch = {"metadata": {"managedFields": others or [{}]}}
                        self._kube.request("PATCH", f"{path}/{metadata['name']}", patch, expect=[404])

    def run_job_again(self) -> None:
        progress(self._name, "running its Helm job again")
        self._idle_since = None
        self._kube.request("DELETE", f"{job_path(self._name)}?propagationPolicy=Background", expect=[404])
