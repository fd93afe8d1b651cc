"""stacks/Pulumi.lab.yaml from blank hosts to destroy, with the failures that people report on the way."""

import json
import os
import re

import pytest

from tests.lab.shell import CHECKOUT, call
from tests.lab.wait import until
from tests.scenarios import doctor_faults, web

pytestmark = pytest.mark.lab

VIP = "192.0.2.100"
BALANCERS = ("lb-1", "lb-2")
SERVERS = ("server-1", "server-2", "server-3")
AGENTS = ("agent-1", "agent-2")
NODES = (*SERVERS, *AGENTS)
HOSTS = (*BALANCERS, *NODES)
ANOTHER_HOSTS_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
LISTEN = "systemd-run --unit=listener --property=Type=exec python3 -m http.server"
# For each host: a fault, what preflight must say of it, and the way back.
FAULTS = {
    "lb-2": ("mv /usr/bin/python3 /usr/bin/away", "python3 (3.9 or newer) is missing", "mv /usr/bin/{away,python3}"),
    "server-1": ("touch /usr/local/bin/k3s", "it has a k3s or Kubernetes that is not", "rm /usr/local/bin/k3s"),
    "server-2": (
        "ip route add 10.42.7.0/24 dev eth0",
        "its route 10.42.7.0/24 on eth0 overlaps network.podCidr",
        "ip route del 10.42.7.0/24",
    ),
    "server-3": (
        f"ip address add {VIP}/32 dev eth0",
        f"endpoint.vip ({VIP}) is one of its own addresses",
        f"ip address del {VIP}/32 dev eth0",
    ),
    "agent-1": (
        f"{LISTEN} 10250; until ss -lnt | grep -q :10250; do sleep 0.1; done",
        "TCP port 10250 is in use",
        "systemctl stop listener",
    ),
    "agent-2": ("mv /etc/sudoers.d /etc/away", "ops has no passwordless sudo", "mv /etc/{away,sudoers.d}"),
}
HOLD_APT_LOCK = """systemd-run --unit=locker python3 -c '
import fcntl, pathlib, signal
lock = open("/var/lib/dpkg/lock-frontend", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
pathlib.Path("/run/locked").touch()
signal.pause()'
until [ -e /run/locked ]; do sleep 0.1; done"""
# Prints how many bytes wait in the tunnel's socket, ten times while packets go to the address.
FLOOD = """ip neigh flush dev eth0
for _ in $(seq 10); do
    ping -q -c 100 -l 100 -s 1200 -W 0.1 {} >/dev/null || true
    ss -uanH4 sport = :51820 | awk '{{print $3}}'
done"""
WHAT_IS_LEFT = """set +e
ls -d /var/lib/k3mesh /etc/k3mesh /etc/rancher/k3s /usr/local/bin/k3s /sys/class/net/k3mesh 2>/dev/null
nft list ruleset | grep -E 'k3mesh|KUBE-|CNI-|FLANNEL'
ps -eo comm | grep -E 'haproxy|shim|httpd|kube'
true"""


def lab_script(site, *arguments):
    return call(CHECKOUT / "scripts/lab", *arguments, env=os.environ | {"K3MESH_LAB": site.lab.name}).stdout


def test_preflight_reports_every_host_at_once_and_changes_none(site):
    site.lab.use_stack("lab")
    with site.edit() as cluster:
        cluster["pools"]["lb"]["hosts"]["lb-1"]["hostKey"] = ANOTHER_HOSTS_KEY
    for host, (fault, _, _) in FAULTS.items():
        site.lab.sh(host, fault)

    said = site.failing_up()

    assert "lb-1: the host key at 192.0.2.11 is not the expected one" in said
    for host, (_, verdict, fix) in FAULTS.items():
        assert f"{host}: {verdict}" in said
        site.lab.sh(host, fix)
    for host in HOSTS:
        site.lab.sh(host, "test ! -e /var/lib/k3mesh && test ! -e /usr/bin/wg")
    site.lab.use_stack("lab")


def test_check_names_what_would_stop_k3s_later(site):
    site.lab.sh("agent-1", "mount -o remount,bind,noexec /var/lib/rancher")
    site.lab.sh("server-3", "hostname server-1")
    said = site.lab.run("k3mesh", "check", check=False).stdout
    site.lab.sh("agent-1", "mount -o remount,bind,exec /var/lib/rancher")
    site.lab.sh("server-3", "hostname server-3")
    assert "agent-1: /var/lib/rancher is mounted noexec" in " ".join(said.split())
    assert "the same host name as server-1" in " ".join(said.split())


def test_up_waits_for_a_package_lock_and_resumes_after_it_is_killed_while_bootstrapping(site):
    site.lab.sh("agent-1", HOLD_APT_LOCK)
    site.lab.sh("server-2", "apt-get update -qq && apt-get install -yqq nftables && nft add table inet owners")
    site.interrupted_up(["lb-1: installed"], then=lambda: site.lab.sh("agent-1", "! command -v wg"))
    site.lab.sh("agent-1", "systemctl stop locker")

    has_data = "test -d /var/lib/rancher/k3s/server/db/etcd/member/wal"
    site.interrupted_up(
        ["bootstrapping"], then=lambda: until(lambda: site.lab.sh("server-1", has_data), 60, "etcd's data")
    )
    authority = site.out("server-1", "cat /var/lib/rancher/k3s/server/tls/server-ca.crt")

    said = lab_script(site, "up")

    site.remember(said)
    assert "Things to try" in said
    shown = re.findall(
        r"^(k3mesh-\S+) creating \S+ ([A-Z][a-z].*)", (CHECKOUT / "docs/walkthrough.md").read_text(), re.M
    )
    assert len(shown) == 14
    assert [line for line in shown if not re.search(" .* ".join(line), site.transcript.read_text())] == []
    assert lab_script(site, "run", "kubectl", "get", "nodes").count(" Ready ") == 5
    assert site.etcd_members("server-3") == set(SERVERS)
    assert site.lab.run("curl", "-sk", f"https://{VIP}:6443/cacerts").stdout.strip() == authority
    for server in SERVERS:
        site.lab.sh(server, "! grep -r cluster-init /etc/rancher/k3s")
    site.lab.sh("server-2", "nft list table inet owners")


def test_the_outputs_agree_with_the_offline_plan_and_the_kubeconfig_verifies_tls(site):
    outputs = site.outputs()
    planned = json.loads(site.lab.run("k3mesh", "plan", site.lab.stack_file, "--json").stdout)
    assert outputs["joinAddress"] == planned["joinAddress"] == f"https://{VIP}:6443"
    assert (outputs["floatingIp"], outputs["sans"]) == (VIP, planned["sans"])
    for node in site.get("nodes")["items"]:
        name, address = node["metadata"]["name"], node["status"]["addresses"][0]["address"]
        assert address == outputs["nodes"][name]["meshAddress"] == planned["nodes"][name]["meshAddress"]
    assert outputs["serverToken"] == site.out("server-2", "cat /var/lib/rancher/k3s/server/token")
    assert outputs["agentToken"] == site.out("server-2", "cat /var/lib/rancher/k3s/server/agent-token")
    assert f"server: https://{VIP}:6443" in outputs["kubeconfig"]
    assert "insecure" not in outputs["kubeconfig"]


def test_pods_run_give_logs_and_talk_across_nodes(site):
    site.run_web_pods("agent-1", "agent-2", "server-1")
    assert site.kubectl("logs", "web-agent-2") == "hello from web-agent-2\n"
    site.wait_until_pods_talk("agent-1", "agent-2")
    site.wait_until_pods_talk("server-1", "agent-2")


def test_the_example_app_answers_at_the_floating_address_which_its_ingress_shows(site):
    assert site.lab.run("curl", "-sk", f"https://{VIP}").stdout.startswith("404")
    web.use_the_app_example(site)
    site.up()
    web.wait_until_it_answers(site, VIP, web.HELLO)
    assert [web.fetch(site, f"{scheme}://{VIP}", web.HELLO) for scheme in ("http", "https")] == ["hello\n"] * 2
    (ingress,) = site.get("ingresses")["items"]
    assert ingress["status"]["loadBalancer"]["ingress"] == [{"ip": VIP}]


def test_apps_see_the_clients_address_and_nobody_can_forge_it(site):
    web.run_mirror(site, "server-1")
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    for scheme in ("http", "https"):
        forged = ("-H", "X-Forwarded-For: 203.0.113.66", "-H", "X-Real-Ip: 203.0.113.66")
        seen = web.fetch(site, f"{scheme}://{VIP}", web.MIRROR, *forged)
        assert f"X-Forwarded-For: {web.OPERATOR}\n" in seen
        assert "203.0.113.66" not in seen
    # A mesh member that is no balancer reaches Traefik's port, but its PROXY header is not believed.
    nodes = site.outputs()["nodes"]
    request = f"PROXY TCP4 203.0.113.66 {VIP} 1 80\r\nGET / HTTP/1.0\r\nHost: {web.MIRROR}\r\n\r\n"
    send = f"exec 3<>/dev/tcp/{nodes['agent-1']['meshAddress']}/80; cat >&3; cat <&3"
    assert "X-Real-Ip: 203.0.113.66" in site.lab.sh("lb-1", send, input=request).stdout
    assert f"X-Real-Ip: {nodes['server-2']['meshAddress']}" in site.lab.sh("server-2", send, input=request).stdout


def test_silent_sessions_outlive_a_reload_and_metrics_are_served_on_the_mesh(site):
    holder = site.holder(VIP, *BALANCERS)
    url = f"http://{site.outputs()['nodes'][holder]['meshAddress']}:10405/metrics"
    with web.silent_sessions(site, VIP):
        site.lab.sh(holder, "systemctl reload k3mesh-haproxy")
        until(lambda: site.out(holder, "pgrep -c haproxy") == "3", 20, "a new worker beside the old one")
    metrics = site.kubectl("exec", "web-agent-1", "--", "wget", "-qO-", url)
    assert 'haproxy_server_status{proxy="https_ready",server="agent-2",state="UP"} 1' in metrics
    assert not site.is_open(None, VIP, 10405)


def test_doctor_names_a_fault_and_nothing_once_it_is_fixed(site):
    doctor_faults.diagnose(site, doctor_faults.FAULTS["a stopped HAProxy"])


def test_up_and_doctor_fail_when_pods_cannot_reach_a_node(site):
    fault = doctor_faults.FAULTS["a node that drops VXLAN"]
    fault.inject(site)
    doctor_faults.await_findings(site, list(fault.findings.items()))
    site.set(drainTimeout=200)
    assert "packets of 1370 bytes do not pass between agent-2 and agent-1, server-1" in site.failing_up()
    fault.fix(site)
    assert "DNS: answers every node" in site.up()


def test_a_balancer_tracks_no_connections(site):
    assert {site.out(name, "cat /proc/sys/net/netfilter/nf_conntrack_count") for name in BALANCERS} == {"0"}


def test_a_second_up_changes_nothing_even_from_another_checkout(site):
    before = site.process_starts(*HOSTS)
    site.pulumi("pulumi", "up", "--yes", "--skip-preview", "--expect-no-changes", cwd=site.lab.copy_project())
    assert site.process_starts(*HOSTS) == before


def test_no_secret_is_in_the_output_the_state_or_a_readable_file(site):
    outputs = site.outputs()
    passwords = [outputs[name].rpartition(":")[2] for name in ("serverToken", "agentToken")]
    client_key = outputs["kubeconfig"].partition("client-key-data: ")[2].split()[0]
    tunnel_key = site.out("agent-1", "wg show k3mesh private-key")
    state = site.lab.run("pulumi", "stack", "export").stdout
    for secret in (*passwords, client_key, tunnel_key, "PRIVATE KEY"):
        assert secret not in state
        assert secret not in site.transcript.read_text()
    assert tunnel_key not in site.lab.run("pulumi", "stack", "export", "--show-secrets").stdout
    assert str(site.lab.project) not in json.dumps(
        [item.get("inputs") for item in json.loads(state)["deployment"]["resources"]]
    )

    def files_with(host, password, *tests):
        places = "/etc /var/lib/k3mesh /usr/local/lib"
        return site.out(host, f"find {places} -type f {' '.join(tests)} -exec grep -lF {password} {{}} + || true")

    assert files_with("server-1", passwords[0])
    assert not files_with("agent-1", passwords[0])
    for host in ("server-1", "agent-1"):
        assert not any(files_with(host, password, "-perm", "/044") for password in passwords)


def test_cluster_ports_answer_only_on_the_mesh_and_the_api_only_to_admins(site):
    site.lab.add_host("stranger", ["192.0.2.77"])
    site.kubectl("expose", "pod", "web-agent-1", "--type=NodePort", "--port=8080")
    node_port = site.get("service", "web-agent-1")["spec"]["ports"][0]["nodePort"]
    mesh_address = site.outputs()["nodes"]["server-1"]["meshAddress"]
    site.lab.sh("stranger", f"ip route add {mesh_address} via 192.0.2.21")
    for port in (2379, 2380, 10250, node_port):
        until(lambda port=port: site.is_open("server-2", mesh_address, port), 30, f"port {port} on the mesh")
    closed = [("192.0.2.21", 10250), ("192.0.2.21", node_port), (mesh_address, 2379), ("192.0.2.21", 6443), (VIP, 6443)]
    closed += [("192.0.2.31", port) for port in (80, 443, 10280)]
    assert site.is_open("stranger", VIP, 443)
    assert [place for place in closed if site.is_open("stranger", *place)] == []
    assert site.is_open(None, VIP, 6443)
    assert site.is_open("stranger", "192.0.2.21", 22)
    site.lab.sh("server-1", "nft list table inet k3mesh | grep 'udp dport 8472 drop'")

    # It is our table that closes them.
    site.lab.sh("server-1", "systemctl stop k3mesh-tunnel-watch; nft delete table inet k3mesh")
    assert all(site.is_open("stranger", *place) for place in closed[:4])
    site.lab.sh("server-1", "systemctl reload k3mesh-firewall; systemctl start k3mesh-tunnel-watch")


def test_a_live_servers_name_cannot_be_given_to_another_machine(site):
    def place(host):
        site.lab.edit_stack(lambda cluster: cluster["pools"]["server"]["hosts"].update({"server-1": host}))

    place({"address": "192.0.2.77", "generation": 1})
    assert "server-1: the machine that has this name is still running at 192.0.2.21" in site.failing_up()
    place({"address": "192.0.2.21"})


def test_kubectl_and_apps_survive_the_loss_of_the_active_balancer(site):
    holder = site.holder(VIP, *BALANCERS)
    lab_script(site, "kill", holder)
    assert site.ready_nodes() == set(NODES)
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    lab_script(site, "boot", holder)
    site.wait_until_standing_by(holder)
    assert site.holder(VIP, *BALANCERS) != holder


def test_apps_and_dns_survive_the_loss_of_a_node(site):
    dns = site.get("pods", "-n", "kube-system", "-l", "k8s-app=kube-dns")["items"]
    assert len({pod["spec"]["nodeName"] for pod in dns}) == 2
    dead = site.outputs()["nodes"]["agent-1"]["meshAddress"]
    site.lab.kill("agent-1")
    # A full socket, of 208 kB, would stall the tunnel to every other host too.
    assert max(map(int, site.out("lb-1", FLOOD.format(dead)).split())) < 100_000
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    lookup = ("exec", "web-server-1", "--", "timeout", "2", "nslookup", "kubernetes.default.svc.cluster.local")
    assert "10.43.0.1\n" in until(lambda: site.kubectl(*lookup), 90, "a name to resolve")
    site.lab.boot("agent-1")
    site.wait_until_pods_talk("agent-1", "agent-2")


def test_kubectl_survives_the_loss_of_a_server_and_the_vip_as_its_own_address_stops_it(site):
    """The report in which a first control-plane node never starts, since it was given the balancer's address."""
    wrong = "/etc/rancher/k3s/config.yaml.d/99-wrong.yaml"
    site.lab.sh("server-3", f"echo 'node-ip: {VIP}' > {wrong}")
    site.lab.kill("server-3")
    site.patiently("create", "configmap", "without-a-server")
    site.lab.boot("server-3")
    until(lambda: "Cannot assign requested address" in site.out("server-3", "journalctl -b -u k3s"), 60, "k3s to fail")
    site.lab.sh("server-3", f"rm {wrong}")

    site.set(k3s={"node-ip": VIP}, endpoint={"vip": "192.0.2.23"})
    said = site.failing_up()
    assert "endpoint.vip: 192.0.2.23 is the own address of server-3" in said
    assert "k3s.node-ip: node-ip is owned by the plan" in said
    site.set(k3s=None, endpoint={"vip": f"{VIP}/24"})
    until(lambda: site.lab.sh("server-3", "systemctl is-active k3s"), 90, "server-3 to come back")


@pytest.mark.full
def test_up_fails_when_an_agent_reaches_the_balancer_but_not_a_server(site):
    server = site.outputs()["nodes"]["server-2"]["meshAddress"]
    rule = f"ip daddr {server} tcp dport 6443 reject with tcp reset"
    site.lab.sh("agent-1", f"nft 'table ip wrong {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}'")
    site.lab.sh("agent-1", "systemctl restart k3s-agent")
    until(lambda: site.lab.sh("server-1", "k3s kubectl logs web-agent-1"), 60, "logs through server-1")
    logs = "k3s kubectl logs web-agent-1 2>&1 || true"
    until(lambda: "failed to find Session" in site.out("server-2", logs), 60, "logs to fail through server-2")
    assert "agent-1" in site.ready_nodes()

    with site.edit() as cluster:
        cluster["pools"]["agent"]["labels"] = {"any": "change"}
    assert "agent-1: it does not reach server-2" in site.failing_up()
    site.lab.sh("agent-1", "nft delete table ip wrong")


def test_an_address_missing_from_the_certificate_fails_and_the_plans_address_never_is(site):
    holder = site.holder(VIP, *BALANCERS)
    site.lab.sh(holder, "ip address add 192.0.2.101/32 dev eth0")
    by_hand = site.lab.run("kubectl", "--server=https://192.0.2.101:6443", "get", "nodes", check=False)
    assert "certificate is valid for" in by_hand.stderr
    site.lab.sh(holder, "ip address del 192.0.2.101/32 dev eth0")

    site.set(endpoint={"vip": "192.0.2.101/24", "dnsNames": "K8s.Example.com"})
    site.up()

    assert "server: https://192.0.2.101:6443" in site.outputs()["kubeconfig"]
    assert site.ready_nodes() == set(NODES)
    for server in ("192.0.2.21", "192.0.2.22", "192.0.2.23"):
        for name in ("192.0.2.101", "k8s.example.com"):
            site.kubectl(f"--server=https://{server}:6443", f"--tls-server-name={name}", "get", "--raw", "/readyz")


@pytest.mark.full
def test_a_virtual_mac_carries_the_vip_through_a_router_that_ignores_gratuitous_arp(site):
    vip = "192.0.2.101"
    # It believes only the ARP packets that are addressed to it.
    rule = f"arp saddr ip {vip} arp daddr ip != 192.0.2.1 drop"
    site.lab.router_sh(f"""
        nft 'table arp deaf {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}'
        for timer in /proc/sys/net/ipv4/neigh/*/base_reachable_time_ms; do echo 1200000 > $timer; done
    """)

    def fail_over():
        site.lab.router_sh(f"ip neigh flush to {vip}")
        until(lambda: site.is_open(None, vip, 6443), 30, "the router to learn the VIP")
        holder = site.holder(vip, *BALANCERS)
        site.lab.kill(holder)
        site.lab.sh("agent-2", f"ip neigh flush to {vip}")
        until(lambda: site.is_open("agent-2", vip, 6443), 30, "the VIP on its own subnet")
        reached = any(site.is_open(None, vip, 6443) for _ in range(3))
        site.lab.boot(holder)
        site.wait_until_standing_by(holder)
        return reached

    assert not fail_over()
    with site.edit() as cluster:
        cluster["endpoint"]["virtualMac"] = "true"
    # This run starts with the API out of reach, and has Kubernetes objects to change once it has fixed that.
    site.reconcile()
    site.up()
    for balancer in set(BALANCERS) - {site.holder(vip, *BALANCERS)}:
        site.wait_until_standing_by(balancer)
    assert fail_over()
    site.lab.router_sh("nft delete table arp deaf")


def test_pods_talk_again_after_a_tunnel_is_restarted_or_dies(site):
    index = "cat /sys/class/net/k3mesh/ifindex"
    before = site.out("agent-2", index)
    site.lab.sh("agent-1", "systemctl restart wg-quick@k3mesh")
    site.lab.sh("agent-2", "ip link delete k3mesh")
    until(lambda: site.out("agent-2", index) != before, 30, "a new tunnel")
    site.wait_until_pods_talk("agent-1", "agent-2")


def test_everything_comes_back_from_a_power_cut_in_the_worst_order(site):
    identity = site.identity()
    for host in HOSTS:
        site.lab.kill(host)
    for host in (*AGENTS, *reversed(SERVERS), *BALANCERS):
        site.lab.boot(host, wait=False)
    site.patiently("get", "--raw", "/readyz", seconds=180)
    site.wait_until_pods_talk("agent-1", "server-1")
    assert site.identity() == identity
    assert site.is_open("stranger", "192.0.2.31", 22)
    assert not site.is_open("stranger", "192.0.2.31", 10250)


def test_destroy_cleans_the_live_hosts_and_is_not_blocked_by_a_dead_one(site):
    site.lab.sh(
        "agent-1", "mkdir -p /var/lib/rancher/k3s/storage/pvc && echo mine > /var/lib/rancher/k3s/storage/pvc/f"
    )
    site.lab.kill("agent-2")

    said = site.destroy()

    assert "agent-2 at 192.0.2.32 could not be cleaned" in said
    assert "agent-1: its volumes and snapshots are kept in /var/lib/rancher/k3s/kept-" in said
    assert site.out("agent-1", "cat /var/lib/rancher/k3s/kept-*/storage/pvc/f") == "mine"
    for host in ("lb-1", "server-1", "agent-1"):
        assert site.out(host, WHAT_IS_LEFT) == ""
        assert lab_script(site, "ssh", host, "echo here") == "here\n"
