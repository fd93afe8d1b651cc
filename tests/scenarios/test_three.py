"""stacks/Pulumi.three.yaml: the servers carry the endpoint, and are given a setup."""

import pytest

from tests.lab.shell import write
from tests.lab.wait import until
from tests.scenarios import web

pytestmark = pytest.mark.lab

VIP = "192.0.2.100"
NODES = {"node-1": "192.0.2.21", "node-2": "192.0.2.22", "node-3": "192.0.2.23"}
POLICY = "/var/lib/rancher/k3s/server/audit.yaml"
SECRET = "it's $HOME, `id`\nand a second line\n"
SETUP = {
    "packages": ["socat"],
    "sysctl": {"net.ipv4.tcp_keepalive_time": 611},
    "files": {
        POLICY: {"content": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n", "mode": "0600"},
        "/etc/issue": "ours\n",
        "/etc/app/key": {"secret": "key"},
    },
    "script": "./setup.sh",
}
# VRRP is protocol 112; a minimal host has no /etc/protocols.
DEAF = """table ip deaf {
    set heard { type ipv4_addr; flags dynamic; }
    chain in { type filter hook input priority 0; ip protocol 112 drop; }
    chain out { type filter hook output priority 0; ip protocol 112 ip daddr != @heard drop; }
}"""


def test_three_hosts_are_a_cluster(site):
    site.lab.use_stack("three")
    site.lab.sh("node-1", "echo theirs > /etc/issue")
    write(
        site.lab.project / "setup.sh", "test -e /usr/local/bin/k3s || socat -V > /root/before-k3s\necho >> /root/runs"
    )
    site.lab.run("pulumi", "config", "set", "--secret", "--path", "setupSecrets.key", "--", SECRET)
    flags = {"protect-kernel-defaults": True, "kube-apiserver-arg": [f"audit-policy-file={POLICY}", "audit-log-path=-"]}
    git = {"port": 22, "targetPort": 80, "allowCidrs": web.OPERATOR}
    site.set(setup=SETUP, k3s=flags, forward={"git": git, "dns": {"port": 53, "protocol": "udp", "targetPort": 30053}})
    site.up()
    assert site.ready_nodes() == set(NODES)
    assert site.outputs()["joinAddress"] == f"https://{VIP}:6443"
    assert {node["role"] for node in site.outputs()["nodes"].values()} == {"server"}
    site.assert_no_changes()


def test_the_setup_came_before_k3s_and_its_secret_is_nowhere_else(site):
    for node in NODES:
        site.lab.sh(node, "grep -q socat /root/before-k3s")
        assert site.lab.sh(node, "cat /etc/app/key").stdout == SECRET
        assert site.out(node, "stat -c %a /etc/app/key /etc/issue; sysctl -n net.ipv4.tcp_keepalive_time").split() == [
            *("600", "644", "611")
        ]
    assert "second line" not in site.transcript.read_text() + site.lab.operator.state_file.read_text()


def test_an_app_sees_its_client(site):
    web.run_mirror(site, "node-1")
    assert web.client_seen(site, VIP) == {web.OPERATOR}


def test_each_host_and_its_pods_reach_the_endpoint(site):
    site.run_web_pods(*NODES)
    for node in NODES:
        assert "X-Real-Ip" in site.out(node, f"curl -fsS -m 5 -H 'Host: {web.MIRROR}' http://{VIP}")
        assert site.out(node, f"curl -fsSk -m 5 https://{VIP}:6443/readyz") == "ok"
        in_pod = ("exec", f"web-{node}", "--", "timeout", "5")
        assert "X-Real-Ip" in site.kubectl(*in_pod, "wget", "-qO-", "--header", f"Host: {web.MIRROR}", f"http://{VIP}")
        site.kubectl(*in_pod, "nc", VIP, "6443", "-e", "true")


def test_only_the_endpoint_answers_outsiders(site):
    holder = site.holder(VIP, *NODES)
    site.lab.add_host("stranger", "198.51.100.9")
    assert [port for port in (80, 443, 22, 6443, 62936, 61080) if site.is_open("stranger", VIP, port)] == [80, 443]
    assert [port for port in (22, 80, 6443, 61080, 10405) if site.is_open("stranger", NODES[holder], port)] == [22]
    assert "X-Real-Ip" in web.fetch(site, f"http://{VIP}:22", web.MIRROR)


def test_udp_is_forwarded(site):
    port = {"port": 53, "protocol": "UDP", "nodePort": 30053}
    service = web.service("outside", port, type="NodePort", selector={"k8s-app": "kube-dns"})
    site.apply(service | {"metadata": {"name": "outside", "namespace": "kube-system"}})
    until(lambda: web.resolves(site, VIP, 53), 30, "an answer over UDP")
    assert not web.resolves(site, NODES["node-1"], 30053)


def test_of_two_holders_the_winner_has_the_last_word_with_the_router(site):
    """The loser's adverts get out only once it has heard the winner, so all that can arrive is its parting one."""
    loser, third, winner = NODES
    for node in (loser, third):
        site.lab.sh(node, "systemctl stop k3mesh-keepalived")
    assert site.holder(VIP, *NODES) == winner
    site.lab.sh(loser, f"nft '{DEAF}' && systemctl start k3mesh-keepalived")
    assert site.holder(VIP, loser) == loser
    # The winner's periodic announcement would also set the router right, but seconds later.
    corrections = f"journalctl -u k3mesh-keepalived | grep -c 'advert from {NODES[loser]} with lower priority' || true"
    before = site.out(winner, corrections)

    site.lab.sh(loser, "nft 'insert rule ip deaf in ip protocol 112 add @heard { ip saddr } accept'")

    until(lambda: site.out(winner, corrections) != before, 20, "the winner to learn that it had a rival")
    assert site.holder(VIP, *NODES) == winner
    assert site.is_open(None, VIP, 6443)
    site.lab.sh(loser, "nft delete table ip deaf")
    site.lab.sh(third, "systemctl start k3mesh-keepalived")
    site.wait_until_standing_by(third)


def test_what_leaves_the_setup_is_undone_and_restarts_nothing(site):
    starts = site.process_starts(*NODES)
    site.set(setup={"files": {POLICY: SETUP["files"][POLICY]}, "script": "./setup.sh"})
    site.lab.run("pulumi", "config", "rm", "setupSecrets")
    site.up()
    left = "cat /etc/issue; wc -l < /root/runs; sysctl -n net.ipv4.tcp_keepalive_time; ls /etc/app"
    assert site.out("node-1", left).split() == ["theirs", "2", "7200"]
    assert site.process_starts(*NODES) == starts
    site.wait_until_healthy()


@pytest.mark.full
def test_a_reboot_takes_the_active_one_last(site):
    site.kubectl("delete", "pods", "--all")
    holder = site.holder(VIP, *NODES)
    other = next(name for name in reversed(NODES) if name != holder)
    with site.writing():
        assert site.lab.run("k3mesh", "reboot", holder, other).stdout == f"Rebooted {other}, {holder}.\n"
    web.run_mirror(site, "node-1")
    site.wait_until_healthy()


def test_the_endpoint_outlives_the_server_that_holds_it(site):
    holder = site.holder(VIP, *NODES)
    survivors = [name for name in NODES if name != holder]
    if holder == "node-1":
        site.kubectl("delete", "pod", "mirror")
        web.run_mirror(site, survivors[0])
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    with site.writing():
        site.lab.kill(holder)
        assert site.holder(VIP, *survivors) != holder
        assert web.client_seen(site, VIP) == {web.OPERATOR}
    until(
        lambda: {(one["code"], one["host"]) for one in site.findings()} == {("host-down", holder)}, 120, "one finding"
    )


def test_destroy_leaves_nothing(site):
    site.destroy()
    for node in (name for name in NODES if site.lab.host(name).powered()):
        site.lab.sh(node, f"! nft list ruleset | grep k3mesh && ! ip address | grep {VIP} && ! pgrep haproxy")
        site.lab.sh(node, f"! test -e {POLICY} && ! test -e /etc/sysctl.d/zz-k3mesh.conf")
