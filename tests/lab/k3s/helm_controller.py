"""Keeps one Job for each HelmChart. It never looks at how an install went, so a chart's status does not say."""

import hashlib
import json

from . import helm_crds, helm_jobs
from .objects import Rejected, holds, marked, new
from .process import Failure, log

_FINALIZER = "wrangler.cattle.io/on-helm-chart-remove"
_UNMANAGED = "helmcharts.helm.cattle.io/unmanaged"
_APPLIED = "objectset.rio.cattle.io/applied"


def reconcile(objects):
    charts = objects.list(helm_crds.VERSION, "HelmChart")
    if not charts:
        return
    configs = {_place(item): item for item in objects.list(helm_crds.VERSION, "HelmChartConfig")}
    jobs = {_place(item): item for item in objects.list("batch/v1", "Job", labels=helm_jobs.LABEL)}
    for chart in filter(_is_managed, charts):
        try:
            _follow(objects, chart, configs.get(_place(chart), {}), jobs)
        except Failure as error:
            log(f"error syncing HelmChart {'/'.join(_place(chart))}: {error}", "error")


def _place(item):
    return item["metadata"]["namespace"], item["metadata"]["name"]


def _is_managed(chart):
    spec = chart.get("spec", {})
    return (spec.get("chart") or spec.get("chartContent")) and _UNMANAGED not in chart["metadata"].get(
        "annotations", {}
    )


def _follow(objects, chart, config, jobs):
    if helm_jobs.action_of(chart) == "install":
        objects.set_finalizer(chart, _FINALIZER, True)
        _keep_job(objects, chart, config, jobs)
    elif _FINALIZER in chart["metadata"].get("finalizers", []) and _uninstalled(objects, chart, jobs):
        objects.delete(helm_jobs.role_binding(chart))  # the garbage collector takes the rest
        objects.set_finalizer(chart, _FINALIZER, False)


def _uninstalled(objects, chart, jobs):
    if install := jobs.get((chart["metadata"]["namespace"], helm_jobs.job_name(chart, "install"))):
        objects.delete(install)
    try:
        job = _keep_job(objects, chart, {}, jobs)
    except Rejected as error:
        if "because it is being terminated" in str(error):  # its namespace
            return True
        raise
    if finished := job["status"].get("succeeded"):
        objects.delete(job)
    return finished


def _keep_job(objects, chart, config, jobs):
    """A Job is replaced when its pod's template changes, which holds the hash of the values. A deleted one returns."""
    namespace = chart["metadata"]["namespace"]
    secrets = [objects.find(new("v1", "Secret", name, namespace)) for name in helm_jobs.watched_secrets(chart, config)]
    wanted, needs = helm_jobs.plan(chart, config, filter(None, secrets))
    identity = [wanted["spec"]["template"], chart["metadata"]["uid"]]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    job = jobs.get(_place(wanted))
    if not job or job["metadata"].get("annotations", {}).get(_APPLIED) != digest:
        objects.delete(wanted)
        for item in needs:
            objects.put(item, before={"data": (objects.find(item) or {}).get("data")} if "data" in item else None)
        job = objects.create(marked(wanted, annotations={_APPLIED: digest}))
    elif job["spec"]["backoffLimit"] != wanted["spec"]["backoffLimit"]:
        objects.patch(job, {"spec": {"backoffLimit": wanted["spec"]["backoffLimit"]}})
    message = f"Applying HelmChart using Job {'/'.join(_place(job))}"
    created = {"type": "JobCreated", "status": "True", "reason": "Job created", "message": message}
    status = {"jobName": job["metadata"]["name"], "conditions": [created, {"type": "Failed", "status": "False"}]}
    if not holds(chart.get("status"), status):
        objects.patch(chart, {"status": status}, part="/status")
    return job
