"""The waits for a chart, against an API that shows what the lab cannot: stale jobs, real releases, unready pods."""

import base64
import gzip
import json

import pytest

from k3mesh.phases.claim import claim
from k3mesh.phases.install import await_chart
from k3mesh.phases.report import Failure
from k3mesh.plan.charts import Chart

CHART = Chart(name="app", repo="https://example.com", version="1.0.0", namespace="apps", seconds=0, leave_out="drop it")
CRASHING = {"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}


class Api:
    """Objects by the word for their kind in a path."""

    def __init__(self, **objects):
        self.objects, self.posted = objects, []

    def get(self, path):
        return self.objects.get(path.split("/")[-2])

    def items(self, path):
        return self.objects.get(path.partition("?")[0].rpartition("/")[2], [])

    def request(self, method, path, body=None, expect=()):
        self.posted += [body] if body else []
        return 200, "the log's last line"


def job(condition=None, mounts="app-values-new"):
    spec = {
        "selector": {"matchLabels": {"job": "1"}},
        "template": {"spec": {"volumes": [{"secret": {"name": mounts}}]}},
    }
    return {"metadata": {}, "spec": spec, "status": {"conditions": [{"type": condition, "status": "True"}]}}


def release(version, status):
    packed = base64.b64encode(gzip.compress(json.dumps({"info": {"description": "the hook failed"}}).encode()))
    metadata = {"name": f"sh.helm.release.v1.app.v{version}", "labels": {"version": str(version), "status": status}}
    return {"metadata": metadata, "data": {"release": base64.b64encode(packed).decode()}}


def pod(container):
    return {"metadata": {"name": "pod-1", "creationTimestamp": "0"}, "status": {"containerStatuses": [container]}}


def workload(of="app", **status):
    metadata = {"name": "web", "generation": 2, "annotations": {"meta.helm.sh/release-name": of}}
    return {"metadata": metadata, "spec": {"replicas": 2, "selector": {}}, "status": {"observedGeneration": 2} | status}


def verdict(offline=0, **objects):
    try:
        await_chart(Api(**objects), CHART, "app-values-new", offline)
    except Failure as failure:
        return str(failure)
    return "installed"


def test_only_the_job_for_these_settings_counts():
    assert verdict(jobs=job("Complete")) == "installed"
    assert "no job for these settings" in verdict(jobs=job("Complete", mounts="app-values-old"))
    assert "its job has not finished" in verdict(jobs=job())


def test_a_job_that_keeps_crashing_fails_with_its_log_and_no_advice_to_touch_the_release():
    said = verdict(jobs=job(), pods=[pod(CRASHING)], secrets=[release(1, "deployed")])
    assert "could not be installed" in said
    assert "the log's last line" in said
    assert "delete job helm-install-app" in said
    assert "delete secret" not in said


def test_a_failed_release_fails_even_if_its_job_says_otherwise():
    said = verdict(jobs=job("Complete"), secrets=[release(10, "failed"), release(9, "deployed")])
    assert "Helm said: the hook failed" in said
    assert "kubectl -n apps delete secret sh.helm.release.v1.app.v10" in said


def test_the_new_pods_must_be_ready_too():
    def rolled(**status):
        return verdict(jobs=job("Complete"), deployments=[workload(**status)], pods=[pod(CRASHING)])

    assert rolled(replicas=2, updatedReplicas=2, availableReplicas=2) == "installed"
    assert rolled(of="another release") == "installed"
    assert "0 of 2 pods ready (pod-1: CrashLoopBackOff)" in rolled(replicas=3, updatedReplicas=1, availableReplicas=2)


def test_an_offline_node_is_not_waited_for():
    daemons = [workload(desiredNumberScheduled=3, numberAvailable=2, updatedNumberScheduled=3)]
    assert "2 of 3" in verdict(jobs=job("Complete"), daemonsets=daemons)
    assert verdict(offline=1, jobs=job("Complete"), daemonsets=daemons) == "installed"


@pytest.mark.parametrize("theirs", [{"secrets": [release(1, "deployed")]}, {"helmcharts": {"metadata": {}}}])
def test_somebody_elses_install_is_not_taken_over(theirs):
    with pytest.raises(Failure, match=r"already installed.*To keep it, drop it"):
        claim(Api(**theirs), CHART)


def test_our_own_install_is_adopted():
    ours = {"metadata": {"labels": {"app.kubernetes.io/managed-by": "k3mesh"}}}
    claim(api := Api(helmcharts=ours, secrets=[release(1, "deployed")]), CHART)
    assert [body["metadata"]["name"] for body in api.posted] == ["apps"]
