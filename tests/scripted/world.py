"""The scripted hosts behind the transport. After every call it checks that no harm was done."""

import pickle

from k3mesh.phases.jobs import BootstrapJob
from k3mesh.phases.procedure import PHASES
from k3mesh.remote.session import Fault, SessionError
from tests.scripted.host import Host, Refused
from tests.unit.made_up_facts import job_of as made_up_job

ALWAYS = {
    **dict.fromkeys(("steering.deprioritise", "steering.reinstate", "steering.reinstate_all", "system.receive")),
    **dict.fromkeys(("probe.join_url", "pod_network.lookup_fault", "logins.authorize", "floating.release")),
    **dict.fromkeys(("floating.pause", "record.keep")),
    **{verb: {} for verb in ("probe.closed_ports", "probe.echo", "web.silences")},
    **{verb: [] for verb in ("probe.missing_names", "disks.complaints", "floating.standing", "logins.admit")},
    "pod_network.paths": {"silent": [], "narrow": []},
    "facts.clock": 1.0,
    "services.journal": "its journal",
    "api.credentials": {},
}


class Killed(BaseException):
    """The operator's process is gone."""


def job_of(written):
    """A VM's id follows from its name, so that it stays through edits."""
    job = made_up_job(written)
    members = {
        name: member.model_copy(update={"login": member.login.model_copy(update={"identity": vm_id(name)})})
        for name, member in job.mesh.members.items()
    }
    mesh = job.mesh.model_copy(update={"members": members})
    logins = {name: members[name].login for name in mesh.online}
    contacts = {name: login for name, login in logins.items() if mesh.keeps_roster(members[name])}
    keyring = job.access.keyring.model_copy(update={"vm_key": ""})
    access = job.access.model_copy(update={"logins": logins, "contacts": contacts, "keyring": keyring})
    return job.model_copy(update={"mesh": mesh, "access": access})


def vm_id(name):
    return str(int.from_bytes(name.encode()) % 10**9)


class World:
    def __init__(self):
        self.now, self.hosts, self.calls = 0.0, {}, []
        self.frontends, self.floating_ips = [], []
        self.tried, self.blocked = set(), set()
        """Pairs of hosts in the mesh."""
        self.snapshot = None
        """The cluster that a snapshot holds."""
        self.lease_seconds = 0
        self.shows_certificates = False
        self.lasts = True
        """It is not being destroyed."""
        self.keeps_quorum = False
        self.on_call = None
        """Is told the number of each call, and whether it has been carried out."""
        self.answers = dict(ALWAYS)

    def copy(self):
        return pickle.loads(pickle.dumps(self))

    def meet(self, job):
        for name, member in job.mesh.members.items():
            self.hosts.setdefault(name, Host(self, name, member.role, member.mesh_address))
        self.frontends = [frontend.name for frontend in job.balancers.frontends]
        self.floating_ips = list(getattr(job.balancers.failover, "floating_ips", ()))

    def routed_to(self, name):
        return dict.fromkeys(self.floating_ips, int(vm_id(name)))

    def up(self, job, phases="connect balance servers agents labels retire"):
        """Returns the last one's outcome."""
        self.meet(job)
        return [PHASES[phase].run(job) for phase in phases.split()][-1]

    def build(self, job):
        self.up(job, "connect balance")
        PHASES["found"].run(BootstrapJob(access=job.access, k3s=job.k3s, tokens=job.tokens))
        self.up(job, "servers agents labels retire")
        self.calls.clear()
        self.tried.clear()
        return self

    # etcd

    def _with_majority(self, counts):
        clusters = dict.fromkeys(host.data for host in self.hosts.values() if host.data)
        return [
            cluster
            for cluster in clusters
            if 2 * sum(self.hosts[name].data is cluster and counts(self.hosts[name]) for name in cluster.voters)
            > len(cluster.voters)
        ]

    def with_quorum(self):
        return self._with_majority(lambda host: host.running)

    @property
    def cluster(self):
        (cluster,) = self.with_quorum()
        return cluster

    def _could_have_quorum(self):
        """If every host that is off were switched on."""
        shut_out = {key for host in self.hosts.values() for key in (host.roster or {}).get("shut_out", ())}
        return self._with_majority(
            lambda host: (host.enabled or host.running) and not host.tombstone and f"key of {host.name}" not in shut_out
        )

    def wait(self, seconds):
        self.now += seconds
        for cluster in self.with_quorum():
            for host in (self.hosts[name] for name in cluster.control(self.now)):
                host.tombstone, host.started = host.running, None
        for host in self.hosts.values():
            if host.started is not None:
                host.work()
        assert len(self.with_quorum()) <= 1, "two clusters run"
        assert not self.keeps_quorum or self.with_quorum(), f"the quorum was lost after {self.calls[-1]}"

    def assert_no_second_cluster_could_start(self):
        assert len(self._could_have_quorum()) <= 1, f"a reboot would start two clusters after {self.calls[-1]}"

    # The transport

    def open(self, name, login, only_key=None, relay=None):
        if (relay and not self.hosts[relay.name].answers) or (not relay and self.hosts[name].only_in_mesh):
            raise SessionError(Fault.UNREACHABLE, "timed out")
        if not self.hosts[name].answers:
            raise SessionError(Fault.UNREACHABLE, "timed out")
        if self.hosts[name].setup and self.hosts[name].setup_shuts_sshd:
            raise SessionError(Fault.LOGIN, "Permission denied")
        return Connection(self, self.hosts[name])

    def close(self):
        pass


class Connection:
    def __init__(self, world, host):
        self.world, self.host, self.boot, self.is_open = world, host, host.boot, True

    def exchange(self, request, seconds):
        world, verb, arguments = self.world, ".".join(request["verb"].split(".")[-2:]), request["args"]
        number = len(world.calls)
        world.calls.append((self.host.name, verb))
        try:
            if not self.host.answers or self.host.boot != self.boot:
                raise SessionError(Fault.DROPPED, "Connection reset")
            world.on_call and world.on_call(number, False)
            reply = self._answer(verb, arguments)
            world.wait(0)
            world.on_call and world.on_call(number, True)
        except SessionError:
            self.close()
            raise
        return reply

    def _answer(self, verb, arguments):
        try:
            if verb == "lease.take":
                return {"result": self._take_lease(**arguments)}
            if verb in self.world.answers:
                return {"result": self.world.answers[verb]}
            return {"result": getattr(self.host, verb.replace(".", "_"))(**arguments)}
        except Refused as refusal:
            return {"error": str(refusal)}

    def _take_lease(self, token, holder):
        if (lease := self.host.lease) and lease[0] != token:
            return {"holder": lease[1], "renewed": self.world.now}
        self.host.lease, self.leased = (token, holder), True
        return None

    def close(self):
        if self.is_open and getattr(self, "leased", False):
            self.host.lease = None
        self.is_open = False
