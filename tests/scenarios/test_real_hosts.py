"""What hosts do by themselves outside a lab: needrestart, an HTTP proxy, and running while they are listed offline."""

import pytest

from tests.lab.wait import until
from tests.scenarios import doctor_faults, web
from tests.scenarios.deployment import cluster_of, hosts, pod

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "192.0.2.100"
CLUSTER = cluster_of(
    "real",
    lb=hosts("balancer", ("lb-1", 11), ("lb-2", 12)),
    server=hosts("server", ("server-1", 21)),
    agent=hosts("agent", ("agent-1", 31), ("agent-2", 32)),
)
# Nothing listens there, so whatever is sent to the proxy fails.
PROXY = "HTTP_PROXY=http://127.0.0.1:9\nHTTPS_PROXY=http://127.0.0.1:9\nNO_PROXY=127.0.0.0/8,.corp.example\n"
# As an upgrade does: a new file takes the old one's name.
UPGRADE = (
    "for file in /usr/sbin/haproxy /usr/sbin/keepalived /usr/bin/wireguard*; do cp -a $file /new; mv /new $file; done"
)


def no_proxy(site, host, unit):
    environment = site.out(host, f"cat /proc/$(systemctl show -P MainPID {unit})/environ").split("\0")
    return [entry for entry in environment if entry.startswith("NO_PROXY=")]


def test_behind_a_proxy_the_clusters_own_addresses_are_added_to_the_owners_no_proxy(site):
    site.lab.use_stack(CLUSTER, systems={"lb-2": "debian-13", "agent-2": "debian-13"})
    for host, unit in (("server-1", "k3s"), ("agent-2", "k3s-agent")):
        site.lab.sh(host, f"cat > /etc/default/{unit}", input=PROXY)
    site.up()

    ours = f"10.44.0.0/16,10.42.0.0/16,10.43.0.0/16,{VIP}"
    assert no_proxy(site, "server-1", "k3s") == [f"NO_PROXY=127.0.0.0/8,.corp.example,{ours}"]
    assert no_proxy(site, "agent-1", "k3s-agent") == []
    site.lab.sh("agent-2", "sed -i s/corp/home/ /etc/default/k3s-agent; systemctl restart k3s-agent")
    assert no_proxy(site, "agent-2", "k3s-agent") == [f"NO_PROXY=127.0.0.0/8,.home.example,{ours}"]


@pytest.mark.parametrize("balancer", ["lb-1", "lb-2"])
def test_needrestart_leaves_the_balancers_and_the_tunnel_alone(site, balancer):
    site.lab.sh(balancer, f"apt-get install -yqq needrestart; {UPGRADE}", timeout=180)
    before = site.process_starts(balancer)
    deferred = site.out(balancer, "needrestart -l -r a").partition("being deferred")[2]
    assert site.process_starts(balancer) == before
    assert [unit for unit in ("k3mesh-haproxy", "k3mesh-keepalived", "wg-quick@k3mesh") if unit not in deferred] == []

    if balancer == "lb-2":
        site.lab.sh(balancer, "mv /etc/needrestart/conf.d/k3mesh-haproxy.conf /; needrestart -l -r a")
        site.lab.sh(balancer, "mv /k3mesh-haproxy.conf /etc/needrestart/conf.d")
        assert site.process_starts(balancer) != before


def test_an_offline_node_that_runs_takes_no_traffic_and_no_pods_and_is_reported(site):
    dns_pods = ("pods", "-n", "kube-system", "-l", "k8s-app=kube-dns")
    offline = next(
        item["spec"]["nodeName"] for item in site.get(*dns_pods)["items"] if "agent" in item["spec"]["nodeName"]
    )
    with site.edit() as cluster:
        cluster["offline"] = [offline]
        cluster["pools"]["agent"]["hosts"]["agent-3"] = {"address": "192.0.2.33"}
    assert f"{offline}: It is listed in offline, but answers in the mesh" in site.up()

    web.run_mirror(site, "agent-3")
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    assert all(web.fetch(site, f"http://{VIP}", web.MIRROR) for _ in range(24))
    site.apply(pod("choosy", nodeSelector={"kubernetes.io/hostname": offline}))
    until(lambda: "were unschedulable" in str(site.get("pod", "choosy")["status"]), 30, "the scheduler's refusal")
    doctor_faults.await_findings(site, [("offline-running", [offline])])

    site.set(offline=None)
    site.up()
    site.patiently("wait", "--for=condition=Ready", "--timeout=60s", "pod/choosy")
    assert f"server {offline} " in site.out("lb-1", "cat /etc/k3mesh/haproxy.cfg")
    doctor_faults.await_findings(site, [])


def test_up_fails_when_a_node_gets_no_answer_from_dns(site):
    fault = doctor_faults.FAULTS["a node that gets no answer from DNS"]
    fault.inject(site)
    doctor_faults.await_findings(site, list(fault.findings.items()))
    site.set(drainTimeout=200)
    assert "does not resolve at 10.43.0.10 from agent-1 (" in site.failing_up()
    fault.fix(site)
    site.up()
