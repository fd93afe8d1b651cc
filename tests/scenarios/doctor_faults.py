"""Faults for the cluster of stacks/Pulumi.lab.yaml, each with what `k3mesh doctor` must find and the way back.

`diagnose(site, FAULTS[name])` runs one on any healthy cluster with those hosts.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.lab.wait import until

BALANCERS = ("lb-1", "lb-2")
SERVERS = ("server-1", "server-2", "server-3")
K3S = "/var/lib/rancher/k3s"
OVERRIDE = "/etc/rancher/k3s/config.yaml.d/99-mine.yaml"
KUBE_SYSTEM = "k3s kubectl -n kube-system"


@dataclass(frozen=True)
class Fault:
    inject: Callable
    fix: Callable
    findings: dict
    """Each code's hosts."""
    words: str = ""
    """What a cause or fix must say."""


def on(hosts, script):
    """A step that runs a script on hosts. In it `$name` is the mesh address of a host, as in `$server_2`."""

    def step(site):
        addresses = "".join(f"{name.replace('-', '_')}={address}\n" for name, address in mesh_addresses(site).items())
        for host in hosts.split():
            site.lab.sh(host, addresses + script)

    return step


def mesh_addresses(site):
    if not hasattr(site, "mesh_addresses"):
        site.mesh_addresses = {name: node["meshAddress"] for name, node in site.outputs()["nodes"].items()}
    return site.mesh_addresses


def blocking(hosts, hook, rule, findings, words=""):
    table = f'nft "table inet fault {{ chain it {{ type filter hook {hook} priority -200; {rule}; }}; }}"'
    return Fault(on(hosts, table), on(hosts, "nft delete table inet fault"), findings, words)


def stopping(hosts, unit, findings):
    return Fault(on(hosts, f"systemctl stop {unit}"), on(hosts, f"systemctl start --no-block {unit}"), findings)


def changing(host, path, change, findings, words=""):
    return Fault(on(host, f"cp -p {path} /root/kept; {change}"), on(host, f"mv /root/kept {path}"), findings, words)


def lose_a_name(site):
    """Servers share their names through a Secret, so that must stay away while one starts without its own."""
    on("server-1", f"{KUBE_SYSTEM} create quota fault --hard=secrets=0")(site)
    until(lambda: site.out("server-1", f"{KUBE_SYSTEM} get quota fault -o jsonpath={{.status.used}}"), 60, "the quota")
    on("server-1", f"{KUBE_SYSTEM} delete secret k3s-serving")(site)
    restart = f"systemctl stop k3s; rm {K3S}/server/tls/dynamic-cert.json; timeout 120 systemctl start k3s"
    on("server-2", f'echo "tls-san: [$lb_1, $lb_2]" > {OVERRIDE}; {restart}; rm {OVERRIDE}')(site)


def find_the_name(site):
    on("server-1", f"{KUBE_SYSTEM} delete quota fault")(site)
    on("server-2", "timeout 120 systemctl restart k3s")(site)


SHORT_LIVED = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout /dev/null -subj /CN=x -days 9"
)
OLD_SNAPSHOT = f"k3s etcd-snapshot save --name fault; touch -d '3 days ago' {K3S}/server/db/snapshots/*"
FIRST_PEER = "$(wg show k3mesh allowed-ips | grep -F $lb_2/ | cut -f1)"

FAULTS = {
    "an edited file": changing(
        "lb-1",
        "/etc/k3mesh/haproxy.cfg",
        "echo '# mine' >> /etc/k3mesh/haproxy.cfg",
        {"drift-files": ["lb-1"]},
        "haproxy.cfg differs",
    ),
    "a foreign config file": Fault(
        on("agent-1", f"echo 'debug: true' > {OVERRIDE}"),
        on("agent-1", f"rm {OVERRIDE}"),
        {"drift-foreign-config": ["agent-1"]},
        OVERRIDE,
    ),
    "a disabled unit": Fault(
        on("server-3", "systemctl disable k3s"),
        on("server-3", "systemctl enable k3s"),
        {"drift-units": ["server-3"]},
        "k3s.service is disabled",
    ),
    "another binary": changing(
        "agent-2",
        "/usr/local/bin/k3s",
        "cp -p /root/kept /root/other; echo >> /root/other; mv /root/other /usr/local/bin/k3s",
        {"drift-version": ["agent-2"]},
    ),
    "a hole in the firewall": Fault(
        on("server-1", "nft insert rule inet k3mesh to_this_host tcp dport 2379 accept"),
        on("server-1", "systemctl reload k3mesh-firewall"),
        {"drift-firewall": ["server-1"]},
    ),
    "a cordon that a drain left": Fault(
        on("server-1", "k3s kubectl annotate node agent-1 k3mesh.io/cordoned=true"),
        on("server-1", "k3s kubectl annotate node agent-1 k3mesh.io/cordoned-"),
        {"drift-labels": ["agent-1"]},
    ),
    "a certificate near its end": changing(
        "agent-1",
        f"{K3S}/agent/serving-kubelet.crt",
        f"{SHORT_LIVED} -out {K3S}/agent/serving-kubelet.crt",
        {"certificate-expiring": ["agent-1"]},
    ),
    "an old snapshot": Fault(
        on("server-1", OLD_SNAPSHOT), on("server-1", f"touch {K3S}/server/db/snapshots/*"), {"snapshot-old": SERVERS}
    ),
    "a full disk": Fault(
        on("lb-2", "mkdir -p /var/lib/kubelet && mount -t tmpfs -o size=1m full /var/lib/kubelet"),
        on("lb-2", "umount /var/lib/kubelet"),
        {"disk-full": ["lb-2"]},
        "Its disk at /var/lib/kubelet is full, with 1 MB left",
    ),
    "a stopped HAProxy": stopping("lb-1", "k3mesh-haproxy", {"haproxy-down": ["lb-1"]}),
    "both balancers hold the address": blocking(
        "lb-1 lb-2", "input", "ip protocol 112 drop", {"address-split": BALANCERS}
    ),
    "neither balancer holds the address": Fault(
        on("lb-1 lb-2", "echo 1 > /run/k3mesh/balancer-unfit"),
        on("lb-1 lb-2", "echo 0 > /run/k3mesh/balancer-unfit"),
        {"address-unheld": BALANCERS},
    ),
    "an agent reaches the balancer but not a server": blocking(
        "agent-1",
        "output",
        "ip daddr $server_2 tcp dport 6443 reject with tcp reset",
        {"server-unreachable": ["agent-1", "server-2"]},
        "kubectl logs and exec fail through server-2",
    ),
    "an agent does not reach the balancer": blocking(
        "agent-2",
        "output",
        "oifname eth0 tcp dport 6443 reject with tcp reset",
        {"join-url-fails": ["agent-2"]},
        "failed to get CA certs",
    ),
    "a balancer does not reach a server": blocking(
        "lb-2",
        "output",
        "ip daddr $server_3 tcp dport 6443 reject with tcp reset",
        {"backend-down": ["server-3", "lb-2"]},
    ),
    "the ingress does not answer on a node": blocking(
        "agent-2",
        "prerouting",
        "ip saddr { $lb_1, $lb_2 } meta l4proto tcp drop",
        {"ingress-down": ["agent-2"]},
    ),
    "a node that drops VXLAN": blocking(
        "agent-2", "input", "udp dport 8472 drop", {"pod-network": ["agent-2", "agent-1", *SERVERS]}, "UDP port 8472"
    ),
    "a node that gets no answer from DNS": blocking(
        "agent-1", "output", "udp dport 53 drop", {"dns-down": ["agent-1"]}
    ),
    "a narrow link": Fault(
        lambda site: site.lab.faults.limit_mtu("agent-2", 1400),
        lambda site: site.lab.faults.limit_mtu("agent-2", None),
        {"mesh-mtu": ["agent-2", "agent-1", *BALANCERS, *SERVERS]},
        "Set network.mtu: 13",
    ),
    "a blocked UDP pair": blocking(
        "agent-1",
        "input",
        "ip saddr 192.0.2.32 udp dport 51820 drop",
        {"mesh-blocked": ["agent-1", "agent-2"]},
        "UDP port 51820",
    ),
    "a lost peer": Fault(
        on("agent-1", f"wg set k3mesh peer {FIRST_PEER} remove"),
        on("agent-1", "systemctl reload wg-quick@k3mesh"),
        {"drift-peers": ["agent-1"]},
        "lacks the peer lb-2",
    ),
    "a closed SSH port": blocking(
        "server-3", "input", "tcp dport 22 reject with tcp reset", {"ssh-blocked": ["server-3"]}
    ),
    "a stopped server": stopping("server-3", "k3s", {"k3s-down": ["server-3"]}),
    "a missing SAN": Fault(lose_a_name, find_the_name, {"san-missing": ["server-2"]}, "lacks 192.0.2.10"),
    "a frozen host": Fault(
        lambda site: site.lab.freeze("agent-1"), lambda site: site.lab.thaw("agent-1"), {"host-frozen": ["agent-1"]}
    ),
    "a dead server": Fault(
        lambda site: site.lab.kill("server-1"), lambda site: site.lab.boot("server-1"), {"host-down": ["server-1"]}
    ),
}


def examine(site):
    """Doctor's report, with the seconds that it took."""
    started = time.monotonic()
    run = site.lab.run("k3mesh", "doctor", "--json", check=False)
    site.remember(run.stdout + run.stderr)
    assert run.stdout and not run.stderr, run.stderr
    report = json.loads(run.stdout)
    assert run.returncode == (1 if report["findings"] else 0), report
    return report | {"seconds": time.monotonic() - started}


def await_findings(site, expected, seconds=90):
    """A cluster takes a moment to notice a fault or to get over it, and doctor reports that moment truly."""

    def matching():
        report = examine(site)
        found = [(finding["code"], finding["hosts"]) for finding in report["findings"]]
        print(f"{report['seconds']:.1f} s: {found}")
        assert found == [(code, list(hosts)) for code, hosts in expected], report["findings"]
        return report

    return until(matching, seconds, f"doctor to find {expected or 'nothing'}")


def diagnose(site, fault):
    fault.inject(site)
    try:
        report = await_findings(site, list(fault.findings.items()))
    finally:
        fault.fix(site)
    assert fault.words in "".join(finding["cause"] + finding["cure"] for finding in report["findings"])
    await_findings(site, [])
