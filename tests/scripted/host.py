"""A host that answers the node program's verbs from a few fields. Each method is the verb of that name."""

import copy
import re
from dataclasses import dataclass, field

from tests.scripted.kubernetes import Cluster, merged
from tests.unit.made_up_facts import AUTHORITY
from tests.unit.made_up_snapshots import RECORD, sealed
from tests.unit.pki import issue

CERTIFICATE = issue("node").pem
START_SECONDS, BOOT_SECONDS, KUBELET_SECONDS = 1, 2, 1


class Refused(Exception):
    """The verb answers with an error."""


@dataclass(eq=False)
class Host:
    world: object
    name: str
    role: str
    address: str
    powered: bool = True
    boot: int = 0
    back_at: float = 0
    roster: dict | None = None
    units: set = field(default_factory=set)
    lease: tuple | None = None
    tunnel: tuple = (None, {})
    setup: str = ""
    refuses_setup: bool = False
    setup_shuts_sshd: bool = False
    only_in_mesh: bool = False
    upgradable: tuple = ()
    needs_reboot: str | None = None

    enabled: bool = False
    started: float | None = None
    registered: bool = False
    """Since its last start."""
    files: dict = field(default_factory=dict)
    version: str | None = None
    staged: str | None = None
    owed: bool = False
    healthy_version: str | None = None
    unconfirmed: bool = False
    password: bool = False
    etcd_fails: bool = False
    """It gets as far as asking for a seat."""

    started_with: dict = field(default_factory=dict)
    """The passwords and the client CA."""
    passwords_are_newer: bool = False
    """Than etcd's."""
    crashing: bool = False
    starts: int = 0

    data: Cluster | None = None
    committed: int = 0
    tombstone: bool = False
    old_data: list = field(default_factory=list)
    snapshots: list = field(default_factory=list)
    reset: dict = field(default_factory=dict)
    refuses_reset: bool = False

    @property
    def answers(self):
        return self.powered and self.world.now >= self.back_at

    @property
    def running(self):
        return self.answers and self.started is not None and self.world.now >= self.started + START_SECONDS

    @property
    def ready(self):
        return self.running and self.data in self.world.with_quorum() and self.name in self.data.voters

    def _joins_with(self, flag):
        return any(f"\n{flag}:" in text for path, text in self.files.items() if "join" in path)

    def start(self):
        """As the unit does, with its guards."""
        may = self.role == "agent" or self.data or self._joins_with("server") or self._joins_with("cluster-init")
        if self.started is None and may and not self.tombstone:
            cluster = self.data or next(iter(self.world.with_quorum()), None)
            record, passwords = cluster.record if cluster else RECORD, self._passwords()
            self.crashing = bool(self.data) and (passwords["server"] != record["server"] or self.passwords_are_newer)
            if not self.crashing:
                self.started, self.registered = max(self.world.now, self.back_at), False
                self.passwords_are_newer = bool(self.data) and passwords["node"] != record["node"]
                self.started_with, self.starts = passwords | {"client_ca": record["client_ca"]}, self.starts + 1

    def _passwords(self):
        found = dict(re.findall(r'(?m)^(token|agent-token): "(?:.*:)?(.*)"', "".join(self.files.values())))
        return {"server": found.get("token"), "node": found.get("agent-token")}

    def power_cycle(self):
        self.boot, self.back_at, self.started = self.boot + 1, self.world.now + BOOT_SECONDS, None
        self.needs_reboot = None
        if self.enabled:
            self.start()

    def work(self):
        """What k3s does by itself."""
        cluster = next(iter(self.world.with_quorum()), None)
        if self.role == "server" and self.running and not self.data:
            if self._joins_with("cluster-init"):
                self.data = Cluster([self.name])
            elif cluster and self.etcd_fails:
                cluster.learners.setdefault(self.name, self.world.now)
            elif cluster and self.name not in cluster.voters:
                cluster.voters.append(self.name)
                self.data = cluster
        if cluster and self.has_kubelet:
            if not self.registered:
                labels = {"kubernetes.io/hostname": self.name}
                spec = {"podCIDR": f"10.42.{list(self.world.hosts).index(self.name)}.0/24"}
                status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": str(self.boot)}}
                metadata = {"name": self.name, "labels": labels, "resourceVersion": "1", "creationTimestamp": "2026-02"}
                node = {"metadata": metadata, "spec": spec, "status": status}
                cluster.nodes[self.name] = merged(cluster.nodes.get(self.name), node)
                self.registered = self.password = True
            gone = [pod for pod in cluster.pods if pod["spec"]["nodeName"] == self.name]
            cluster.pods = [p for p in cluster.pods if p not in gone or "deletionTimestamp" not in p["metadata"]]

    @property
    def has_kubelet(self):
        return self.kubelet_listens and self.world.now >= self.started + START_SECONDS + KUBELET_SECONDS

    @property
    def kubelet_listens(self):
        """A moment before it first reports."""
        return self.running and (self.role == "agent" or self.ready)

    # k3s

    def control_observe(self, unit):
        ready = self.role == "server" and self.ready
        names = {**dict.fromkeys(self.data.voters, True), **dict.fromkeys(self.data.learners, False)} if ready else {}
        members = [
            {
                "name": name * votes,
                "peerURLs": [f"https://{self.world.hosts[name].address}:2380"],
                "isLearner": not votes,
            }
            for name, votes in names.items()
        ]
        return {
            "active": self.running and (ready or self.role == "agent"),
            "crashes": int(self.world.now) if self.etcd_fails else 0,
            "unconfirmed": self.unconfirmed,
            "healthy_version": self.healthy_version,
            "has_password": self.password,
            "certificates": [CERTIFICATE] if self.world.shows_certificates else [],
            "has_data": bool(self.data),
            "tombstone": self.tombstone,
            "bootstrapping": self._joins_with("cluster-init"),
            "authority": AUTHORITY if self.data else None,
            "client_ca": self.started_with.get("client_ca"),
            "ready": ready,
            "members": members if ready else None,
        }

    def control_needs_restart(self, service, version, images):
        changed = any(self.files.get(f["path"]) != f["content"] for f in service["files"] if f["effect"] != "none")
        return changed or self.owed or version != self.version

    def control_apply(self, service, version, images, restart, wake):
        if version not in (self.version, self.staged):
            raise Refused(f"{version} is not staged")
        if restart or self.control_needs_restart(service, version, images):
            self.owed, self.unconfirmed, self.started = True, True, None
        self.files, self.version, self.enabled = {f["path"]: f["content"] for f in service["files"]}, version, True
        if wake:
            self.owed = False
            self.start()

    def control_start(self, unit):
        self.enabled = True
        self.start()

    def control_stop(self, unit, for_good):
        self.started, self.enabled, self.crashing = None, self.enabled and not for_good, False

    def control_confirm(self, fixed):
        self.unconfirmed, self.healthy_version = False, self.version

    def control_set_database_aside(self, unit):
        self.old_data += [self.data] if self.data else []
        self.started, self.data, self.tombstone, self.healthy_version = None, None, False, None
        self.passwords_are_newer = False
        return "db-before"

    def release_stage(self, version, mirror, images):
        self.staged = version
        return []

    def snapshots_save(self, name, upload):
        if upload or not self.ready:
            raise Refused("k3s saved no snapshot")
        self.snapshots.append((name, self.version))
        return {"name": name}

    def datastore_bootstrap_data(self):
        return sealed(self.data.record)

    def _authenticate(self, passwords):
        if not self.ready or self.started_with["server"] not in passwords:
            raise Refused("401")

    def rotation_store_tokens(self, passwords, server_password, agent_password):
        """k3s saves the CA that is on this server's disk, too."""
        self._authenticate(passwords)
        assert self.started_with["client_ca"] == self.data.record["client_ca"], "an older CA was stored"
        self.data.record = self.data.record | {"server": server_password, "node": agent_password}

    def rotation_store_client_ca(self, passwords, certificates, key, force):
        self._authenticate(passwords)
        if force:
            nodes = [host for host in self.world.hosts.values() if host.running]
            assert {host.started_with["client_ca"] for host in nodes} == {self.data.record["client_ca"]}, (
                "a node is cut off"
            )
        self.data.record = self.data.record | {"client_ca": certificates, "key": key}

    def rotation_expect(self, unit, token, server_password, agent_password):
        before = self.files
        for flag, value in (("token", token), ("agent-token", agent_password)):
            self.files = {
                path: re.sub(f"(?m)^{flag}: .*", f'{flag}: "{value}"', text) for path, text in self.files.items()
            }
        self.owed |= self.files != before
        self.passwords_are_newer &= self.started_with.get("node") == agent_password
        if self.crashing:
            self.start()

    def etcd_log_committed(self):
        return self.committed

    def reset_perform(self, attempt, snapshot, version, tokens):
        assert self.started is None, f"{self.name} was reset while it ran"
        source = self.world.snapshot if snapshot else self.data
        assert (tokens["token"] if tokens else self._passwords()["server"]) == source.record["server"]
        if not self.refuses_reset:
            self.passwords_are_newer = False
            self.old_data += [self.data] if self.data else []
            self.data = Cluster(
                [self.name], nodes=copy.copy(source.nodes), volumes=source.volumes, record=source.record
            )
            self.data.lease_ends = self.world.now + self.world.lease_seconds
            self.tombstone, self.healthy_version = False, None if snapshot else self.healthy_version
            self.reset |= {"unfinished": True}
        self.reset |= {"attempt": attempt, "done": not self.refuses_reset}
        return self.reset_outcome(attempt)

    def reset_outcome(self, attempt):
        return {"done": self.reset.get("attempt") == attempt and self.reset["done"], "copy": "db-before", "said": "no"}

    def reset_is_unfinished(self):
        return self.reset.get("unfinished", False)

    def reset_finish(self):
        self.reset["unfinished"] = False

    def reset_set_tombstone(self, present):
        self.tombstone = present

    def api_request(self, method, path, body=None, seconds=0):
        return self.data.request(method, path, body) if self.ready else (0, "Connection refused")

    def api_silent_kubelets(self, nodes):
        return {name: "no session" for name in nodes if not self.world.hosts[name].kubelet_listens}

    # The rest

    def mesh_prepare(self, marker, owners, needs, one_use_key, ports):
        links = {"eth0": [f"192.0.2.{self.address.rpartition('.')[2]}/24"]}
        return {
            "public_key": f"key of {self.name}",
            "installed": [],
            "links": links,
            "ssh_port": 22,
            "setup": self.setup,
            "selinux": False,
        }

    def owner_firewall_converge(self, needs, addresses, may_open):
        return False

    def setup_apply(self, setup):
        self.setup = "unfinished" if self.refuses_setup else setup["revision"]
        if self.refuses_setup:
            raise Refused("the script exited with 1")

    def mesh_apply(self, firewall, tunnel, watch, link, mtu, placeholder):
        own, *sections = tunnel["files"][0]["content"].split("[Peer]")
        peers = {re.search("PublicKey = (.*)", text)[1]: text.partition("#")[0].strip() for text in sections}
        before, self.tunnel = self.tunnel, ((firewall, own.partition("\n\n")[0]), peers)
        only = [key for key, _ in peers.items() ^ before[1].items()] if before[0] == self.tunnel[0] else None
        return {"changed": [], "only_peers": only}

    def probe_paths(self, addresses, mtu, seconds, timed):
        names = {host.address: name for name, host in self.world.hosts.items()}
        pairs = {address: frozenset((self.name, names[address])) for address in addresses}
        self.world.tried |= set(pairs.values())
        silent = [address for address in addresses if pairs[address] in self.world.blocked]
        return {"silent": silent, "narrow": [], "working_mtu": mtu, "delays": {}}

    def mesh_read_roster(self, owners):
        return self.roster

    def mesh_write_roster(self, roster):
        self.roster = roster

    def services_converge(self, services):
        self.units |= {service["unit"] for service in services}
        return {}

    def services_remove(self, unit):
        self.units.discard(unit)

    def holder_report(self, address, socket_path):
        hosts = self.world.hosts.values()
        holder = next((host for host in hosts if host.answers and "k3mesh-balancer-watch.service" in host.units), None)
        up = {host.name: host.kubelet_listens for host in hosts}
        backends = {f"{name}_{kind}": up for name in self.world.frontends for kind in ("ready", "thorough")}
        assignment = {"routed_to": self.world.routed_to(self.name), "error": None}
        return {"holds": holder is self, "backends": backends if self.units else None, "assignment": assignment}

    def cleanup_clean(self, expected):
        assert not (self.data and self.name in self.data.voters and self.world.lasts), f"{self.name} is still a voter"
        self.started, self.enabled, self.data, self.roster, self.units = None, False, None, None, set()
        return {"cleaned": True, "kept": None, "left": []}

    def updates_pending(self):
        return {"packages": list(self.upgradable), "reboot": self.needs_reboot}

    def updates_upgrade(self):
        self.needs_reboot = "its kernel is new" if "linux" in self.upgradable else self.needs_reboot
        self.started = None if "broken" in self.upgradable else self.started
        done, self.upgradable = self.updates_pending(), ()
        return done

    def facts_boot_id(self):
        return f"{self.boot}\n"

    def system_reboot(self):
        self.power_cycle()
