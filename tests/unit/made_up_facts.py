"""A deployed cluster's job, and the facts that doctor would gather from it while all is well."""

import hashlib
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.drift import fingerprint
from k3mesh.diagnose.doctor.facts import Facts, History
from k3mesh.diagnose.doctor.gather import questions
from k3mesh.diagnose.doctor.report import report
from k3mesh.lifecycle.k3s import labels
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.credentials import HetznerApi, Tokens
from k3mesh.plan.network.links import Link
from k3mesh.plan.roster import Entry, Roster
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.fleet import Unreachable
from k3mesh.remote.session import SessionError, fault_of
from k3mesh.render.desired import DesiredState
from tests.unit.layouts import SEGMENT, deployed

NOW = datetime(2026, 6, 10, 15, 30, tzinfo=UTC)
SERVER_PASSWORD = "s" * 32


def certificate(days=300, name="k3s", issuer=None, signer=None):
    key = Ed25519PrivateKey.generate()
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={text}") for text in (name, issuer or name))
    end = NOW + timedelta(days=days)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, NOW - timedelta(days=400), end)
    if signer:
        builder = builder.add_extension(x509.AuthorityKeyIdentifier(signer, None, None), critical=False)
    return builder.sign(key, None).public_bytes(Encoding.PEM).decode()


AUTHORITY, LEAF = certificate(3000), certificate()


def job_of(written):
    plan = deployed(written)
    logins = {name: plan.mesh.members[name].login for name in plan.mesh.online}
    ca_hash = hashlib.sha256(AUTHORITY.encode()).hexdigest()
    return ClusterJob(
        access=Access(keyring=Keyring(owner="ours", seed="seed", vm_key=""), logins=logins),
        mesh=plan.mesh,
        balancers=plan.balancers,
        k3s=plan.k3s,
        tokens=Tokens(server_password=SERVER_PASSWORD, agent_password="a" * 32, ca_hash=ca_hash),
        hetzner=HetznerApi(token="t" * 64, endpoint="http://127.0.0.1:1/v1") if plan.hetzner else None,
    )


class World:
    """Plain data, for a test to spoil before it asks for the `report`."""

    def __init__(self, written=SEGMENT):
        job = self.job = job_of(written)
        self.address = {name: member.mesh_address for name, member in job.mesh.members.items()}
        self.roster = Roster(serial=1, entries={name: self._entry(name) for name in job.mesh.members})
        self.gateway = {name: f"10.42.{number}.0" for number, name in enumerate(job.k3s.nodes)}
        self.nodes = {name: self._node(name) for name in job.k3s.nodes}
        self.members = [
            {"name": f"{name}-0", "peerURLs": [f"https://{self.address[name]}:2380"]}
            for name in job.k3s.named("server")
        ]
        self.holder = next(iter(job.online_balancers), None)
        self.hosts = {name: self._host(name, self._services(name)) for name in job.access.logins}
        self.silent, self.from_here, self.bucket = {}, None, None
        self.history = {"bootstrapped": NOW - timedelta(days=30), "kubeconfig_expires": NOW + timedelta(days=300)}
        floating_ips = getattr(job.balancers.failover, "floating_ips", None)
        routed_to = dict.fromkeys(floating_ips or (), floating_ips and job.mesh.members[self.holder].login.identity)
        self.hetzner = {"routed_to": routed_to} if floating_ips else None

    def _services(self, name):
        job, node = self.job, self.job.k3s.nodes.get(name)
        desired = DesiredState(self.roster, job.mesh, job.balancers, job.k3s, job.tokens, job.hetzner)
        return list(desired.services(name, node and job.tokens.joining(node.role, node.join_urls[-1])))

    def _entry(self, name):
        member = self.job.mesh.members[name]
        link = Link(name="eth0", address=member.addresses[0]) if member.balances else None
        return Entry(member=member, public_key=f"key-of-{name}", ssh_port=22, shared_link=link)

    def _node(self, name):
        node = {"metadata": {"resourceVersion": "1", "labels": {}}, "spec": {}}
        patch = labels.node_patch(node, self.job.k3s.nodes[name])
        if patch:
            node["metadata"] |= {"labels": patch["metadata"]["labels"]}
            node["metadata"] |= {"annotations": {labels.MANAGED: patch["metadata"]["annotations"][labels.MANAGED]}}
            node["spec"] = patch["spec"]
        if key := self.job.k3s.cni.gateway_annotation:
            node["metadata"].setdefault("annotations", {})[key] = self.gateway[name]
        else:
            node["spec"]["podCIDR"] = f"{self.gateway[name]}/24"
        return node | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}

    def _host(self, name, services):
        job, asked = self.job, questions(self.job, name)
        peers = {}
        for peer, hop in Case(job, Facts(now=NOW, hosts={})).routes.routes(name).items():
            peers.setdefault(f"key-of-{hop}", []).append(f"{self.address[peer]}/32")
        facts = {
            "paths": {peer: {"delay": 0.5, "mtu": job.mesh.mtu} for peer in asked["host"]["peers"]},
            "roster": self.roster if job.mesh.keeps_roster(job.mesh.members[name]) else None,
            "units": {service.unit: {} for service in services},
            "files": {file.path: fingerprint(file) for service in services for file in service.files},
            "firewall": "loaded",
            "tunnel": {"mtu": job.mesh.mtu, "peers": peers},
        }
        facts["files"] |= {file.path: fingerprint(file) for file in DesiredState(mesh=job.mesh).setup_files(name)}
        if balancer := asked.get("balancer"):
            backends = {
                f"{frontend.name}_{check}": {backend: backend in job.access.logins for backend in frontend.backends}
                for frontend in job.balancers.frontends
                for check in (("ready", "thorough") if frontend.thorough_check else ("ready",))
            }
            facts["balancer"] = {"backends": backends, "holds": not balancer["address"] or name == self.holder}
        if web := asked.get("web"):
            facts["web_ports"] = dict.fromkeys(map(str, web["ports"]))
        if node := asked.get("node"):
            facts |= {
                "certificates": [LEAF],
                "join_urls": dict.fromkeys(node["urls"]),
                "servers": dict.fromkeys(node["servers"]),
            }
        if mtu := asked.get("pods", {}).get("mtu"):
            others = (gateway for other, gateway in self.gateway.items() if other != name or job.k3s.cilium)
            facts["pod_paths"] = {gateway: {"delay": 0.5, "mtu": mtu} for gateway in others}
        if server := asked.get("server"):
            facts |= {"authority": AUTHORITY, "ready": True, "members": self.members, "nodes": self.nodes}
            facts |= {"missing_names": [], "kubelets": dict.fromkeys(server["nodes"])}
            facts |= {"snapshots": [(NOW - timedelta(hours=3)).timestamp()]}
        return facts

    def case(self):
        facts = Facts(
            now=NOW,
            hosts=self.hosts,
            silent=self.silent,
            hetzner=self.hetzner,
            from_here=self.from_here,
            bucket=self.bucket,
        )
        return Case(self.job, facts, History(**self.history))

    def report(self):
        return report(self.case())

    # Faults, each with all that it does to the other facts

    def set(self, names, **facts):
        for name in names.split():
            self.hosts[name] |= facts

    def block_port(self, source, target):
        """What TCP from one to the other would have shown."""
        ours, theirs = self.hosts.get(source, {}), self.hosts.get(target, {})
        if self.address[target] in ours.get("servers", ()):
            ours["servers"][self.address[target]] = "timed out"
            if "kubelets" in theirs:
                theirs["kubelets"][source] = "failed to find Session for client"
        for backend in (ours.get("balancer", {}).get("backends") or {}).values():
            backend.update({target: False} if target in backend else {})

    def cut(self, one, *others):
        for other in others or self.address.keys() - {one}:
            for source, target in ((one, other), (other, one)):
                self.hosts.get(source, {}).get("paths", {}).pop(self.address[target], None)
                self.block_port(source, target)
            self.cut_pods(one, other)
        if not others:
            self._stop_serving(one)

    def cut_pods(self, one, *others):
        for other in others:
            for source, target in ((one, other), (other, one)):
                self.hosts.get(source, {}).get("pod_paths", {}).pop(self.gateway.get(target), None)
                if target in self.gateway and "pod_paths" in self.hosts.get(source, ()):
                    self.set(source, dns="no answer for 3 of 8 queries")

    def narrow(self, one, other, mtu):
        for source, target in ((one, other), (other, one)):
            self.hosts[source]["paths"][self.address[target]]["mtu"] = mtu

    def _stop_serving(self, name):
        if name in self.nodes:
            self.nodes[name]["status"]["conditions"][0]["status"] = "Unknown"
        for other, facts in self.hosts.items():
            self.block_port(other, name)
            if name in facts.get("kubelets", ()):
                facts["kubelets"][name] = "no answer in time"
        if "ready" in self.hosts.get(name, ()):
            self.set(name, ready=False, members=None, nodes=None, missing_names=None)

    def stop_k3s(self, name, state="inactive"):
        self.hosts[name]["units"]["k3s.service" if "ready" in self.hosts[name] else "k3s-agent.service"]["state"] = (
            state
        )
        self._stop_serving(name)

    def refuse_ssh(self, name, said="ssh: connect to host: Connection timed out"):
        error = SessionError(fault_of(-9 if said.startswith("no answer in") else 255, said), said)
        seen = Unreachable(name, self.job.access.logins[name], error)
        self.hosts.pop(name, None)
        self.silent[name] = {"fault": seen.fault, "said": said, "cause": seen.cause, "fix": seen.fix}

    def kill(self, name, **how):
        self.cut(name)
        self.refuse_ssh(name, **how)

    def take_down(self, frontends, *nodes):
        for balancer in self.job.balancers.balancers:
            for frontend in frontends.split():
                self.hosts[balancer]["balancer"]["backends"][f"{frontend}_ready"] |= dict.fromkeys(nodes, False)

    def hold(self, *holders):
        for name in self.hosts.keys() & self.job.balancers.balancers.keys():
            self.hosts[name]["balancer"]["holds"] = name in holders

    def fail_joins(self, *names, kind="unreachable"):
        for name in names or self.hosts:
            urls = self.hosts[name].get("join_urls", {})
            urls.update({url: {"kind": kind, "detail": "timed out"} for url in urls})
