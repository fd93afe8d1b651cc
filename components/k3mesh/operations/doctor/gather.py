"""Ask every host, and Hetzner, once and at the same time. A dead host costs one short deadline."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from k3mesh.node import probe
from k3mesh.node.floating_ip import ApiError, Reconciler
from k3mesh.operations.doctor.facts import Assignment, Facts, HostFacts, JoinFault, Silence
from k3mesh.phases.fleet import Unreachable
from k3mesh.phases.jobs import ClusterJob, Keyring
from k3mesh.phases.session import Session, SessionError
from k3mesh.phases.transport import Transport
from k3mesh.plan.balancers import HetznerFailover
from k3mesh.plan.k3s import API_PORT
from k3mesh.plan.mesh import INTERFACE, Login
from k3mesh.render import firewall, haproxy, keepalived, wireguard

_AT_ONCE = 64
_SECONDS_A_HOST = 0.02
# A host keeps the deadline itself. This much later it is taken to hang.
_PATIENCE = 1.75


class _HastySession(Session):
    def __init__(self, ssh: list[str], seconds: float) -> None:
        self._most_seconds = seconds * _PATIENCE
        super().__init__([ssh[0], f"-oConnectTimeout={seconds:.0f}", *ssh[1:]])

    def exchange(self, request: object, seconds: float) -> dict[str, Any]:
        return super().exchange(request, min(seconds, self._most_seconds))


class _HastyTransport(Transport):
    tries = 2

    def __init__(self, keyring: Keyring, seconds: float) -> None:
        super().__init__(keyring)
        self._seconds = seconds

    def _session(self, ssh: list[str]) -> Session:
        return _HastySession(ssh, self._seconds)

    def _pause(self) -> None:
        """A second would be most of a run."""

    def ask(self, name: str, login: Login, asked: dict[str, Any]) -> HostFacts | Silence:
        request = {"verb": "checkup.gather", "args": {"seconds": self._seconds, "asked": asked}}
        try:
            with closing(self.open(name, login)) as session:
                before, reply = time.time(), session.exchange(request, self._seconds * _PATIENCE)
        except SessionError as error:
            advice = str(Unreachable(name, login, error)).removeprefix(f"{name}: ")
            return Silence(fault=error.fault, said=str(error), advice=advice)
        if "error" in reply:
            return Silence(fault=None, said=reply["error"])
        # Its clock was read between the question and the answer.
        theirs = reply["result"]["time"]
        return HostFacts(**reply["result"], skew=theirs - min(max(theirs, before), time.time()))


def gather(job: ClusterJob, seconds: float) -> Facts:
    """`seconds` is how long a login, and then a host's probes, may take."""
    names = list(job.access.logins)
    seconds += len(names) * _SECONDS_A_HOST
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        with closing(_HastyTransport(job.access.keyring, seconds)) as hosts:
            hetzner = pool.submit(ask_hetzner, job)
            from_here = pool.submit(probe.join_url, job.k3s.endpoint.url, job.tokens.ca_hash)
            answers = list(pool.map(lambda name: hosts.ask(name, job.access.logins[name], questions(job, name)), names))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    by_name, fault = dict(zip(names, answers, strict=True)), from_here.result()
    return Facts(
        now=datetime.now(UTC),
        hosts={name: answer for name, answer in by_name.items() if isinstance(answer, HostFacts)},
        silent={name: answer for name, answer in by_name.items() if isinstance(answer, Silence)},
        hetzner=hetzner.result(),
        from_here=JoinFault(**fault) if fault else None,
    )


def questions(job: ClusterJob, name: str) -> dict[str, Any]:
    mesh, k3s, servers = job.mesh, job.k3s, job.online("server")
    asked: dict[str, Any] = {
        "host": {
            "owner": job.access.keyring.owner,
            "link": INTERFACE,
            "mtu": mesh.mtu,
            "peers": [mesh.members[peer].mesh_address for peer in job.access.logins if peer != name],
            "offline": [mesh.members[peer].mesh_address for peer in mesh.offline],
            "rules": firewall.RULES,
            "placeholder": wireguard.PRIVATE_KEY,
        }
    }
    if name in job.balancers.balancers:
        # Whether there is an election at all depends on the roster, which is not known yet.
        address = keepalived.election_address(job.balancers, candidates=2)
        asked["balancer"] = {"addresses": [address], "socket_path": haproxy.SOCKET}
    if node := k3s.nodes.get(name):
        asked["node"] = {
            "version": k3s.version,
            "images": node.airgap_images,
            "urls": node.join_urls,
            "ca_hash": job.tokens.ca_hash,
            "servers": [k3s.nodes[server].mesh_address for server in servers if server != name],
            "port": API_PORT,
        }
        asked["pods"] = {"mtu": k3s.pod_mtu, "dns": dns.model_dump() if (dns := k3s.dns) else None}
    if name in servers:
        nodes = [*servers, *job.online("agent")]
        address = k3s.nodes[name].mesh_address
        asked["server"] = {"address": address, "port": API_PORT, "names": k3s.endpoint.sans, "nodes": nodes}
    return asked


def ask_hetzner(job: ClusterJob) -> Assignment | None:
    failover = job.balancers.failover
    if not job.hetzner or not isinstance(failover, HetznerFailover):
        return None
    api = Reconciler(job.hetzner.endpoint, job.hetzner.token, server_id=0, floating_ips=[])
    try:
        return Assignment(routed_to={ip: api.assignee(ip) for ip in failover.floating_ips})
    except ApiError as error:
        return Assignment(error=str(error))
