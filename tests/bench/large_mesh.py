"""A mesh of fifty hosts: building it, and adding one while the others ping each other."""

import re

from tests.bench.timeline import Timeline, covered
from tests.lab.shell import CHECKOUT, say
from tests.scenarios.example import Example

HOSTS = {f"host-{number}": f"192.0.2.{100 + number}" for number in range(1, 51)}
NEWCOMER = {"host-51": "192.0.2.151"}
START_PING = "systemd-run --unit=ping --property=StandardOutput=truncate:/run/echoes ping -i 0.25 {}"


def measure(site, figures, options):
    for run in range(options.runs):
        say(f"a mesh of {len(HOSTS)} hosts, run {run + 1} of {options.runs}")
        for host in site.lab.host_names():
            site.lab.remove_host(host)
        site.lab.add_hosts(list((HOSTS | NEWCOMER).items()))
        program = Example(site, CHECKOUT / "tests/bench/programs/mesh", stack=f"mesh-{run}")
        program.set(settings={"hosts": HOSTS})
        built = Timeline.of_up(site, **program.options)
        figures.record("Mesh of 50: build", "s", built.seconds, most=90)
        figures.record("Mesh of 50: packages, within the build", "s", covered(built.spans("network.mesh.prepare")))

        addresses = program.outputs()["addresses"]
        names = list(HOSTS)
        for name, next_one in zip(names[::2], names[1::2], strict=True):
            site.lab.sh(name, START_PING.format(addresses[next_one]))
        program.set(settings={"hosts": HOSTS | NEWCOMER})
        figures.record("Mesh of 50: add one", "s", Timeline.of_up(site, **program.options).seconds, most=20)
        answered = [_echoes(site, name) for name in names[::2]]
        figures.record("Mesh of 50: echoes sent meanwhile", "", sum(map(max, answered)))
        figures.record("Mesh of 50: echoes lost meanwhile", "", sum(max(one) - len(one) for one in answered), most=0)


def _echoes(site, name):
    """The numbers of those that were answered. The last may still be on its way, and counts as one."""
    said = site.out(name, "systemctl kill -s INT ping; while systemctl -q is-active ping; do :; done; cat /run/echoes")
    answered = {int(number) for number in re.findall(r"bytes from .* icmp_seq=(\d+)", said)}
    return answered | {int(re.search(r"(\d+) packets transmitted", said)[1])}
