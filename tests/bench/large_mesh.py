"""A mesh of fifty hosts: building it, and adding one while the others ping each other."""

import re

from tests.bench import release
from tests.bench.timeline import Timeline, covered
from tests.lab.shell import CHECKOUT, say
from tests.scenarios.example import Example

HOSTS = {f"host-{number}": f"192.0.2.{100 + number}" for number in range(1, 51)}
NEWCOMER = {"host-51": "192.0.2.151"}
START_PING = "systemd-run --unit=ping --property=StandardOutput=truncate:/run/echoes ping -i 0.25 {}"


def measure(site, figures, options):
    for run in range(options.runs):
        built, grown = {}, {}
        for version, env in release.in_turns(site, run):
            say(f"a mesh of {len(HOSTS)} hosts by {version}, run {run + 1} of {options.runs}")
            for host in site.lab.host_names():
                site.lab.remove_host(host)
            site.lab.add_hosts(list((HOSTS | NEWCOMER).items()))
            program = Example(site, CHECKOUT / "tests/bench/programs/mesh", stack=f"mesh-{version}-{run}")
            program.options["env"] |= env
            program.set(settings={"hosts": HOSTS})
            built[version] = Timeline.of_up(site, **program.options)
            grown[version], answered = _add_one(site, program)
            if version == release.TODAY:
                figures.record("Mesh of 50: echoes sent meanwhile", "", sum(map(max, answered)))
                lost = sum(max(one) - len(one) for one in answered)
                figures.record("Mesh of 50: echoes lost meanwhile", "", lost, most=0)
        ours = built[release.TODAY]
        figures.record("Mesh of 50: build", "s", ours.seconds, built[release.RELEASE].seconds, most=90)
        figures.record("Mesh of 50: packages, within the build", "s", covered(ours.spans("network.mesh.prepare")))
        release.compare(figures, "Mesh of 50: add one", {version: one.seconds for version, one in grown.items()}, 0.4)
        grown[release.TODAY].record(figures, "Mesh of 50: add one")


def _add_one(site, program):
    addresses, names = program.outputs()["addresses"], list(HOSTS)
    for name, next_one in zip(names[::2], names[1::2], strict=True):
        site.lab.sh(name, START_PING.format(addresses[next_one]))
    program.set(settings={"hosts": HOSTS | NEWCOMER})
    return Timeline.of_up(site, **program.options), [_echoes(site, name) for name in names[::2]]


def _echoes(site, name):
    """The numbers of those that were answered. The last may still be on its way, and counts as one."""
    said = site.out(name, "systemctl kill -s INT ping; while systemctl -q is-active ping; do :; done; cat /run/echoes")
    answered = {int(number) for number in re.findall(r"bytes from .* icmp_seq=(\d+)", said)}
    return answered | {int(re.search(r"(\d+) packets transmitted", said)[1])}
