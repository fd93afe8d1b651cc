"""The waits for a chart, against an API that shows what the lab cannot: stale jobs, real releases, unready pods."""

import base64
import gzip
import json

import pytest

from k3mesh.kube import helm_watch
from k3mesh.lifecycle.addons.chart_install import await_chart
from k3mesh.lifecycle.addons.chart_ownership import claim
from k3mesh.plan.charts.chart import Chart
from k3mesh.remote.report import Failure

CHART = Chart(name="app", repo="https://example.com", version="1.0.0", namespace="apps", seconds=0, leave_out="drop it")
VALUES = {"replicas": 2}
CRASHING = {"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}


class Api:
    """Objects by the word for their kind in a path."""

    def __init__(self, **objects):
        self.objects, self.posted, self.deleted = objects, [], []

    def get(self, path):
        return self.objects.get(path.split("/")[-2])

    def items(self, path):
        return self.objects.get(path.partition("?")[0].rpartition("/")[2], [])

    def request(self, method, path, body=None, expect=()):
        self.posted += [body] if body else []
        self.deleted += [path.partition("?")[0].rpartition("/")[2]] if method == "DELETE" else []
        return 200, "the log's last line"


def job(condition=None, mounts="app-values-new"):
    spec = {
        "selector": {"matchLabels": {"job": "1"}},
        "template": {"spec": {"volumes": [{"secret": {"name": mounts}}]}},
    }
    return {
        "metadata": {"creationTimestamp": "5"},
        "spec": spec,
        "status": {"conditions": [{"type": condition, "status": "True"}]},
    }


def release(version, status, values=VALUES, said="the hook failed", **metadata):
    record = {"info": {"description": said}, "config": values, "chart": {"metadata": {"version": "v1.0.0"}}}
    packed = base64.b64encode(gzip.compress(json.dumps(record).encode()))
    metadata = {"name": f"app.v{version}", "namespace": "apps", "creationTimestamp": "1"} | metadata
    metadata["labels"] = {"version": str(version), "status": status}
    return {"metadata": metadata, "data": {"release": base64.b64encode(packed).decode()}}


def pod(container):
    return {"metadata": {"name": "pod-1", "creationTimestamp": "0"}, "status": {"containerStatuses": [container]}}


def workload(of="app", **status):
    metadata = {"name": "web", "generation": 2, "annotations": {"meta.helm.sh/release-name": of}}
    return {"metadata": metadata, "spec": {"replicas": 2, "selector": {}}, "status": {"observedGeneration": 2} | status}


def verdict(offline=0, **objects):
    try:
        note = await_chart(
            Api(**{"secrets": [release(1, "deployed")]} | objects), CHART, "app-values-new", VALUES, offline
        )
    except Failure as failure:
        return str(failure)
    return note or "installed"


def test_only_the_job_for_these_settings_counts():
    assert verdict(jobs=job("Complete")) == "installed"
    assert "no job for these settings" in verdict(jobs=job("Complete", mounts="app-values-old"))
    assert "its job has not finished" in verdict(jobs=job())


def test_a_job_that_keeps_crashing_fails_with_its_log():
    said = verdict(jobs=job(), pods=[pod(CRASHING)])
    assert "could not be installed" in said
    assert "the log's last line" in said


def test_a_job_that_ended_well_counts_only_if_its_values_were_deployed():
    assert "does not have these settings" in verdict(jobs=job("Complete"), secrets=[release(1, "deployed", {})])
    with_the_users_own = release(1, "deployed", {"more": 1}, creationTimestamp="6")
    assert verdict(jobs=job("Complete"), secrets=[with_the_users_own]) == "installed"


def test_a_job_that_did_nothing_is_run_again(monkeypatch):
    monkeypatch.setattr(helm_watch, "_IDLE_SECONDS", 0)
    api = Api(secrets=[release(1, "deployed")])
    helm_watch.ReleaseWatch(api, "app", "apps", lambda _: False).obstacle(job("Complete"))
    assert api.deleted == ["helm-install-app"]


def test_a_failed_release_is_tried_once_more_and_its_deployed_revision_stays():
    api = Api(secrets=[release(9, "deployed"), release(10, "failed"), release(11, "failed")])
    watch = helm_watch.ReleaseWatch(api, "app", "apps", lambda _: True)
    assert watch.obstacle(job("Complete"))
    assert api.deleted == ["app.v11", "app.v10", "helm-install-app"]
    with pytest.raises(helm_watch.ReleaseFailed):
        watch.obstacle(job("Complete"))


def test_a_hand_edit_gives_way_to_the_upgrade():
    said = 'Apply failed with 1 conflict: conflict with "kubectl-edit" using apps/v1: .spec.replicas'
    edited = [workload(), workload(of="another release")]
    for item in edited:
        item["metadata"]["managedFields"] = [{"manager": "helm"}, {"manager": "kubectl-edit"}]
    api = Api(secrets=[release(2, "failed", said=said)], deployments=edited)
    helm_watch.ReleaseWatch(api, "app", "apps", lambda _: True).obstacle(job())
    assert api.posted == [{"metadata": {"managedFields": [{"manager": "helm"}]}}]


def test_a_release_that_once_was_ready_does_not_fail_a_run_that_leaves_it_alone():
    api = Api(jobs=job("Complete"), secrets=[release(1, "deployed")])
    await_chart(api, CHART, "app-values-new", VALUES)
    (mark,) = api.posted
    ill = {"jobs": job("Complete"), "deployments": [workload()]}
    assert "is installed, but not ready" in verdict(**ill)
    assert "not changed by this run" in verdict(**ill, secrets=[release(1, "deployed", **mark["metadata"])])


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
