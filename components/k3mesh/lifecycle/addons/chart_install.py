"""Wait for the outcome of a chart's install or upgrade."""

import json
import time
from textwrap import indent

from k3mesh.kube.client import Kube, Object, true_conditions
from k3mesh.kube.helm import Release, job_path, latest_release
from k3mesh.kube.helm_watch import ReleaseFailed, ReleaseWatch
from k3mesh.kube.rollout import container_status, log_end, newest_pod, pod_trouble, unfinished_rollout
from k3mesh.phases.jobs import InstallJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.charts.chart import HOME, Chart
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress, wait_for

# A job tries up to 1000 times. This many take over a minute, which outlasts a hiccup in DNS or a webhook.
_TRIES = 4
# On a revision's record, once its pods have been seen ready.
_SEEN_READY = "k3mesh.io/seen-ready"
_SECOND_LOOK_SECONDS = 30


def run(fleet: Fleet, job: InstallJob) -> Outcome:
    note = await_chart(Kube(fleet, job.access.logins), job.chart, job.revision, job.values, job.offline)
    return Outcome(notes=(note,) if note else ())


def await_chart(kube: Kube, chart: Chart, revision: str, values: Object, offline: int = 0) -> str | None:
    """A revision that once worked and has fallen ill since is only a note: this run may be the fix."""
    deadline = time.monotonic() + chart.seconds
    await_release(kube, chart, revision, values)
    release, why = latest_release(kube, chart), f"See why with: kubectl -n {chart.namespace} describe pods"
    if release and _SEEN_READY in release.secret["metadata"].get("annotations", {}):
        seen = wait_for(lambda: unfinished_rollout(kube, chart, offline), min(_SECOND_LOOK_SECONDS, chart.seconds))
        return seen and f"{chart.name} was not changed by this run, and is not ready: {seen}. {why}"
    if seen := wait_for(lambda: unfinished_rollout(kube, chart, offline), deadline - time.monotonic()):
        raise Failure(
            f"{chart.name} {chart.version} is installed, but not ready after {chart.seconds} s: {seen}. "
            f"{why}\nThe next pulumi up waits for it again."
        )
    if release:
        kube.request("PATCH", release.path, {"metadata": {"annotations": {_SEEN_READY: "true"}}}, expect=[404, 500])
    progress(chart.name, f"{chart.version} is installed")
    return None


def await_release(kube: Kube, chart: Chart, revision: str, values: Object) -> None:
    install = _Install(kube, chart, revision, values)
    progress(chart.name, f"waiting for the job that installs {chart.version}")
    if seen := wait_for(install.obstacle, chart.seconds):
        raise install.failure(f"was not installed in {chart.seconds} s: {seen}")


class _Install:
    def __init__(self, kube: Kube, chart: Chart, revision: str, values: Object) -> None:
        self._kube, self._chart, self._revision, self._values = kube, chart, revision, values
        self._name = f"helm-install-{chart.name}"
        self._watch = ReleaseWatch(kube, chart.name, chart.namespace, self._is_wanted)
        self._job: Object = {}
        self._pod: Object | None = None

    def _is_wanted(self, release: Release) -> bool:
        """One that this job made may also have the values of a HelmChartConfig of the user's."""
        same_chart = release.chart_version.lstrip("v") == self._chart.version.lstrip("v")
        made, started = (item["metadata"]["creationTimestamp"] for item in (release.secret, self._job))
        return bool((same_chart and release.values == self._values) or made >= started)

    def obstacle(self) -> str | None:
        job, self._pod = self._kube.get(job_path(self._chart.name)), None
        if not job or "deletionTimestamp" in job["metadata"] or self._revision not in json.dumps(job["spec"]):
            return (
                f"k3s has started no job for these settings (kubectl -n {HOME} describe helmchart {self._chart.name})"
            )
        self._job, self._pod = job, newest_pod(self._kube, HOME, job["spec"]["selector"]["matchLabels"])
        try:
            seen = self._watch.obstacle(job)
        except ReleaseFailed as failed:
            raise self.failure("could not be installed", failed.release) from None
        if "Complete" in true_conditions(job) or self._watch.is_trying_again:
            return seen
        container = container_status(self._pod)
        failures = container.get("restartCount", 0) + job["status"].get("failed", 0)
        if "Failed" in true_conditions(job) or (failures >= _TRIES and "waiting" in container.get("state", {})):
            failure = self.failure("could not be installed")
            # Or the next run would meet the same count of failures, and minutes of back-off.
            self._watch.run_job_again()
            raise failure
        return (self._pod and pod_trouble(self._pod)) or "its job has not finished"

    def failure(self, verdict: str, release: Release | None = None) -> Failure:
        chart, said = self._chart, f"Helm said: {release.description}\n" if release and release.description else ""
        return Failure(
            f"{chart.name} {chart.version} {verdict}. Nothing was uninstalled.\n{said}"
            f"The log of the job {self._name} ends:\n{indent(log_end(self._kube, self._pod), '    ')}\n"
            f"To do without it, {chart.leave_out}. Otherwise fix the cause, and run pulumi up: it tries again."
        )
