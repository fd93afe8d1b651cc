"""stacks/Pulumi.hybrid.yaml: Hetzner's double, and agents that are IPv4-only, IPv6-only, or behind NAT."""

import json
import re
import time

import pytest

from tests.lab.wait import until
from tests.scenarios.deployment import new_private_key

pytestmark = pytest.mark.lab

STACK = "hybrid"
BALANCERS = ("lb-1", "lb-2")
SERVERS = ("server-1", "server-2", "server-3")
OUTSIDE = ("four-1", "six-1", "mapped-1", "nuc-1", "nuc-2", "home-1")
NODES = (*SERVERS, "web-1", *OUTSIDE)


def holder(hetzner):
    return (hetzner.holder("hybrid-ipv4") or "").removeprefix("hybrid-")


def other(balancer):
    return next(name for name in BALANCERS if name != balancer)


def test_a_sold_out_type_is_named_with_the_edit(site, hetzner):
    hetzner.sell_out("cpx22", "nbg1")
    said = site.failing_up()
    assert "Hetzner has no cpx22 in nbg1 for hybrid-web-1. Change pools.web.type or location" in said
    with site.edit() as cluster:
        cluster["pools"]["web"]["type"] = "cpx32"


def test_new_vms_can_still_be_verified_after_a_preflight_that_failed(site, hetzner):
    site.lab.kill("six-1")
    said = site.failing_up()
    assert "six-1: SSH to 2001:db8:5::20 failed" in said
    assert "server-1: debian 12" in said
    site.lab.boot("six-1")


def test_a_link_that_drops_full_size_packets_is_found_with_the_mtu_that_works(site, hetzner):
    site.lab.faults.limit_mtu("four-1", 1400)
    said = site.failing_up()
    assert "four-1 and server-1" in said
    # WireGuard over IPv4 adds 60 bytes and pads to 16.
    assert re.search(r"Set network.mtu: (\d+)", said)[1] == "1328"
    site.set(network={"mtu": 1328})


def test_up_resumes_to_a_working_cluster_with_nothing_orphaned(site, hetzner):
    with site.edit() as cluster:
        cluster["pools"]["cloud"]["airgapImages"] = True
    said = site.up()

    assert site.ready_nodes() == set(NODES)
    assert set(hetzner.state()["servers"]) == {f"hybrid-{name}" for name in (*BALANCERS, *SERVERS, "web-1")}
    assert site.outputs()["floatingIp"] == hetzner.state()["floating_ips"]["hybrid-ipv4"]["ip"]
    assert re.search(r"lb-\d is the relay for .*home-1 <-> nuc-1", said)
    assert "six-1: cannot reach the release, so k3s goes by way of this machine" in said
    site.lab.sh("six-1", "test -s /var/lib/rancher/k3s/agent/images/k3s-airgap-images-amd64.tar.zst")
    system = site.get("-n", "kube-system", "pods", "--field-selector=spec.nodeName=six-1")["items"]
    assert [pod for pod in system if pod["metadata"]["name"].startswith(("coredns", "helm-"))] == []
    assert site.get("node", "nuc-1")["metadata"]["labels"]["tier"] == "edge"


@pytest.mark.parametrize("megabytes", [1, pytest.param(10, marks=pytest.mark.full)])
def test_pods_on_every_pair_of_nodes_exchange_data(site, megabytes):
    site.run_web_pods(*NODES)
    addresses, size = site.pod_addresses(), megabytes * 2**20
    for index, node in enumerate(NODES[:-1]):
        urls = (f"http://{addresses[peer]}:8080/blob" for peer in NODES[index + 1 :])
        fetches = (f"timeout 60 wget -qO- {url} | head -c {size} | wc -c" for url in urls)
        sizes = site.lab.run("kubectl", "exec", f"web-{node}", "--", "sh", "-c", "; ".join(fetches)).stdout.split()
        assert sizes == [str(size)] * len(NODES[index + 1 :]), node


def test_a_worker_is_never_handed_an_address_in_a_family_that_it_cannot_route(site):
    outputs = site.outputs()
    site.lab.add_host("by-hand", ["2001:db8:5::30"])
    site.lab.run("sh", "-c", "curl -fsS http://198.51.100.2:8080/v1.36.2%2Bk3s1/k3s -o k3s && chmod +x k3s")
    ssh = " ".join(site.lab.ssh_command("by-hand"))
    site.lab.run("sh", "-c", f"{ssh} 'cat > /usr/local/bin/k3s && chmod +x /usr/local/bin/k3s' < k3s")
    site.lab.sh("by-hand", f"systemd-run --unit=k3s k3s agent --server {outputs['joinAddress']} --token any")
    until(lambda: "failed to get CA certs" in site.out("by-hand", "journalctl -u k3s"), 60, "the reported loop")
    site.lab.remove_host("by-hand")

    joins_at = site.out("six-1", "grep ^server: /etc/rancher/k3s/config.yaml.d/*")
    assert any(outputs["nodes"][balancer]["meshAddress"] in joins_at for balancer in BALANCERS)


def test_vms_are_closed_and_hold_no_lasting_secret_but_the_balancers_token(site, hetzner):
    outputs, state = site.outputs(), hetzner.state()
    site.lab.add_host("stranger", ["198.51.100.77"])
    server = outputs["nodes"]["server-1"]["address"]
    places = [(server, 22), (server, 6443), (server, 10250), (outputs["floatingIp"], 6443)]
    assert [place for place in places if site.is_open("stranger", *place)] == []
    assert site.is_open(None, server, 22)
    site.lab.remove_host("stranger")

    user_data = state["servers"]["hybrid-server-1"]["user_data"]
    offered = site.lab.run("ssh-keyscan", server).stdout
    assert "ssh-ed25519" in offered
    assert not any(line.split()[2] in user_data for line in offered.splitlines())
    token = site.lab.run("pulumi", "config", "get", "hcloud:token").stdout.strip()
    assert token not in user_data + site.transcript.read_text() + site.lab.run("pulumi", "stack", "export").stdout
    search = f"grep -rlF {token} /etc /var/lib/k3mesh /var/lib/cloud /usr/local/lib | xargs -r stat -c %a"
    modes = {host: site.out(host, search) for host in ("lb-1", "server-1", "web-1", "four-1")}
    assert modes == {"lb-1": "600", "server-1": "", "web-1": "", "four-1": ""}


def test_the_floating_ip_fails_over_through_every_kind_of_api_error(site, hetzner):
    dead = holder(hetzner)
    hetzner.set_assignment_delay(1)
    for fault in ("locked", 429, 503, "action_fails"):
        hetzner.inject(fault, "POST", "/actions/assign")
    site.lab.kill(dead)
    until(lambda: holder(hetzner) == other(dead), 60, "the failover")
    assert hetzner.pending_faults() == 0
    site.patiently("get", "--raw", "/readyz")
    site.lab.boot(dead)
    site.wait_until_standing_by(dead)


@pytest.mark.full
def test_a_split_between_the_balancers_heals_and_the_pair_then_rests(site, hetzner):
    nodes = site.outputs()["nodes"]
    rule = "meta l4proto 112 drop"
    standby = other(holder(hetzner))
    site.lab.sh(standby, f"nft 'table ip split {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}'")
    until(lambda: holder(hetzner) == standby, 60, "the standby to take over as well")
    site.lab.sh(standby, "nft delete table ip split")

    winner = site.holder("10.44.0.1", *BALANCERS)
    until(lambda: holder(hetzner) == winner, 60, "the address to follow the winner")
    site.patiently("get", "--raw", "/readyz")
    since = time.time()
    reads = until(lambda: (log := hetzner.requests("GET", "floating_ips", since=since))[2:] and log, 120, "three reads")
    assert {read["source"] for read in reads} == {nodes[winner]["address"]}
    assert hetzner.count(since=reads[1]["time"]) == hetzner.count("GET", "floating_ips", since=reads[1]["time"])
    assert 3600 / (reads[2]["time"] - reads[1]["time"]) < 360


def test_a_nats_outside_address_may_change_without_an_up(site):
    site.lab.faults.renumber_site("nuc-1")
    site.wait_until_pods_talk("web-1", "nuc-1")
    site.wait_until_pods_talk("home-1", "nuc-2")


def test_refresh_after_a_failover_shows_no_changes(site):
    site.pulumi("pulumi", "refresh", "--yes", "--skip-preview")
    site.assert_no_changes()


def test_no_edit_replaces_a_vm_and_a_new_type_is_refused_in_preview(site):
    with site.edit() as cluster:
        cluster["pools"]["server"]["image"] = "debian-13"
    site.set_secret("sshPrivateKey", new_private_key())
    steps = json.loads(site.lab.run("pulumi", "preview", "--json").stdout)["steps"]
    assert [step["urn"] for step in steps if "hcloud:" in step["urn"] and step["op"] != "same"] == []
    assert any(step["op"] != "same" for step in steps)
    site.lab.run("pulumi", "config", "rm", "sshPrivateKey")

    with site.edit() as cluster:
        cluster["pools"]["web"]["type"] = "cax31"
    said = site.pulumi("pulumi", "preview", succeeds=False)
    assert "pools.web.type: web-1 exists with type cpx32" in said
    assert "add a pool under a new name" in said


def test_destroy_leaves_nothing_at_hetzner(site, hetzner):
    site.destroy()
    assert {kind: found for kind, found in hetzner.state().items() if found and kind != "actions"} == {}
    site.lab.sh("nuc-1", "test ! -e /var/lib/k3mesh")
