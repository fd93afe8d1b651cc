"""What every cluster meets, once each: a flushed firewall, an upgrade, a reboot, a restore, removals."""

import json
import re
from ipaddress import ip_address, ip_network

import pytest

from k3mesh.remote.keys import short_pin
from tests.lab.wait import until
from tests.scenarios.deployment import cluster_of, hosts

pytestmark = pytest.mark.lab

VIP = "192.0.2.100"
OLD, NEW = "v1.36.2+k3s1", "v1.37.2+k3s1"
SERVERS = ("server-1", "server-2", "server-3")
NODES = (*SERVERS, "agent-1", "agent-2")
STACK = cluster_of(
    "routine",
    lb=hosts("balancer", ("lb-1", 11)),
    server=hosts("server", ("server-1", 21), ("server-2", 22), ("server-3", 23)),
    agent=hosts("agent", ("agent-1", 31), ("agent-2", 32)),
)
STACK["endpoint"]["extraSans"] = ["100.64.0.7", "k8s.example.com"]
DISKS = {"server-1": "server", "server-3": "server/db"}
MOUNT = "mkdir -p /srv/disk/lost+found {0}; echo '/srv/disk {0} none bind' >> /etc/fstab; mount {0}"
LOG_IN = """import sys
from k3mesh.node.host import facts
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.access import Access, Keyring
from k3mesh.plan.mesh import Login
logins = {"host": Login(address="192.0.2.11", host_key=sys.argv[1])}
with Fleet(Access(keyring=Keyring(owner="", seed="", vm_key=""), logins=logins)) as fleet:
    print(fleet.attempt(logins, lambda name: fleet.call(name, facts.clock))[1].get("host", "logged in"))"""


def versions(site):
    return {site.out(name, "k3s --version").split()[2] for name in NODES}


def traefik_pods(site):
    listed = site.get("-n", "kube-system", "pods", "-l", "app.kubernetes.io/name=traefik")["items"]
    return {pod["metadata"]["uid"] for pod in listed}


def test_the_cluster_is_built(site):
    site.lab.use_stack(STACK)
    for host, folder in DISKS.items():
        site.lab.sh(host, MOUNT.format(f"/var/lib/rancher/k3s/{folder}"))
    site.up()
    assert site.ready_nodes() == set(NODES)
    for name in STACK["endpoint"]["extraSans"]:
        assert site.kubectl(f"--tls-server-name={name}", "get", "--raw", "/readyz") == "ok"


def test_an_rsa_key_can_be_pinned_by_its_fingerprint(site):
    def new_key(path):
        return " ".join(site.out("lb-1", f"ssh-keygen -q -t rsa -N '' -f {path}; cat {path}.pub").split()[:2])

    own, other = new_key("/etc/ssh/ssh_host_rsa_key"), new_key("/root/other")
    site.lab.sh("lb-1", "systemctl restart ssh")
    assert site.lab.run("python3", "-c", LOG_IN, short_pin(own)).stdout == "logged in\n"
    assert "is not the expected one" in site.lab.run("python3", "-c", LOG_IN, short_pin(other)).stdout


@pytest.mark.parametrize("flush", ["systemctl restart nftables", "systemctl stop nftables"])
def test_the_firewall_and_the_host_ports_come_back_by_themselves(site, flush):
    pods, address = traefik_pods(site), site.outputs()["nodes"]["agent-1"]["meshAddress"]
    for host in ("lb-1", "server-1", "agent-1"):
        site.lab.sh(host, f"nft add table inet witness; {flush}; ! nft list table inet witness")

    for host in ("lb-1", "server-1", "agent-1"):
        until(lambda host=host: site.lab.sh(host, "nft list table inet k3mesh"), 30, f"our table on {host}")
    until(lambda: site.is_open("lb-1", address, 80) and site.is_open("lb-1", address, 443), 30, "the host ports")
    assert not site.is_open(None, "192.0.2.31", 10250)
    assert traefik_pods(site) == pods


def test_a_bad_value_leaves_traefik_serving_and_its_revert_heals(site):
    pods = traefik_pods(site)
    site.set(ingress={"values": {"resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "2"}}}})
    said = site.failing_up()
    assert "Helm could not apply Traefik's settings" in said
    assert "must be less than or equal to cpu limit" in said
    site.set(ingress=None)
    site.up()
    assert traefik_pods(site) == pods


def test_an_upgrade_saves_a_snapshot_first(site):
    site.kubectl("create", "configmap", "before")
    with site.writing():
        site.set(version=NEW)
        said = site.up()
    assert "saved the snapshot before-upgrade-server-" in said
    assert "Join, upgrade and repair servers | 1 of 3 hosts done | server-2: restarting" in said
    assert "server-1, server-2, server-3: restart in turn, v1.36.2 to v1.37.2" in said
    assert "Next: k3mesh doctor --stack routine" in said
    assert versions(site) == {NEW}


def test_a_second_reboot_is_refused_while_one_runs(site):
    before = site.out("server-2", "cat /proc/sys/kernel/random/boot_id")
    with site.lab.popen("k3mesh", "reboot", "server-2") as first:
        assert "one at a time: server-2." in first.stdout.readline()
        assert "server-2: draining" in first.stdout.readline()
        second = site.lab.run("k3mesh", "reboot", "server-3", check=False)
        said = first.stdout.read()
        assert first.wait() == 0, said
    assert "The cluster is being changed by k3mesh reboot" in second.stderr
    node = site.get("node", "server-2")
    assert node["status"]["nodeInfo"]["bootID"] != before
    assert "unschedulable" not in node["spec"]


def test_that_snapshot_undoes_the_upgrade(site):
    identity = site.identity()
    site.kubectl("create", "configmap", "after")
    site.set(version=OLD)
    assert "record it with pulumi up --skip-preview" in site.pulumi("pulumi", "preview", succeeds=False)
    assert "run k3mesh restore --snapshot" in site.failing_up()
    (snapshot,) = re.findall(r"before-upgrade-\S+", site.lab.run("k3mesh", "snapshot", "download").stdout)

    restored = site.lab.run("k3mesh", "restore", "--snapshot", snapshot, "--yes", "--json")

    assert f"Every node goes back to {OLD}" in restored.stderr
    assert json.loads(restored.stdout)["restoredOn"] == "server-1"
    assert (versions(site), site.identity(), site.etcd_members("server-3")) == ({OLD}, identity, set(SERVERS))
    names = {item["metadata"]["name"] for item in site.get("configmaps")["items"]}
    assert names & {"before", "after"} == {"before"}
    assert snapshot in site.lab.run("k3mesh", "snapshot", "list").stdout
    site.lab.sh("server-2", "test -d /var/lib/rancher/k3s/server/db-before-*/tls")
    site.up("--refresh")


def test_an_agent_and_a_server_are_removed(site):
    site.run_web_pods("agent-2")
    with site.writing():
        with site.edit() as cluster:
            del cluster["pools"]["agent"]["hosts"]["agent-2"], cluster["pools"]["server"]["hosts"]["server-1"]
        assert "agent-2, server-1: drained, and cleared of k3s" in site.up()
    assert site.node_names() == {"server-2", "server-3", "agent-1"}
    assert site.etcd_members("server-2") == {"server-2", "server-3"}
    kept = site.out("server-1", "ls /var/lib/rancher/k3s/kept-*").split()
    assert {"token", "agent-token", "snapshots"} <= set(kept)
    site.lab.sh("agent-2", "! nft list ruleset | grep -E 'k3mesh|KUBE-|CNI-|FLANNEL'")


@pytest.mark.full
def test_pods_are_reached_on_a_server_that_a_restore_gives_another_pod_range(site):
    """server-3 joins again, and gets the range that server-1 has left."""

    def pod_range():
        return site.get("node", "server-3")["spec"]["podCIDR"]

    def addresses():
        listed = site.get("pods", "--all-namespaces", "--field-selector=spec.nodeName=server-3,status.phase=Running")
        return [ip_address(pod["status"]["podIP"]) for pod in listed["items"]]

    site.run_web_pods("server-3")
    before = pod_range()
    snapshot = site.lab.run("k3mesh", "snapshot", "save").stdout.strip()

    said = site.lab.run("k3mesh", "restore", "--snapshot", snapshot, "--yes")

    assert pod_range() != before
    assert "default/web-server-3" in said.stdout + said.stderr
    until(lambda: all(address in ip_network(pod_range()) for address in addresses()), 90, "the old pods to end")
    site.reconcile()
    site.up()
