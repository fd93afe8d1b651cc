"""Servers as k3s and etcd would behave, which raise AssertionError the moment a step does harm."""

from dataclasses import dataclass

from k3mesh.lifecycle.k3s.membership import Survey
from k3mesh.lifecycle.k3s.observed import EtcdMember, Observed


def address(name):
    return f"10.44.0.{name.removeprefix('s')}"


def member(name, started=True, learner=False):
    return EtcdMember(name=f"{name}-0a1b2c3d" * started, peerURLs=[f"https://{address(name)}:2380"], isLearner=learner)


@dataclass
class Server:
    powered: bool = True
    running: bool = False
    has_data: bool = False
    hung: bool = False
    """Its etcd votes, but its API is not ready."""
    tombstone: bool = False
    cluster_init: bool = False
    stale: bool = False
    unconfirmed: bool = False


class World:
    def __init__(self, planned):
        self.planned = list(planned)
        self.servers = {name: Server() for name in planned}
        """Planned and departing ones."""
        self.voters = []
        self.learner = None
        self.bootstrapped = False
        """Whether the found phase has ever ended well."""

    def up(self):
        servers = ((name, self.servers[name]) for name in self.voters)
        return [name for name, server in servers if server.powered and server.running and server.has_data]

    def has_quorum(self):
        return 2 * len(self.up()) > len(self.voters)

    def survey(self):
        ready = [name for name in self.up() if self.has_quorum() and not self.servers[name].hung]
        members = [*map(member, self.voters), *([member(self.learner, False, True)] if self.learner else [])]
        seen = {
            name: Observed(
                active=server.running,
                has_data=server.has_data,
                tombstone=server.tombstone,
                bootstrapping=server.cluster_init,
                stale=server.stale,
                unconfirmed=server.unconfirmed,
                authority="CA" if server.has_data else None,
                ready=name in ready,
                members=members if name in ready else None,
            )
            for name, server in self.servers.items()
            if server.powered
        }
        return Survey(self.planned, {name: address(name) for name in self.servers}, seen)

    def start(self, name):
        server = self.servers[name]
        if server.cluster_init and not server.has_data:
            assert not self.bootstrapped, f"{name} bootstrapped a second cluster"
            assert not any(other.has_data for other in self.servers.values()), f"{name} bootstrapped a second cluster"
            self.voters, server.has_data = [name], True
        server.running = server.has_data and name in self.voters

    def restart(self, name):
        unavoidable = len(self.voters) <= 2 and self.up() == self.voters
        self.servers[name].running = False
        assert self.has_quorum() or unavoidable, f"restarting {name} lost the quorum"
        self.start(name)
        self.servers[name].stale = self.servers[name].hung = False

    def add_learner(self, name):
        assert name not in self.voters, f"{name} is a duplicate node name"
        assert self.up() == self.voters, f"{name} waits for ever: etcd admits nobody while a voter is down"
        assert self.learner in (None, name), f"{name} waits for ever: etcd admits one learner at a time"
        self.learner = name

    def promote(self):
        self.servers[self.learner] = Server(running=True, has_data=True)
        self.voters, self.learner = [*self.voters, self.learner], None

    def remove(self, name):
        server = self.servers[name]
        if name in self.voters:
            server.tombstone = name in self.up()
            self.voters.remove(name)
            assert self.has_quorum(), f"removing {name} lost the quorum"
        self.learner = None if self.learner == name else self.learner
        server.running = False

    def set_aside(self, name):
        assert name not in self.voters, f"{name} lost its data while it was a member"
        self.servers[name] = Server()
