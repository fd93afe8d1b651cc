"""A rolling restart goes on to the next node only once this one's pods serve again."""

from itertools import count
from types import SimpleNamespace

import pytest

from k3mesh.kube import ready_pods
from k3mesh.remote import report


def pod(name, ready, probed=True):
    return {
        "metadata": {"namespace": "default", "name": name},
        "spec": {"containers": [{"readinessProbe": {}} if probed else {}]},
        "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
    }


@pytest.fixture
def seconds_waited(monkeypatch):
    def restart(pods_at):
        """`pods_at(second)` lists the pods; the restart is at second 0."""
        ticks, clock = count(), SimpleNamespace(now=-1)
        clock.monotonic = lambda: clock.now
        clock.sleep = lambda _: setattr(clock, "now", next(ticks))
        for module in (ready_pods, report):
            monkeypatch.setattr(module, "time", clock)
        with ready_pods.until_pods_are_back(SimpleNamespace(items=lambda _: pods_at(clock.now)), "web-1"):
            clock.sleep(None)
        return clock.now

    return restart


def test_it_waits_for_a_pod_that_is_reported_unready_only_after_a_moment(seconds_waited):
    assert seconds_waited(lambda second: [pod("app", not 2 <= second < 9), pod("broken", False)]) == 9


def test_a_sidecars_probe_counts(seconds_waited):
    spec = {"containers": [{}], "initContainers": [{"startupProbe": {}}]}
    assert seconds_waited(lambda second: [pod("app", not 0 <= second < 7) | {"spec": spec}]) == 7


def test_it_does_not_wait_where_no_pod_has_a_probe(seconds_waited):
    assert seconds_waited(lambda _: [pod("app", True, probed=False)]) == 0


def test_a_pod_that_stays_unready_is_named_and_does_not_stop_the_run(seconds_waited, capsys):
    assert seconds_waited(lambda second: [pod("app", second < 0)]) == 120
    assert "not ready again: default/app" in capsys.readouterr().err
