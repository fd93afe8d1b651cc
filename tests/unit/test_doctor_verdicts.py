"""Doctor's verdicts on made-up facts: each fault is named once, and its echoes are not."""

import json
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from k3mesh.cli.doctor_metrics import metrics
from k3mesh.cli.doctor_view import show
from k3mesh.diagnose.doctor.finding import Code
from k3mesh.spec.stack_file import cluster_settings
from tests.unit.layouts import HETZNER, MOVED, SEGMENT, STACKS, THEIRS, THREE, edited, hosts, vms
from tests.unit.made_up_facts import NOW, SERVER_PASSWORD, World, certificate

SERVERS = "server-1 server-2 server-3"
BANNER = "Connection timed out during banner exchange Connection to {} timed out"
OWN_INGRESS = edited(SEGMENT, {"ingress": {"controller": "own"}, "forward.db": {"port": 5432}})
HAPROXY, KEEPALIVED = "k3mesh-haproxy.service", "k3mesh-keepalived.service"
BEHIND_NAT = edited(
    SEGMENT,
    {
        "pools.far": hosts(
            "agent", far_1={"address": "192.168.1.2", "nat": True}, far_2={"address": "192.168.2.2", "nat": True}
        ),
        "pools.agent.labels": {"tier": "web"},
        "pools.agent.taints": ["only=web:NoSchedule"],
    },
)
CASES = {}


def finds(*findings, says="", layout=SEGMENT):
    """Registers a function that spoils a healthy world."""

    def register(spoil):
        CASES[spoil.__name__] = (spoil, list(findings), says, layout)

    return register


@finds("host-down server-2", says="offline: [server-2]")
def a_dead_server(world):
    world.kill("server-2")


@finds("host-down server-2")
def a_server_that_haproxy_has_yet_to_miss(world):
    world.kill("server-2")
    world.hosts["lb-1"]["balancer"]["backends"] |= {
        f"api_{check}": dict.fromkeys(SERVERS.split(), True) for check in ("ready", "thorough")
    }
    world.fail_joins("agent-1")


@finds("host-down lb-1")
def a_dead_holder_after_the_failover(world):
    world.kill("lb-1")
    world.hold("lb-2")


@finds("host-down lb-1", "host-down lb-2", "address-unheld lb-1 lb-2", says="Bring a balancer back")
def two_dead_balancers(world):
    world.kill("lb-1")
    world.kill("lb-2")
    world.fail_joins()


@finds("pod-network agent-2 agent-1 " + SERVERS, says="UDP port 8472")
def a_node_that_drops_vxlan(world):
    world.cut_pods("agent-2", "agent-1", *SERVERS.split())


@finds("pod-network agent-1 server-1", says="packets of 1370 bytes")
def a_pod_network_that_passes_only_small_packets(world):
    for source, target in (("agent-1", "server-1"), ("server-1", "agent-1")):
        world.hosts[source]["pod_paths"][world.gateway[target]]["mtu"] = 1200


@finds("pod-network agent-2 agent-1 " + SERVERS, says="kube-system/cilium", layout=SEGMENT | {"cni": "cilium"})
def a_node_that_drops_ciliums_vxlan(world):
    world.cut_pods("agent-2", "agent-1", *SERVERS.split())


@finds("cni-down agent-1 agent-2", says="k8s-app=cilium", layout=SEGMENT | {"cni": "cilium"})
def two_nodes_without_ciliums_agent(world):
    world.set("agent-1 agent-2", pod_paths={})


@finds("dns-down agent-1", says="does not resolve at 10.43.0.10 (connection refused")
def a_node_without_the_services_rules(world):
    world.set("agent-1", dns="connection refused for 8 of 8 queries")


@finds()
def a_network_policy_that_admits_only_pods_to_dns(world):
    world.set("agent-1", dns="no answer for 8 of 8 queries")
    world.set(SERVERS, dns_has_policy=True)


@finds("offline-running agent-2", says="Take it out of offline", layout=edited(SEGMENT, {"offline": "agent-2"}))
def an_offline_node_that_runs(world):
    world.set("lb-1", offline_peers=[world.address["agent-2"]])


@finds("host-frozen agent-1")
def a_frozen_host_whose_kernel_still_answers_in_the_mesh(world):
    world.stop_k3s("agent-1")
    world.refuse_ssh("agent-1", BANNER.format("192.0.2.31 port 22"))


@finds("host-down agent-1")
def a_dead_host_behind_a_jump(world):
    world.kill("agent-1", said=BANNER.format("UNKNOWN port 65535"))


@finds("ssh-blocked agent-1")
def a_hung_sshd_on_a_working_node(world):
    world.refuse_ssh("agent-1", BANNER.format("192.0.2.31 port 22"))


@finds("ssh-blocked lb-1")
def a_holder_that_cannot_be_asked(world):
    world.refuse_ssh("lb-1")


@finds("no-host-answers agent-1 agent-2 lb-1 lb-2 " + SERVERS, says="The API does, so the cluster is running")
def an_operator_who_is_shut_out(world):
    for name in list(world.hosts):
        world.refuse_ssh(name)


@finds("host-key-changed agent-2", says="change its generation")
def a_reinstalled_host(world):
    world.kill("agent-2", said="Host key verification failed.")


@finds("ssh-refused agent-1 agent-2", says="Check user, and your key")
def a_key_that_two_hosts_refuse(world):
    for name in ("agent-1", "agent-2"):
        world.refuse_ssh(name, "Permission denied (publickey).")


@finds("not-examined agent-1", says="files: no answer in time")
def a_hung_disk(world):
    world.set("agent-1", files=None, gaps={"files": "no answer in time"})


@finds("not-installed agent-2")
def a_host_that_up_never_reached(world):
    world.cut("agent-2")
    world.set("agent-2", units={}, files={}, firewall="missing", tunnel=None, release_is_current=False)


@finds("clock-skew agent-1", says="90 s behind")
def a_wrong_clock(world):
    world.set("agent-1", skew=-91)


@finds("tunnel-down server-1")
def a_stopped_tunnel_and_the_k3s_that_stops_with_it(world):
    world.stop_k3s("server-1")
    world.cut("server-1")
    world.set("server-1", tunnel=None)


@finds("mesh-isolated server-3", says="UDP port 51820")
def a_host_whose_udp_is_blocked(world):
    world.cut("server-3")


@finds("mesh-blocked agent-1 server-2", says="from agent-1 to 192.0.2.22 or from server-2 to 192.0.2.31")
def a_blocked_pair(world):
    world.cut("agent-1", "server-2")


@finds()
def an_echo_that_only_one_end_missed(world):
    del world.hosts["agent-1"]["paths"][world.address["agent-2"]]


@finds("mesh-blocked far-1 far-2", says="Their relay lb-", layout=BEHIND_NAT)
def a_relay_that_does_not_forward(world):
    world.cut("far-1", "far-2")


@finds("host-down lb-1", "host-down lb-2", "address-unheld lb-1 lb-2", layout=BEHIND_NAT)
def dead_relays(world):
    world.kill("lb-1")
    world.kill("lb-2")
    world.cut("far-1", "far-2")


@finds("mesh-mtu server-1 agent-1 agent-2", says="network.mtu: 1340")
def narrow_paths(world):
    world.narrow("agent-1", "server-1", 1380)
    world.narrow("agent-2", "server-1", 1340)
    world.hosts["server-1"]["kubelets"]["agent-1"] = "no answer in time"


@finds("drift-peers agent-1", says="has the MTU 1300, not 1420")
def a_link_set_narrow_by_hand(world):
    world.hosts["agent-1"]["tunnel"]["mtu"] = 1300
    world.narrow("agent-1", "server-1", 1300)


@finds("drift-peers agent-1", says="lacks the peer server-1, has an unplanned peer (stranger)")
def changed_peers(world):
    peers = world.hosts["agent-1"]["tunnel"]["peers"]
    peers["stranger"] = ["10.9.9.9/32"]
    del peers["key-of-server-1"]
    world.cut("agent-1", "server-1")


@finds("haproxy-down lb-2", says="runs but does not answer")
def a_hung_haproxy(world):
    world.set("lb-2", balancer={"backends": None})


@finds("service-down lb-2", says="k3mesh-keepalived.service has failed")
def a_standby_without_keepalived(world):
    world.hosts["lb-2"]["units"][KEEPALIVED]["state"] = "failed"


@finds("k3s-down server-3", says="keeps exiting")
def a_crashing_server(world):
    world.stop_k3s("server-3", "crashing")


@finds("disk-full server-3", says="at /var is full")
def a_full_disk(world):
    world.stop_k3s("server-3", "crashing")
    world.set("server-3", full_disks={"/var": "0 MB"})


@finds("drift-labels agent-9", says="did not finish")
def a_cordon_that_a_removal_left(world):
    metadata = {"name": "agent-9", "annotations": {"k3mesh.io/cordoned": "true"}}
    world.nodes["agent-9"] = {"metadata": metadata, "spec": {"unschedulable": True}, "status": {"conditions": []}}


@finds("k3s-down server-3", says="removed from etcd")
def a_tombstone(world):
    world.stop_k3s("server-3")
    world.set("server-3", tombstone=True)
    world.members.pop()


@finds("server-not-ready server-3")
def a_server_that_never_finishes_starting(world):
    world.stop_k3s("server-3", "activating")


@finds("host-down server-1", "k3s-down server-2", "etcd-no-quorum server-1 server-2", says="k3mesh restore")
def a_lost_quorum(world):
    world.kill("server-1")
    world.stop_k3s("server-2")
    world.stop_k3s("server-3", "active")
    world.hold()
    world.fail_joins()


@finds("etcd-split server-3", says="Its CA is not this cluster's")
def another_clusters_server(world):
    world.set("server-3", authority=certificate(3000), members=world.members[2:])


@finds(f"etcd-split {SERVERS}")
def two_clusters_with_one_ca(world):
    world.set("server-3", members=world.members[2:])


@finds("etcd-members server-3", "etcd-members", says="ghost-0 at 10.44.9.9")
def a_learner_and_a_stranger(world):
    world.members[2]["isLearner"] = True
    world.members.append({"name": "ghost-0", "peerURLs": ["https://10.44.9.9:2380"]})


@finds("san-missing server-1 server-2", says="lacks 192.0.2.100")
def a_missing_name(world):
    world.set("server-1 server-2", missing_names=["192.0.2.100"])
    world.fail_joins(kind="certificate")


@finds("server-unreachable agent-1 server-2", says="agent-1 cannot connect to port 6443 of server-2")
def an_agent_that_reaches_only_the_balancer(world):
    world.block_port("agent-1", "server-2")


@finds("server-unreachable server-2 agent-1 agent-2 server-1 server-3")
def a_server_whose_port_is_closed_to_all(world):
    for name in world.hosts:
        world.block_port(name, "server-2")


@finds("kubelet-unreachable agent-2 server-3")
def a_lost_tunnel(world):
    world.hosts["server-3"]["kubelets"]["agent-2"] = "failed to find Session for client"


@finds("node-missing agent-1", "node-not-ready agent-2", says="cni plugin not initialized")
def troubled_nodes(world):
    del world.nodes["agent-1"]
    world.nodes["agent-2"]["status"]["conditions"][0] |= {"status": "False", "message": "cni plugin not initialized"}


@finds("address-split lb-1 lb-2", says="IP protocol 112")
def two_holders(world):
    world.hold("lb-1", "lb-2")
    world.fail_joins("agent-1")


@finds("address-unheld lb-1 lb-2")
def no_holder(world):
    world.hold()
    world.fail_joins()


@finds("backend-down server-1 lb-2")
def a_balancer_that_misses_a_server(world):
    world.hosts["lb-2"]["balancer"]["backends"]["api_thorough"]["server-1"] = False


@finds("ingress-down agent-2", says="its port 80 or 443")
def a_node_without_traefik(world):
    world.take_down("http https", "agent-2")


@finds("backend-down agent-2 lb-2", says="frontend https")
def an_ingress_node_that_one_balancer_misses(world):
    world.hosts["lb-2"]["balancer"]["backends"]["https_ready"]["agent-2"] = False


@finds(layout=OWN_INGRESS)
def the_users_services_on_some_nodes_only(world):
    world.take_down("http https tcp-db", "agent-2")


@finds("forward-down agent-1 agent-2", "ingress-down agent-1 agent-2", says="ingress.httpPort", layout=OWN_INGRESS)
def the_users_services_on_no_node(world):
    world.take_down("http https tcp-db", "agent-1", "agent-2")


@finds("join-url-fails agent-1 agent-2", says="failed to get CA certs")
def agents_that_do_not_reach_the_address(world):
    world.fail_joins("agent-1", "agent-2")


@finds("join-url-fails agent-1", says="Another cluster answers")
def an_address_that_two_clusters_use(world):
    world.fail_joins("agent-1", kind="other-cluster")


@finds("hetzner-disagrees lb-1", says="routes 203.0.113.200 to lb-2", layout=HETZNER)
def a_floating_ip_at_the_standby(world):
    world.hetzner["routed_to"] = {"9001": 2}
    world.fail_joins()


@finds("hetzner-api lb-1", says="Make a read-write token", layout=HETZNER)
def a_holder_whose_token_is_refused(world):
    world.hosts["lb-1"]["balancer"]["assignment"] = {"error": "unauthorized: unable to authenticate"}


@finds("move-fails server-1", says="exit status 22: locked", layout=MOVED)
def a_move_command_that_fails(world):
    world.hosts["server-1"]["balancer"]["assignment"] = {"error": "exit status 22: locked"}
    world.fail_joins()


@finds("ingress-down server-1", says="Port 443 of 192.0.2.50", layout=THEIRS)
def someone_elses_balancer_that_lacks_a_port(world):
    world.hosts["server-1"]["web_ports"]["443"] = "Connection refused"


@finds("join-url-fails server-1 server-2 server-3", layout=THEIRS)
def someone_elses_balancer_that_is_down(world):
    world.fail_joins()


@finds("host-down server-1", layout=THREE)
def a_dead_server_that_was_the_active_balancer(world):
    world.kill("server-1")
    world.hold("server-2")


@finds("haproxy-down server-2", layout=THREE)
def a_server_without_its_haproxy(world):
    world.hosts["server-2"]["units"][HAPROXY]["state"] = "failed"
    world.hosts["server-2"]["balancer"]["backends"] = None


@finds("backend-down server-2 server-1 server-3", says="HAProxy on server-2 takes server-1, server-3", layout=THREE)
def a_server_whose_haproxy_misses_the_others(world):
    world.hosts["server-2"]["balancer"]["backends"]["api_thorough"] |= {"server-1": False, "server-3": False}


@finds("backend-down server-2", says="HAProxy on server-2 takes server-2", layout=THREE)
def a_server_whose_haproxy_misses_its_own_k3s(world):
    world.hosts["server-2"]["balancer"]["backends"]["api_thorough"]["server-2"] = False


@finds("drift-files server-1", says="/etc/motd is missing", layout=THREE | {"setup": {"files": {"/etc/motd": "a"}}})
def a_file_of_setup_that_is_gone(world):
    del world.hosts["server-1"]["files"]["/etc/motd"]


@finds("mesh-blocked lb-1 lb-2", layout=HETZNER)
def two_holders_at_hetzner_that_do_not_hear_each_other(world):
    world.cut("lb-1", "lb-2")
    world.hold("lb-1", "lb-2")


@finds("certificate-expiring agent-1", "certificate-expiring agent-2", says="expired on 2026-06-09")
def old_certificates(world):
    world.set("agent-1", certificates=[certificate(300), certificate(59)])
    world.set("agent-2", certificates=[certificate(-1)])
    world.history["kubeconfig_expires"] = NOW


@finds("certificate-expiring agent-1", says="is damaged")
def an_emptied_certificate(world):
    world.set("agent-1", certificates=["\0"])


@finds("kubeconfig-expiring")
def an_old_kubeconfig_of_renewed_servers(world):
    world.history["kubeconfig_expires"] = NOW + timedelta(days=10)


@finds(f"snapshot-old {SERVERS}", says="one was due at 2026-06-10 12:00")
def a_missed_snapshot(world):
    world.set(SERVERS, snapshots=[(NOW - timedelta(hours=4)).timestamp()])


@finds(f"snapshot-old {SERVERS}", says="There is no snapshot")
def an_old_cluster_without_snapshots(world):
    world.set(SERVERS, snapshots=[])


@finds("bucket-stale", says="in the bucket is from 2026-06-10 11:30")
def a_missed_upload(world):
    world.bucket = {"newest": NOW - timedelta(hours=4)}


@finds("bucket-stale", says="answers AccessDenied")
def a_bucket_that_refuses_its_keys(world):
    world.bucket = {"error": "s3://snapshots answers AccessDenied.", "refused": True}


@finds()
def a_bucket_that_only_the_servers_reach(world):
    world.bucket = {"error": "s3://snapshots cannot be used from this machine."}


@finds()
def a_fresh_upload(world):
    world.bucket = {"newest": NOW - timedelta(hours=3)}


@finds()
def a_young_cluster_without_snapshots(world):
    world.set(SERVERS, snapshots=[])
    world.history["bootstrapped"] = NOW - timedelta(hours=3)


@finds()
def servers_whose_noon_came_earlier(world):
    world.set(SERVERS, snapshots=[(NOW - timedelta(hours=5)).timestamp()], utc_offset=2 * 3600)


@finds(layout=edited(SEGMENT, {"k3s.etcd-disable-snapshots": True}))
def snapshots_that_are_switched_off(world):
    world.set(SERVERS, snapshots=[])


@finds("drift-files agent-1", "drift-files lb-1", "drift-files server-1", says="config.yaml has the mode 644")
def changed_files(world):
    config = "/etc/rancher/k3s/config.yaml"
    world.hosts["agent-1"]["files"][config] = (world.hosts["agent-1"]["files"][config][0], 0o644)
    world.hosts["lb-1"]["files"]["/etc/k3mesh/keepalived.conf"] = ("edited", 0o644)
    del world.hosts["server-1"]["files"]["/etc/systemd/system/k3s.service"]
    world.hosts["server-1"]["units"]["k3s.service"]["enabled"] = False


@finds("drift-version agent-1", "drift-firewall agent-1", "drift-foreign-config agent-1", "drift-units lb-1")
def other_drift(world):
    mine = "/etc/rancher/k3s/config.yaml.d/99-mine.yaml"
    world.set("agent-1", release_is_current=False, firewall="missing", config_files=[mine])
    world.set("agent-2", config_files=[mine.replace("99-mine", "50-k3mesh-join")])
    world.hosts["lb-1"]["units"][HAPROXY]["owed"] = "reload"


@finds("drift-labels agent-1", says="the label tier, the taint only", layout=BEHIND_NAT)
def changed_labels(world):
    world.nodes["agent-1"]["metadata"]["labels"]["tier"] = "other"
    world.nodes["agent-1"]["spec"]["taints"] = []
    world.nodes["agent-2"]["metadata"]["labels"]["mine"] = "yes"


@pytest.mark.parametrize("name", CASES)
def test_the_fault_is_named_and_its_echoes_are_not(name, capsys):
    spoil, findings, says, layout = CASES[name]
    world = World(layout)
    spoil(world)
    report = json.loads(json.dumps(world.report()))
    assert [" ".join((finding["code"], *finding["hosts"])) for finding in report["findings"]] == findings
    show(report)
    assert says in capsys.readouterr().out


def test_every_code_has_a_case():
    assert {finding.split()[0] for _, findings, _, _ in CASES.values() for finding in findings} == set(Code)


@pytest.mark.parametrize(
    "layout", [BEHIND_NAT, MOVED, THEIRS, *(cluster_settings(path.read_bytes())[0] for path in STACKS)]
)
def test_a_healthy_cluster_has_no_finding_and_no_note(layout, capsys):
    report = World(layout).report()
    assert (report["healthy"], report["findings"], report["notes"]) == (True, [], [])
    assert capsys.readouterr() == ("", "")


def test_a_backend_that_is_deprioritised_is_a_note():
    world = World(SEGMENT)
    world.hosts["lb-1"]["balancer"]["backends"] |= {"api_pulse": {"server-2": False}, "http_prompt": {"agent-1": False}}
    report = world.report()
    assert report["findings"] == []
    assert report["notes"][0].startswith("Deprioritised by a balancer, as slow or restarting: agent-1, server-2.")


def test_a_pending_reboot_is_a_note():
    world = World()
    world.set("agent-1", reboot="vmlinuz-6.1 is new")
    report = world.report()
    assert report["findings"] == []
    assert report["notes"][0].startswith("Waiting for a reboot: agent-1 (vmlinuz-6.1 is new).")


def test_prometheus_reads_the_findings_and_what_runs_out():
    world = World()
    world.kill("server-2")
    samples = [one for family in text_string_to_metric_families(metrics(world.report())) for one in family.samples]
    values = {(one.name, *(one.labels[key] for key in sorted(one.labels))): one.value for one in samples}
    assert values["k3mesh_healthy", "prod"] == 0
    assert {key: value for key, value in values.items() if key[0] == "k3mesh_finding"} == {
        ("k3mesh_finding", "prod", "host-down", "server-2"): 1
    }
    assert [values["k3mesh_host_up", "prod", name] for name in SERVERS.split()] == [1, 0, 1]
    assert values["k3mesh_certificate_expiry_timestamp_seconds", "prod", "agent-1"] > NOW.timestamp()
    assert values["k3mesh_newest_snapshot_timestamp_seconds", "prod", "server-1"] <= NOW.timestamp()


def test_an_offline_host_and_an_operator_without_a_route_are_notes():
    world = World(edited(SEGMENT, {"offline": ["server-2", "lb-1"]}))
    world.from_here = {"kind": "unreachable", "detail": "timed out"}
    report = world.report()
    assert report["findings"] == []
    assert [note[:24] for note in report["notes"]] == ["Listed in offline, so no", "This machine cannot use "]
    assert report["hosts"]["lb-1"]["state"] == "offline"


def test_a_secret_that_a_host_quotes_is_hidden():
    world = World()
    world.set("agent-1", gaps={"units": f"token: {SERVER_PASSWORD}"})
    assert "token: [secret]" in json.dumps(world.report())


def test_a_large_cluster_is_condensed(capsys):
    world = World(edited(HETZNER, {"pools.web": vms("agent", 20)}))
    world.kill("web-7")
    show(world.report())
    shown = capsys.readouterr().out
    assert "19 of 361" in " ".join(shown.split())
    assert "host-down  web-7" in shown
    assert len(shown.splitlines()) < 50
