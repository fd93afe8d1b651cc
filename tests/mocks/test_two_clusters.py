"""Two clusters in one program."""

import json
import re
from collections import Counter

import pulumi
import pulumi_kubernetes as k8s
import pytest

from k3mesh import Cluster, Credentials
from k3mesh.resources.hetzner import advice
from tests.mocks.engine import HCLOUD_TOKEN, SERVER, name_in, run
from tests.unit.layouts import HETZNER, SEGMENT, edited

# The same node names on the same segment, at addresses of their own.
NEIGHBOUR = json.loads(re.sub(r"192\.0\.2\.(\d+)", lambda ip: f"192.0.2.{int(ip[1]) + 100}", json.dumps(SEGMENT)))


def both(blue, green):
    def program():
        addresses = {}
        for name, spec in {"blue": blue, "green": green}.items():
            cluster = Cluster(name, spec, credentials=Credentials(hcloud_token=HCLOUD_TOKEN))
            k8s.core.v1.Namespace(f"{name}-app", opts=cluster.resource_options)
            addresses[name] = cluster.join_address
        return addresses

    return run(program)


def assert_apart(done):
    for name, resource in done.registered.items():
        cluster = name.partition("-")[0]
        assert cluster in ("blue", "green")
        assert all(other.startswith(cluster) for other in done.waits_for(resource)), name
        if resource.type.startswith(("hcloud:", "kubernetes:")):
            assert name_in(resource.request.provider).startswith(cluster)
    identifiers = [one.inputs["clusterIdentifier"] for one in done.of_type("pulumi:providers:kubernetes").values()]
    assert len(set(identifiers)) == len(identifiers) == 4
    assert done.outputs["blue"] != done.outputs["green"]
    for cluster, url in done.outputs.items():
        assert done.node("server-2", cluster).k3s["server"] == url


def test_at_hetzner_they_share_no_name_and_no_hook(monkeypatch):
    hooks = []
    monkeypatch.setattr(advice, "is_mocked", lambda: False)
    monkeypatch.setattr(pulumi, "ErrorHook", lambda name, _: hooks.append(name))
    monkeypatch.setattr(pulumi, "ResourceHookBinding", lambda **_: None)
    charts = {"rancher": "rancher.example.com", "hetznerVolumes": True}
    done = both(HETZNER | charts | {"name": "blue"}, HETZNER | charts | {"name": "green"})
    assert_apart(done)
    assert len(set(hooks)) == 2
    at_hetzner = [one for one in done.resources if one.type.startswith("hcloud:")]
    assert set(Counter((one.type, one.inputs["name"]) for one in at_hetzner).values()) == {1}
    assert all(one.name.startswith(one.inputs["labels"]["k3mesh.io/cluster"]) for one in at_hetzner)
    assert len(done.of_type(SERVER)) == 14


def test_on_one_segment_they_share_no_name_and_no_vrrp_router():
    done = both(SEGMENT, NEIGHBOUR)
    assert_apart(done)
    configs = (done.node("lb-1", cluster).files["/etc/k3mesh/keepalived.conf"] for cluster in done.outputs)
    assert len({re.search(r"virtual_router_id (\d+)", config)[1] for config in configs}) == 2
    with pytest.raises(LookupError, match=r"More than one online host is named lb-1\. Give its cluster"):
        done.node("lb-1")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"endpoint.vip": "192.0.2.100"}, "endpoint.vip: 192.0.2.100 is in both blue-mesh and green-mesh"),
        ({"pools.agent.hosts.agent-1": "192.0.2.31"}, "agent-1.address: 192.0.2.31 is in both"),
    ],
)
def test_a_shared_host_or_vip_is_refused(changes, words):
    with pytest.raises(pulumi.RunError, match=words):
        both(SEGMENT, edited(NEIGHBOUR, changes))


def test_behind_another_jump_host_the_same_addresses_are_other_machines():
    elsewhere = edited(SEGMENT, {f"pools.{pool}.jump": "gate.example.com" for pool in SEGMENT["pools"]})
    assert set(both(SEGMENT, elsewhere).outputs.values()) == {"https://192.0.2.100:6443"}
