"""The soak's script. It follows from the seed alone, so a run can be repeated."""

import random
from dataclasses import dataclass

# Every host that may take part, by pool, with the last part of its address.
SPARES = {
    "lb": {f"lb-{number}": 10 + number for number in (1, 2, 3)},
    "server": {f"server-{number}": 20 + number for number in (1, 2, 3, 4, 5)},
    "agent": {f"agent-{number}": 30 + number for number in (1, 2, 3, 4)},
}
FIRST = {"lb": ("lb-1", "lb-2"), "server": ("server-1", "server-2", "server-3"), "agent": ("agent-1", "agent-2")}
THREE = {"server": FIRST["server"]}
FAULTS = ("kill", "freeze", "partition", "reboot")
WEIGHTS = dict.fromkeys(FAULTS, 17) | {"add": 7, "remove": 7, "interrupted up": 10, "k3mesh reboot": 5, "restore": 3}


@dataclass(frozen=True)
class Fault:
    kind: str
    host: str
    seconds: float
    """Until the next step."""
    overlaps: bool
    """It lasts through the next step too."""

    def __str__(self):
        return f"{self.kind} {self.host} for {self.seconds:.0f} s{', and on' if self.overlaps else ''}"


@dataclass(frozen=True)
class Edit:
    kind: str
    pools: dict
    change: str
    killed_after: float | None = None
    flags: tuple = ()

    def __str__(self):
        killed = f", with up killed after {self.killed_after:.0f} s" if self.killed_after else ""
        return " ".join((self.change, *self.flags)) + killed


@dataclass(frozen=True)
class Operation:
    kind: str
    hosts: tuple
    """The one to reboot, or the servers whose k3s stops before the restore."""

    def __str__(self):
        return f"{self.kind}: {', '.join(self.hosts)}"


def script(seed, count, first=FIRST):
    chance, pools, steps = random.Random(seed), first, []
    while len(steps) < count:
        (kind,) = chance.choices(list(WEIGHTS), WEIGHTS.values())
        before = steps[-1] if steps and isinstance(steps[-1], Fault) and steps[-1].overlaps else None
        if kind in FAULTS:
            hosts = [host for names in pools.values() for host in names if not before or host != before.host]
            steps.append(Fault(kind, chance.choice(hosts), chance.uniform(1, 10), chance.random() < 0.3))
            continue
        if kind == "k3mesh reboot":
            steps.append(Operation(kind, (chance.choice([host for names in pools.values() for host in names]),)))
            continue
        if kind == "restore":
            steps.append(Operation(kind, tuple(chance.sample(pools["server"], len(pools["server"]) // 2 + 1))))
            continue
        interrupted = kind == "interrupted up"
        if edits := list(_edits(chance, pools, ("add", "remove", "swap") if interrupted else (kind,))):
            pool, gone, new = chance.choice(edits)
            pools = pools | {pool: tuple(sorted({*pools[pool], *new} - set(gone)))}
            change = " and ".join(f"{verb} {', '.join(who)}" for verb, who in (("add", new), ("remove", gone)) if who)
            flags = chance.choice([(), ("--continue-on-error",)])
            steps.append(Edit(kind, pools, change, chance.uniform(5, 35) if interrupted else None, flags))
    return steps


def _edits(chance, pools, kinds):
    """Servers stay an odd number of at least three, with two balancers and at least one agent if there are such."""
    for pool, at_once, least in (("agent", 1, 1), ("server", 2, 3), ("lb", None, 2)):
        if pool not in pools:
            continue
        free = [name for name in SPARES[pool] if name not in pools[pool]]
        if "add" in kinds and at_once and len(free) >= at_once:
            yield pool, [], chance.sample(free, at_once)
        if "remove" in kinds and at_once and len(pools[pool]) - at_once >= least:
            yield pool, chance.sample(pools[pool], at_once), []
        if "swap" in kinds and free:
            yield pool, chance.sample(pools[pool], 1), chance.sample(free, 1)
