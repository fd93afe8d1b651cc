"""Installing Cilium and waiting for it, against an API that shows what guests are too slow for."""

from types import SimpleNamespace

import pytest

from k3mesh.lifecycle.cni import cilium, cilium_pods
from k3mesh.remote.report import Failure
from k3mesh.render.cilium import VERSION
from tests.unit.layouts import SEGMENT, edited
from tests.unit.made_up_facts import job_of

NODES = ["server-1", "server-2", "server-3", "agent-1", "agent-2"]


def conditions(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}


def pod(node, ready=True, version="1.20.5"):
    container = {"restartCount": 0, "state": {"running": {}}}
    return {
        "metadata": {"name": f"cilium-{node}", "annotations": {VERSION: version}},
        "spec": {"nodeName": node},
        "status": {"phase": "Running", "containerStatuses": [container], **conditions(ready)},
    }


class Api:
    def __init__(self):
        self.agents, self.operators = {name: pod(name) for name in NODES}, [pod("server-1")]
        self.ready, self.written, self.deleted = dict.fromkeys(NODES, True), {}, []
        self.status = {
            "cilium": {"updatedNumberScheduled": 5},
            "cilium-operator": {"replicas": 1, "updatedReplicas": 1},
        }
        self.on_look = lambda: None

    def get(self, path):
        if path.endswith("/v1"):
            return {"kind": "APIResourceList"}
        status = self.status.get(path.rpartition("/")[2]) if "/apps/" in path else None
        return status and {"metadata": {"generation": 2}, "status": {"observedGeneration": 2} | status}

    def items(self, path):
        if "k8s-app" in path:
            self.on_look()
            return list(self.agents.values())
        return self.operators if "operator" in path else []

    def nodes(self):
        return {name: {"status": conditions(ready)} for name, ready in self.ready.items()}

    def put(self, path, manifest):
        self.written[manifest["kind"]] = manifest

    def request(self, method, path, body=None, expect=()):
        self.deleted += [path] if method == "DELETE" else []
        return 200, "the log's last line"


@pytest.fixture
def api(monkeypatch):
    api = Api()
    monkeypatch.setattr(cilium, "Kube", lambda *_: api)
    monkeypatch.setattr(cilium, "await_release", lambda *_: None)
    monkeypatch.setattr(cilium_pods, "_POD_SECONDS", 0)
    return api


def verdict(**changes):
    try:
        cilium.run(SimpleNamespace(), job_of(edited(SEGMENT, {"cni": "cilium", **changes})))
    except Failure as failure:
        return str(failure)
    return "installed"


def test_the_chart_bootstraps_and_is_never_uninstalled(api):
    assert verdict(**{"cilium.values.tls.ca.key": "hidden"}) == "installed"
    spec = api.written["HelmChart"]["spec"]
    assert (spec["bootstrap"], spec["failurePolicy"]) == (True, "abort")
    assert "hidden" not in str(spec)
    (old_values,) = api.deleted
    assert old_values.endswith(f"metadata.name!%3D{spec['valuesSecrets'][0]['name']}")


def test_a_stalled_rollout_does_not_count_as_the_step_between(api):
    api.agents["agent-1"] = pod("agent-1", version="1.18.17")
    assert "would skip a minor version from 1.18.17" in verdict()
    assert not api.written
    assert verdict(offline="agent-1") == "installed"


def test_every_online_node_needs_a_ready_agent_with_the_new_settings(api):
    api.status["cilium"] = {"updatedNumberScheduled": 3}
    assert "3 of 5 agents have the new settings" in verdict()
    api.status["cilium"] = {"updatedNumberScheduled": 5, "observedGeneration": 1}
    assert "0 of 5 agents" in verdict()
    api.agents["agent-2"] = pod("agent-2", ready=False)
    assert "does not run on agent-2" in verdict()


def test_an_operator_of_the_old_settings_is_not_enough(api):
    api.status["cilium-operator"] = {"replicas": 2, "updatedReplicas": 1}
    api.operators.append(pod("server-2", ready=False))
    assert "its operator is not ready" in verdict()


def test_a_dead_node_that_stalls_the_rollout_does_not_block_its_own_removal(api):
    api.status["cilium"], api.ready["gone-1"] = {"updatedNumberScheduled": 1}, False
    assert verdict() == "installed"


def test_a_crashing_agent_fails_the_run_with_its_log_only_if_it_crashes_again(api, monkeypatch):
    api.agents["agent-1"] = pod("agent-1", ready=False)
    container = api.agents["agent-1"]["status"]["containerStatuses"][0]
    container |= {"restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    assert "no progress" in verdict()
    api.on_look = lambda: container.update(restartCount=container["restartCount"] + 1)
    said = verdict()
    assert "cilium-agent-1 keeps exiting on agent-1. Nothing was uninstalled." in said
    assert "the log's last line" in said
