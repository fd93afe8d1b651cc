"""Wait for the outcome of a chart's install or upgrade. It changes nothing, so it can always run again."""

import json
import time
from collections.abc import Iterator
from textwrap import indent

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.helm import ChartJob, latest_release
from k3mesh.phases.kube import Kube, Object, message
from k3mesh.phases.report import Failure, Outcome, progress, wait_for
from k3mesh.phases.rollout import pod_trouble, pods, unfinished_rollout
from k3mesh.plan.charts import HOME, Chart

# A job tries up to 1000 times. This many take over a minute, which outlasts a hiccup in DNS or a webhook.
_TRIES = 4
_LOG_LINES = 20


class InstallJob(ChartJob):
    revision: str
    """The Secret that only the job for these settings mounts."""
    offline: int = 0
    hidden: tuple[str, ...] = ()

    def _secrets(self) -> Iterator[str]:
        yield from self.hidden


def run(job: InstallJob) -> Outcome:
    with Fleet(job.access) as fleet:
        await_chart(Kube(fleet, job.access.logins), job.chart, job.revision, job.offline)
    return Outcome()


def await_chart(kube: Kube, chart: Chart, revision: str, offline: int = 0) -> None:
    deadline, install = time.monotonic() + chart.seconds, _Install(kube, chart, revision)
    progress(chart.name, f"waiting for the job that installs {chart.version}")
    if seen := wait_for(install.obstacle, chart.seconds):
        raise install.failure(f"was not installed in {chart.seconds} s: {seen}")
    if seen := wait_for(lambda: unfinished_rollout(kube, chart, offline), deadline - time.monotonic()):
        raise Failure(
            f"{chart.name} {chart.version} is installed, but not ready after {chart.seconds} s: {seen}. "
            f"See why with: kubectl -n {chart.namespace} describe pods\nThe next pulumi up waits for it again."
        )
    progress(chart.name, f"{chart.version} is installed")


class _Install:
    def __init__(self, kube: Kube, chart: Chart, revision: str) -> None:
        self._kube, self._chart, self._revision = kube, chart, revision
        self._name = f"helm-install-{chart.name}"
        self._pod: Object | None = None

    def obstacle(self) -> str | None:
        job, self._pod = self._kube.get(f"/apis/batch/v1/namespaces/{HOME}/jobs/{self._name}"), None
        if not job or "deletionTimestamp" in job["metadata"] or self._revision not in json.dumps(job["spec"]):
            return (
                f"k3s has started no job for these settings (kubectl -n {HOME} describe helmchart {self._chart.name})"
            )
        reached = {entry["type"] for entry in job["status"].get("conditions", []) if entry["status"] == "True"}
        tried = pods(self._kube, HOME, job["spec"]["selector"]["matchLabels"])
        self._pod = max(tried, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
        container = self._container()
        failures = container.get("restartCount", 0) + job["status"].get("failed", 0)
        release = latest_release(self._kube, self._chart) if failures or "Complete" in reached else None
        gave_up = "Complete" not in reached and failures >= _TRIES and "waiting" in container.get("state", {})
        if "Failed" in reached or gave_up or (release and release.status == "failed"):
            raise self.failure("could not be installed")
        if "Complete" not in reached:
            return (self._pod and pod_trouble(self._pod)) or "its job has not finished"
        return f"its release is {release.status}" if release and release.status != "deployed" else None

    def _container(self) -> Object:
        return next(iter((self._pod or {}).get("status", {}).get("containerStatuses", [])), {})

    def _log(self) -> str:
        if not self._pod:
            return "(it has no pod)"
        container = self._container()
        earlier = "&previous=true" if container.get("restartCount") and "running" in container["state"] else ""
        path = f"/api/v1/namespaces/{HOME}/pods/{self._pod['metadata']['name']}/log?tailLines={_LOG_LINES}{earlier}"
        status, answer = self._kube.request("GET", path, expect=[0, *range(400, 600)])
        return str(answer).strip() if status == 200 else f"(it cannot be read: {message(answer)})"

    def failure(self, verdict: str) -> Failure:
        chart, release = self._chart, latest_release(self._kube, self._chart)
        said, steps = "", [f"kubectl -n {HOME} delete job {self._name}", "pulumi up"]
        # An interrupted job leaves its revision pending, which the next one marks as failed.
        if release and release.status in ("failed", "pending-install"):
            said = f"Helm said: {release.description}\n" if release.description else ""
            # The job will not touch a failed release. Without the failed revision's record it upgrades in place.
            steps.insert(0, f"kubectl -n {chart.namespace} delete secret {release.name}")
        return Failure(
            f"{chart.name} {chart.version} {verdict}. Nothing was uninstalled.\n{said}"
            f"The log of the job {self._name} ends:\n{indent(self._log(), '    ')}\n"
            f"To do without it, {chart.leave_out}. Otherwise mend the cause, and try again with:"
            + "".join(f"\n    {step}" for step in steps)
        )
