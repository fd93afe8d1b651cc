"""The k3s stand-in on lab hosts. The steps share one cluster, in order."""

import json
import re

import pytest
import yaml

from tests.doubles.k3s_hosts import COMMON, DATA, HOSTS, Cluster, url
from tests.lab import Lab
from tests.lab.wait import until

pytestmark = [pytest.mark.lab, pytest.mark.full]

SERVERS = ("s1", "s2", "s3")
NODES = (*SERVERS, "a1")
ANONYMOUS_READYZ = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AuthenticationConfiguration",
    "anonymous": {"enabled": True, "conditions": [{"path": "/readyz"}]},
}


@pytest.fixture(scope="module")
def cluster():
    with Lab.start() as lab:
        cluster = Cluster(lab)
        for host, address in HOSTS.items():
            lab.add_host(host, [address])
            cluster.install(host)
        yield cluster


def test_a_first_server_founds_a_cluster_while_an_agent_waits(cluster):
    founding = COMMON | {"cluster-init": True, "tls-san": ["first.example"]}
    assert "only the short form" in cluster.refusal("s1", founding | {"token": f"K10{'0' * 64}::server:x"})
    assert "Cannot assign requested address" in cluster.refusal("s1", founding | {"node-ip": "192.0.2.10"})
    labelled = {"node-label": ["tier=edge"], "node-taint": ["first=yes:PreferNoSchedule"]}
    cluster.start("a1", {"server": url("s1"), "token": "agent-password"} | labelled)
    cluster.wait_log("a1", "failed to get CA certs")

    cluster.start("s1", founding)
    until(lambda: cluster.status("s1", "/ping") == 200, 30, "the port to open")
    assert cluster.status("s1", "/readyz") == 503
    cluster.wait_active("s1")
    assert cluster.status("s1", "/readyz") == 401
    assert cluster.status("s1", "/v1-k3s/readyz", "-u node:agent-password") == 200
    assert cluster.status("s1", "/v1-k3s/readyz", "-u node:wrong") == 401
    assert cluster.status("s1", "/v1-k3s/server-bootstrap", "-u node:agent-password") == 403
    digest = cluster.out("a1", f"curl -sk {url('s1')}/cacerts | sha256sum").split()[0]
    assert cluster.out("s1", f"cat {DATA}/agent-token") == f"K10{digest}::node:agent-password"


def test_a_lone_server_its_pod_interface_and_its_restart(cluster):
    make_interface = "ip link add mesh0 up mtu 1420 type bridge && ip address add 10.44.0.1/24 dev mesh0"
    config = {"flannel-iface": "mesh0", "token": "lone"}
    assert "unable to find interface mesh0" in cluster.refusal("spare", config)
    cluster.lab.sh("spare", make_interface)
    cluster.start("spare", config)
    assert until(lambda: cluster.out("spare", "cat /sys/class/net/flannel.1/mtu"), 90, "flannel.1") == "1370"
    assert cluster.status("spare", "/db/info", "-u server:lone") == 400
    cluster.lab.sh("spare", f"ip link delete mesh0 && {make_interface} && ! ip link show flannel.1")

    shorten = (
        "openssl req -x509 -key client-admin.key -subj /CN=system:admin -days 100"
        " -CA client-ca.crt -CAkey client-ca.key -out client-admin.crt"
    )
    cluster.lab.sh("spare", f"systemctl stop k3s && cd {DATA}/tls && {shorten}")
    assert "kubelet exited" in cluster.refusal("spare", config | {"node-label": ["node-role.kubernetes.io/web=true"]})
    cluster.lab.sh("spare", f"openssl x509 -in {DATA}/tls/client-admin.crt -checkend {364 * 24 * 3600}")
    assert "kube-apiserver exited" in cluster.refusal("spare", config | {"kube-apiserver-arg": ["no-such-flag=1"]})
    assert "unknown flag" in cluster.refusal("spare", config | {"kube-scheduler-arg": ["no-such-flag=1"]})


def test_wrong_joiners_are_refused(cluster):
    joining = cluster.joining()
    assert "CA hash does not match" in cluster.refusal("s2", joining | {"token": f"K10{'0' * 64}::server:x"})
    assert "401" in cluster.refusal("s2", joining | {"token": "agent-password"})
    assert "value mismatch" in cluster.refusal("s2", joining | {"cluster-cidr": "10.50.0.0/16"})
    assert "duplicate node name found" in cluster.refusal("s2", joining | {"node-name": "s1"})
    cluster.lab.sh("s2", f"rm -r {DATA}")


def test_servers_join_and_share_their_names(cluster):
    cluster.lab.sh("s2", "cat > /etc/anonymous.yaml", input=yaml.safe_dump(ANONYMOUS_READYZ))
    anonymous = {"kube-apiserver-arg": ["authentication-config=/etc/anonymous.yaml"]}
    cluster.start("s2", cluster.joining() | anonymous | {"tls-san": ["second.example"]})
    cluster.start("s3", cluster.joining() | {"cluster-init": True})
    cluster.wait_active(*NODES)
    cluster.wait_kubectl("wait --for=condition=EtcdIsVoter node s1 s2 s3")
    cluster.wait_kubectl("wait --for=condition=Ready node s1 s2 s3 a1")
    assert re.fullmatch(r"s1-[0-9a-f]{8} s2-[0-9a-f]{8} s3-[0-9a-f]{8}", " ".join(cluster.members()))
    assert cluster.status("s2", "/readyz?exclude=etcd&exclude=etcd-readiness", "--http1.0") == 200
    assert cluster.status("s2", "/livez") == 401
    until(lambda: {"first.example", "second.example"} <= cluster.names("s3"), 10, "the names of all servers")
    metadata = cluster.node("s2")["metadata"]
    assert metadata["labels"]["node-role.kubernetes.io/etcd"] == "true"
    assert '"--token","********"' in metadata["annotations"]["k3s.io/node-args"]
    assert not any(re.search("(server|agent)-password", cluster.journal(host)) for host in NODES)


def test_pods_talk_and_every_server_reaches_them(cluster):
    for host in ("a1", "s1"):
        placement = json.dumps({"spec": {"nodeSelector": {"kubernetes.io/hostname": host}}})
        command = "sh -c 'echo hello; exec sleep 9999'"
        cluster.wait_kubectl(f"run on-{host} --image=lab/busybox:1 --overrides='{placement}' --command -- {command}")
    cluster.wait_kubectl("wait --for=condition=Ready pod on-a1 on-s1")
    for server in SERVERS:
        assert cluster.wait_kubectl("logs on-a1", via=server) == "hello"
    assert cluster.kubectl("exec on-a1 -- cat /sys/class/net/eth0/mtu") == "1450"
    assert cluster.kubectl("exec -i on-a1 -- cat < /usr/local/bin/k3s | cmp - /usr/local/bin/k3s", via="s2") == ""
    address = cluster.kubectl("get pod on-s1 -o jsonpath={.status.podIP}")
    assert "1 packets received" in cluster.kubectl(f"exec on-a1 -- ping -c1 {address}")
    assert until(lambda: cluster.out("a1", "curl -fsk -m 2 https://10.43.0.1/ping"), 30, "the API's service") == "pong"


def test_a_server_that_the_agent_cannot_reach_has_no_way_to_its_kubelet(cluster):
    cluster.lab.sh("a1", "systemctl kill --kill-whom=main --signal=KILL k3s")
    cluster.lab.sh("a1", f"/opt/lab/bin/iptables -A OUTPUT -d {HOSTS['s3']} -p tcp --dport 6443 -j REJECT")
    relabelled = {"node-label": ["disk=ssd"], "node-taint": ["second=yes:NoSchedule"]}
    cluster.start("a1", {"server": url("s1"), "token": cluster.out("s1", f"cat {DATA}/agent-token")} | relabelled)
    cluster.wait_kubectl("get node -l tier=edge,disk=ssd -o name")
    assert cluster.wait_kubectl("get --raw /api/v1/nodes/a1/proxy/healthz", via="s2") == "ok"
    logs = "k3s kubectl logs on-a1 2>&1 || true"
    until(lambda: "failed to find Session for client a1" in cluster.out("s3", logs), 40, "logs to fail through s3")
    cluster.wait_kubectl("wait --for=condition=Ready node a1")
    assert "second" not in [taint["key"] for taint in cluster.node("a1")["spec"]["taints"]]
    assert cluster.kubectl("get pod on-a1 -o jsonpath={.status.containerStatuses[0].restartCount}") == "0"
    cluster.lab.sh("a1", "/opt/lab/bin/iptables -F OUTPUT")
    assert cluster.wait_kubectl("logs on-a1", via="s3") == "hello"


def test_a_name_keeps_its_password_until_its_node_is_deleted(cluster):
    cluster.lab.sh("a1", "rm /etc/rancher/node/password && systemctl restart --no-block k3s")
    cluster.wait_log("a1", "403 Node password rejected")
    cluster.kubectl("delete node a1")
    cluster.wait_active("a1")


def test_everything_comes_back_from_a_power_cut(cluster):
    for host in NODES:
        cluster.lab.kill(host)
    for host in ("a1", "s3", "s2"):  # without s1, which all of them name as their server
        cluster.lab.boot(host)
    cluster.wait_active("a1", "s3", "s2")
    cluster.lab.boot("s1")
    cluster.wait_active("s1")
    assert cluster.wait_kubectl("exec on-s1 -- echo back", via="s3") == "back"


def test_a_dead_member_blocks_joins_goes_with_its_node_and_finds_a_tombstone(cluster):
    old = cluster.members()[2]
    cluster.lab.kill("s3")
    assert "newer than datastore" in cluster.refusal("spare", cluster.joining())
    cluster.lab.sh("spare", f"rm -r {DATA}")
    cluster.start("spare", cluster.joining())
    cluster.wait_log("spare", "unhealthy cluster")
    cluster.lab.kill("spare")
    until(lambda: cluster.kubectl("delete node s3 --ignore-not-found") or True, 60, "the Node's deletion")
    assert old not in cluster.members()
    cluster.lab.boot("s3")
    cluster.wait_log("s3", "tombstone file has been detected")
    cluster.wait_kubectl("wait --for=condition=EtcdIsVoter node s3")
    assert len(set(cluster.members()) - {old}) == 3


def test_the_annotation_removes_a_running_member_even_the_leader(cluster):
    cluster.lab.sh("s1", "sed -i s/Restart=always// /etc/systemd/system/k3s.service && systemctl daemon-reload")
    cluster.kubectl("annotate node s1 etcd.k3s.cattle.io/remove=true", via="s2")
    cluster.wait_kubectl(r"get node s1 -o 'jsonpath={..etcd\.k3s\.cattle\.io/removed-node-name}'", via="s2")
    assert [name[:2] for name in cluster.members("s2")] == ["s2", "s3"]
    until(lambda: cluster.out("s1", f"systemctl is-failed k3s && ls {DATA}/db/etcd/tombstone"), 30, "s1 to end")


def test_a_reset_recovers_lost_quorum(cluster):
    cluster.kubectl("create secret generic kept --from-literal=word=swordfish", via="s2")
    cluster.lab.sh("s2", "k3s etcd-snapshot save --name before")
    cluster.kubectl("create configmap later", via="s2")
    joining = cluster.joining("s2")
    cluster.lab.kill("s3")
    until(lambda: cluster.status("s2", "/readyz") == 500, 30, "the lost quorum to show")
    assert cluster.status("s2", "/v1-k3s/readyz", "-u node:agent-password") == 200
    cluster.lab.sh("s2", "systemctl stop k3s")
    assert "while server URL is set" in cluster.refusal("s2", joining, "--cluster-reset")
    cluster.configure("s2", COMMON)
    cluster.lab.sh("s2", "k3s server --cluster-reset")
    assert "already performed" in cluster.refusal("s2", COMMON, "--cluster-reset")
    cluster.start("s2", COMMON | {"server": url("s3")})
    cluster.wait_active("s2")
    assert len(cluster.members("s2")) == 1
    assert cluster.kubectl("get configmap later -o name", via="s2")
    # The agent's `server:` is gone, so it can have come back only by the addresses that it learned.
    assert cluster.wait_kubectl("get --raw /api/v1/nodes/a1/proxy/healthz", via="s2") == "ok"


def test_a_snapshot_and_its_token_bring_the_cluster_to_a_blank_host(cluster):
    name, location, *_ = cluster.out("s2", "k3s etcd-snapshot ls").splitlines()[1].split()
    assert re.fullmatch(r"before-s2-\d+", name)
    assert location == f"file://{DATA}/db/snapshots/{name}"
    snapshot = cluster.out("s2", f"base64 {DATA}/db/snapshots/{name}")
    token = cluster.out("s2", f"cat {DATA}/token")
    cluster.lab.kill("s2")
    cluster.lab.wipe("s3")
    cluster.install("s3")
    cluster.lab.sh("s3", "base64 -d > /snapshot && echo server-password > /token", input=snapshot)
    cluster.lab.sh("s3", "grep -q k8s:enc:aescbc /snapshot && ! grep -q swordfish /snapshot")

    restore = "--cluster-reset --cluster-reset-restore-path=/snapshot"
    assert "please pass --token" in cluster.refusal("s3", {"token-file": "/token"}, restore)
    assert "different token" in cluster.refusal("s3", {"token": "another"}, restore)
    config = COMMON | {"node-name": "restored", "token": token, "etcd-s3": True}
    assert "--etcd-s3=false" in cluster.refusal("s3", config, restore)
    cluster.lab.sh("s3", f"k3s server {restore} --etcd-s3=false")
    cluster.start("s3", config)
    cluster.wait_active("s3")
    assert cluster.out("s3", f"cat {DATA}/token") == token
    assert cluster.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d", via="s3") == "swordfish"
    assert not cluster.kubectl("get configmap later --ignore-not-found", via="s3")


def test_a_changed_agent_token_starts_once_and_a_rotated_token_only_as_the_new_one(cluster):
    cluster.lab.wipe("spare")
    cluster.install("spare")
    cluster.start("spare", config := COMMON | {"cluster-init": True})
    cluster.wait_active("spare")
    until(lambda: cluster.out("spare", f"find {DATA}/cred/passwd ! -newermt '3 seconds ago'"), 10, "k3s's margin")
    config |= {"agent-token": "changed"}
    cluster.lab.sh("spare", "systemctl stop k3s")
    cluster.start("spare", config)
    cluster.wait_active("spare")
    cluster.lab.sh("spare", "systemctl stop k3s")
    assert "passwd newer than datastore" in cluster.refusal("spare", config)
    cluster.lab.sh("spare", f"rm {DATA}/cred/passwd")
    cluster.start("spare", config)
    cluster.wait_active("spare")

    rotate = """-u server:server-password -X PUT -d '{"newToken": "next"}'"""
    assert cluster.status("spare", "/v1-k3s/token", rotate) == 200
    assert cluster.status("spare", "/v1-k3s/config", "-u server:next") == 401
    until(
        lambda: cluster.out(
            "spare", f"grep -ac /bootstrap/$(printf next | sha256sum | cut -c-12) {DATA}/db/etcd/member/snap/db"
        ),
        10,
        "etcd's file",
    )
    cluster.lab.sh("spare", "systemctl stop k3s")
    assert "different token" in cluster.refusal("spare", config)
    cluster.start("spare", config | {"token": "next"})
    cluster.wait_active("spare")
