"""Ask every host, Hetzner and the bucket, once and at the same time. A dead host costs one short deadline."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from k3mesh.diagnose.doctor.bucket import ask_bucket
from k3mesh.diagnose.doctor.facts import Facts, HostFacts, JoinFault, Silence
from k3mesh.diagnose.doctor.hetzner import ask_hetzner
from k3mesh.node import checkup
from k3mesh.node.network import probe
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.balancers import INGRESS
from k3mesh.plan.mesh import INTERFACE
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.remote.fleet import Fleet, Unreachable
from k3mesh.remote.report import HostFailure
from k3mesh.remote.transport import PATIENCE, Transport
from k3mesh.render import firewall, haproxy, wireguard

_AT_ONCE = 64
_SECONDS_A_HOST = 0.02


def _ask(fleet: Fleet, name: str, seconds: float, asked: checkup.Questions) -> HostFacts | Silence:
    try:
        fleet.log_in(name)
        before, facts = time.time(), fleet.call_within(seconds * PATIENCE, name, checkup.gather, seconds, asked)
    except Unreachable as failure:
        return Silence(fault=failure.fault, said=failure.said, cause=failure.cause, fix=failure.fix)
    except HostFailure as failure:
        return Silence(fault=None, said=failure.text)
    finally:
        fleet.leave(name)
    # Its clock was read between the question and the answer.
    return HostFacts(**facts, skew=facts["time"] - min(max(facts["time"], before), time.time()))


def gather(job: ClusterJob, seconds: float) -> Facts:
    """`seconds` is how long a login, and then a host's probes, may take."""
    names = list(job.access.logins)
    seconds += len(names) * _SECONDS_A_HOST
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        with Fleet(job.access, Transport(job.access.keyring, timeout=seconds)) as fleet:
            hetzner = pool.submit(ask_hetzner, job)
            bucket = pool.submit(ask_bucket, job, seconds)
            from_here = pool.submit(probe.join_url, job.k3s.endpoint.url, job.tokens.ca_hash)
            answers = list(pool.map(lambda name: _ask(fleet, name, seconds, questions(job, name)), names))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    by_name, fault = dict(zip(names, answers, strict=True)), from_here.result()
    return Facts(
        now=datetime.now(UTC),
        hosts={name: answer for name, answer in by_name.items() if isinstance(answer, HostFacts)},
        silent={name: answer for name, answer in by_name.items() if isinstance(answer, Silence)},
        hetzner=hetzner.result(),
        bucket=bucket.result(),
        from_here=JoinFault(**fault) if fault else None,
    )


def questions(job: ClusterJob, name: str) -> checkup.Questions:
    mesh, k3s, servers = job.mesh, job.k3s, job.online("server")
    asked: checkup.Questions = {
        "host": {
            "owners": job.access.keyring.owners,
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
        address = job.balancers.failover.election_address(candidates=2)
        asked["balancer"] = {"address": address, "socket_path": haproxy.SOCKET}
    if not job.balancers.balancers and name in job.endpoint_users[:1]:
        ports = [frontend.port for frontend in job.balancers.frontends if frontend.name in INGRESS]
        asked["web"] = {"address": k3s.endpoint.address, "ports": ports}
    if node := k3s.nodes.get(name):
        asked["node"] = {
            "version": k3s.version,
            "images": node.airgap_images,
            "urls": list(node.join_urls),
            "ca_hash": job.tokens.ca_hash,
            "servers": [k3s.nodes[server].mesh_address for server in servers if server != name],
            "port": API_PORT,
        }
        asked["pods"] = {"mtu": k3s.pod_mtu, "dns": dns.model_dump() if (dns := k3s.dns) else None}
    if name in servers:
        nodes, address = job.online("server", "agent"), k3s.nodes[name].mesh_address
        asked["server"] = {"address": address, "port": API_PORT, "names": k3s.endpoint.sans, "nodes": nodes}
    return asked
