"""This server's etcd member: starting it, joining, and asking it things."""

import base64
import json
import secrets
import socket
import time

from . import certificates, paths
from .addresses import host_port
from .bootstrap import ETCD_CA, PEER_CA
from .certificates import crt, key
from .client import Client, tls
from .process import Component, Failure, Fatal, command_line, log, retry, run

CLIENT = paths.TLS / "etcd/client"
LOCAL_URL = "https://127.0.0.1:2379"
_GATEWAY = "127.0.0.1:2382"
# What stands for SQLite: the same etcd, on loopback only and in a place that does not count as etcd data.
_STANDALONE = paths.DB / "state.db"


class Datastore:
    """An etcd member, through its JSON gateway."""

    def __init__(self, gateway):
        self._gateway = gateway

    def call(self, method, **body):
        return self._gateway.post(f"/v3/{method}", body)

    def members(self):
        """In the form that /db/info has. Needs quorum."""
        listed = self.call("cluster/member/list", linearizable=True)["members"]
        return [member | {"ID": int(member["ID"])} for member in listed]

    def leadership(self):
        """The ids of this member and of its leader, or 0 for none."""
        status = self.call("maintenance/status")
        return int(status["header"]["member_id"]), int(status.get("leader", 0))

    def values(self, prefix):
        found = self.call("kv/range", key=_encoded(prefix), range_end=_encoded(prefix + "~"))
        return [base64.b64decode(item["value"]).decode() for item in found.get("kvs", [])]

    def put(self, name, value):
        self.call("kv/put", key=_encoded(name), value=_encoded(value))

    def delete(self, name):
        self.call("kv/deleterange", key=_encoded(name))


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


def etcdctl(endpoints, *arguments):
    credentials = ("--cacert", crt(ETCD_CA), "--cert", crt(CLIENT), "--key", key(CLIENT))
    return run("etcdctl", "--endpoints", ",".join(endpoints), *credentials, *arguments)


def peer_url(address):
    return f"https://{host_port(address, 2380)}"


def new_name(node_name):
    return f"{node_name}-{secrets.token_hex(4)}"


def set_data_aside():
    if paths.ETCD.exists():
        paths.ETCD.rename(paths.DB / f"etcd-old-{int(time.time())}")


def seat(members, name, url):
    """The member that a joiner already is, if an earlier attempt got that far."""
    for member in members:
        other = member.get("name", "")
        if other != name and other.rpartition("-")[0] == name.rpartition("-")[0]:
            raise Fatal("etcd cluster join failed: duplicate node name found, please use a unique name for this node")
    return next((member for member in members if url in member["peerURLs"] and member.get("name", name) == name), None)


class Member(Datastore):
    def __init__(self, settings, address, standalone):
        self.address = "127.0.0.1" if standalone else address
        self.standalone = standalone
        self._extra = settings.list("etcd-arg")
        self._folder = _STANDALONE if standalone else paths.ETCD
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        if not (self._folder / "name").exists():
            paths.write(self._folder / "name", new_name(settings.node_name))
        self.name = (self._folder / "name").read_text()
        self._url = peer_url(self.address)
        certificates.ensure_client(CLIENT, ETCD_CA, "etcd-client")
        super().__init__(Client(_GATEWAY, tls(ETCD_CA, CLIENT), timeout=3))

    def start(self, peer=None):
        """Start, through `peer` if this is a join, and return once this member votes."""
        with socket.socket(socket.AF_INET6 if ":" in self.address else socket.AF_INET) as probe:
            try:
                probe.bind((self.address, 0))  # before asking for a seat that could never be taken
            except OSError as error:
                raise Fatal(f"etcd: listen tcp {host_port(self.address, 2380)}: bind: {error.strerror}") from error
        others = retry("Waiting to join the etcd cluster", lambda: self._enter(peer)) if peer else []
        argv = command_line("etcd", self._flags(others), self._extra)
        if peer:
            self._catch_up(argv)
        Component(argv, self._notice_removal, grace=3)  # a clean stop gets time to hand the leadership over
        retry("Waiting for etcd", self._check_voter, 0.25)

    def _catch_up(self, argv):
        """Run etcd until it has the leader's snapshot.

        That snapshot swallows the answer to a new member's announcement. Left running, it repeats it only after 15 s.
        """
        first_run = Component(argv)
        snapshots = self._folder / "member/snap"
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline and (not any(snapshots.glob("*.snap")) or any(snapshots.glob("*.snap.db"))):
            time.sleep(0.1)
        first_run.stop()

    def _enter(self, peer):
        members = peer.get("/db/info")["members"]
        voters = [url for member in members if not member.get("isLearner") for url in member.get("clientURLs", [])]
        members = json.loads(etcdctl(voters, "member", "list", "-w", "json"))["members"]
        mine = seat(members, self.name, self._url)
        if not mine:
            if any(member.get("isLearner") for member in members):
                raise Failure("Waiting for other members to finish joining etcd cluster")
            try:  # newer etcd admits a learner while a voter is down; the one in k3s does not
                etcdctl(voters, "endpoint", "health", "--command-timeout=2s")
            except Failure as error:
                raise Failure("etcdserver: unhealthy cluster") from error
            etcdctl(voters, "member", "add", self.name, "--learner", "--peer-urls", self._url)
            log(f"Added member {self.name} to the etcd cluster as a learner")
        return [f"{member.get('name')}={member['peerURLs'][0]}" for member in members if member is not mine]

    def _flags(self, others):
        names = ["localhost", "127.0.0.1", self.address]
        server = certificates.save(paths.TLS / "etcd/server-client", certificates.issue(ETCD_CA, "etcd", names=names))
        peer = certificates.save(paths.TLS / "etcd/peer-server-client", certificates.issue(PEER_CA, "etcd", (), names))
        client_url = f"https://{host_port(self.address, 2379)}"
        return {
            "name": self.name,
            "data-dir": self._folder,
            "initial-cluster": ",".join([*others, f"{self.name}={self._url}"]),
            "initial-cluster-state": "existing" if others else "new",
            "initial-advertise-peer-urls": self._url,
            "advertise-client-urls": client_url,
            "listen-peer-urls": ",".join({self._url, peer_url("127.0.0.1")}),
            "listen-client-urls": ",".join(sorted({client_url, LOCAL_URL})),
            "listen-client-http-urls": f"https://{_GATEWAY}",
            "listen-metrics-urls": "http://127.0.0.1:2381",
            "cert-file": crt(server),
            "key-file": key(server),
            "trusted-ca-file": crt(ETCD_CA),
            "client-cert-auth": "true",
            "peer-cert-file": crt(peer),
            "peer-key-file": key(peer),
            "peer-trusted-ca-file": crt(PEER_CA),
            "peer-client-cert-auth": "true",
            "heartbeat-interval": 500,
            "election-timeout": 5000,
            "log-level": "warn",
            "warning-apply-duration": "5s",
            "unsafe-no-fsync": "true",  # a lab host's power cut spares the page cache
        }

    def _check_voter(self):
        members = self.members()
        if not any(member.get("name") == self.name and self._url in member["peerURLs"] for member in members):
            raise Failure(f"this server is not a member of the etcd cluster; expected {self.name}={self._url}")

    def _notice_removal(self, line):
        if "permanently removed from the cluster" in line:
            paths.write(paths.TOMBSTONE, "")
            log("This node has been removed from the etcd cluster; restart k3s to join again")
