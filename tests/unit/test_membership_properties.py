"""Random edits, failures and interruptions, with the decisions driven as the phases drive them."""

import contextlib
import random
from collections import Counter
from itertools import count

from k3mesh.lifecycle.k3s import membership
from k3mesh.lifecycle.k3s.membership import Action
from k3mesh.remote.report import Failure
from tests.unit.etcd_model import Server, World

MISHAPS = ["add", "drop", "swap", "edit", "die", "boot", "boot", "crash", "hang", "wipe", "expel"]


class Interrupted(Exception):
    pass


class History:
    def __init__(self, seed, tally):
        self.dice, self.tally = random.Random(seed), tally
        self.names = (f"s{number}" for number in count(1))
        self.world = World([next(self.names) for _ in range(self.dice.choice([1, 2, 3, 3, 5]))])
        self.calm = False

    def mishap(self):
        world, dice = self.world, self.dice
        name = dice.choice(list(world.servers))
        server = world.servers[name]
        match dice.choice(MISHAPS):
            case "add":
                self.plan(next(self.names))
            case "drop" if name in world.planned and len(world.planned) > 1:
                world.planned.remove(name)
            case "swap":
                world.planned = []
                for _ in range(dice.choice([1, 3])):
                    self.plan(next(self.names))
            case "edit":
                for other in world.planned:
                    world.servers[other].stale = True
            case "die":
                server.powered = server.running = server.hung = False
            case "boot":
                server.powered = True
                world.start(name)
            case "crash":
                server.running = server.hung = False
            case "hang":
                server.hung = server.running
            case "wipe":
                world.servers[name] = Server()
            case "expel" if len(world.up()) == len(world.voters) > 2:
                world.remove(name)

    def plan(self, name):
        self.world.servers[name] = Server()
        self.world.planned.insert(self.dice.randint(0, len(self.world.planned)), name)

    def interruption(self, chance):
        if not self.calm and self.dice.random() < chance:
            raise Interrupted

    def found(self):
        world = self.world
        name, is_new = membership.bootstrap_server(world.survey())
        if is_new or (world.servers[name].cluster_init and name in world.planned):
            world.servers[name].cluster_init = True
            self.interruption(0.6)
            world.start(name)
            self.interruption(0.3)
        world.servers[name].cluster_init &= name not in world.planned
        self.interruption(0.2)
        world.bootstrapped = True

    def converge(self):
        taken = []
        while step := membership.next_step(self.world.survey()):
            assert step not in taken, f"{step} did not help"
            taken.append(step)
            self.tally[step.action] += 1
            self.take(step.action, step.server)
            self.interruption(0.05)

    def take(self, action, name):
        world = self.world
        match action:
            case Action.REVIVE:
                for holder in world.survey().with_data:
                    world.start(holder)
                if not world.survey().ready:
                    raise Failure("no quorum")
            case Action.EVICT:
                world.remove(name)
            case Action.SET_ASIDE:
                world.set_aside(name)
            case Action.REPAIR | Action.UPDATE:
                if action is Action.UPDATE or world.servers[name].stale or world.servers[name].hung:
                    world.restart(name)
                world.start(name)
                world.servers[name].unconfirmed = True
                self.interruption(0.1)
                world.servers[name].unconfirmed = False
            case Action.JOIN:
                world.add_learner(name)
                self.interruption(0.3)
                world.promote()

    def retire(self):
        world = self.world
        for name in [name for name in world.servers if name not in world.planned]:
            membership.refuse_unsafe_removal(world.survey(), name)
            world.remove(name)
            del world.servers[name]
            self.tally["retired"] += 1

    def up(self):
        world = self.world
        if not world.bootstrapped:
            self.found()
        self.converge()
        self.retire()
        online = {name for name in world.planned if world.servers[name].powered}
        assert online == set(world.up())
        assert not any(world.servers[name].stale or world.servers[name].unconfirmed for name in online)
        assert set(world.voters) <= set(world.planned)
        assert membership.next_step(world.survey()) is None


def test_no_history_bootstraps_twice_or_loses_the_quorum():
    tally = Counter()
    for seed in range(900):
        history = History(seed, tally)
        world = history.world
        try:
            for _ in range(8):
                for _ in range(history.dice.randint(0, 3)):
                    history.mishap()
                with contextlib.suppress(Failure, Interrupted):
                    history.up()
            # With every host back and most members' data intact, nothing may be refused.
            if world.bootstrapped and 2 * sum(world.servers[name].has_data for name in world.voters) > len(
                world.voters
            ):
                history.calm = True
                for name, server in world.servers.items():
                    server.powered, server.hung = True, False
                    world.start(name)
                history.up()
                tally["healed"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}: planned {world.planned}, voters {world.voters}, {world.servers}")
            raise
    assert min(tally[event] for event in (*Action, "retired", "healed")) > 20, tally
