"""Where the cluster's DNS is, where it may run, and the query that tries it."""

import socket
import threading

import pytest

from k3mesh.node.network import pod_network
from k3mesh.plan import plan_settings
from k3mesh.render.packaged import coredns_patch
from tests.unit.layouts import HETZNER, edited, hosts

SIX = hosts("agent", six_1="2001:db8:5::20", both_1={"address": ["198.51.100.20", "2001:db8:5::21"]})
MIXED = edited(HETZNER, {"pools.far": SIX})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("10.43.0.10", "kubernetes.default.svc.cluster.local")),
        (
            {"network.serviceCidr": "10.9.0.0/16", "k3s.cluster-domain": "k8s"},
            ("10.9.0.10", "kubernetes.default.svc.k8s"),
        ),
        ({"k3s.cluster-dns": "10.43.0.53"}, ("10.43.0.53", "kubernetes.default.svc.cluster.local")),
        ({"k3s.disable": "coredns"}, None),
    ],
)
def test_the_address_and_the_name_follow_the_settings(changes, expected):
    dns = plan_settings(edited(HETZNER, changes)).k3s.dns
    assert (dns and (dns.address, dns.name)) == expected


def test_coredns_and_helms_jobs_are_kept_off_an_ipv6_only_node():
    plan = plan_settings(MIXED)
    marked = {name: (node.labels, node.taints) for name, node in plan.k3s.nodes.items() if node.labels or node.taints}
    assert marked == {"six-1": ({"k3mesh.io/ipv6-only": "true"}, ("k3mesh.io/ipv6-only=true:PreferNoSchedule",))}
    affinity = coredns_patch(plan.addons)["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    assert affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "k3mesh.io/ipv6-only", "operator": "DoesNotExist"}]}
    ]
    assert coredns_patch(plan_settings(HETZNER).addons)["spec"] == {"replicas": 2}


def test_one_node_with_ipv4_gets_the_only_pod():
    pools = {"lb": HETZNER["pools"]["lb"], "server": HETZNER["pools"]["server"] | {"count": 1}}
    addons = plan_settings(HETZNER | {"pools": pools | {"far": hosts("agent", six_1="2001:db8:5::20")}}).addons
    assert (addons.dns_replicas, addons.dns_needs_ipv4) == (1, True)


@pytest.mark.parametrize(
    ("replies", "fault"),
    [
        (lambda count: b"\x81\x80\0\1\0\1", None),
        (lambda count: b"\x81\x83\0\1\0\0", "no address (DNS response code 3) for 8 of 8 queries"),
        (lambda count: count > 2 and b"\x81\x80\0\1\0\1", "no answer for 2 of 8 queries"),
    ],
)
def test_one_pod_that_fails_behind_the_service_is_noticed(monkeypatch, replies, fault):
    def serve():
        order = {}
        while (asked := server.recvfrom(512))[0]:
            assert asked[0][12:] == b"\1a\5local\0\0\1\0\1"
            if reply := replies(order.setdefault(asked[1], len(order) + 1)):
                server.sendto(asked[0][:2] + reply, asked[1])

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setattr(pod_network, "_DNS_PORT", server.getsockname()[1])
        (thread := threading.Thread(target=serve)).start()
        try:
            assert pod_network.lookup_fault("127.0.0.1", "a.local", 2) == fault
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()
