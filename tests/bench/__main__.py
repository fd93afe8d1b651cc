"""The command line behind scripts/bench."""

import argparse
import json
import sys
from functools import partial
from itertools import groupby
from pathlib import Path

from tests.bench import (
    at_hetzner,
    changes,
    connections,
    failover,
    first_build,
    large_mesh,
    report,
    scale,
    stability,
    three,
    throughput,
)
from tests.bench.figures import Figures
from tests.bench.soak import soak
from tests.bench.soak.steps import THREE
from tests.lab.shell import LabError, say
from tests.scenarios.deployment import on_a_lab

# Neighbours with the same second word share a lab.
PARTS = {
    "failover": (failover.measure, "seven hosts"),
    "stability": (stability.measure, "seven hosts"),
    "unchanged": (changes.unchanged, "seven hosts"),
    "reload": (changes.reloads, "seven hosts"),
    "agents": (changes.agents, "seven hosts"),
    "servers": (changes.servers, "seven hosts"),
    "upgrade": (changes.upgrades, "seven hosts"),
    "hetzner": (at_hetzner.measure, "hetzner"),
    "three": (three.measure, "three servers"),
    "build": (first_build.measure, "blank hosts"),
    "scale": (scale.measure, "no hosts"),
    "mesh": (large_mesh.measure, "fifty hosts"),
    "throughput": (throughput.measure, "four hosts"),
    "connections": (connections.measure, "three hosts"),
    "soak": (soak.measure, "soak"),
    "soak-three": (partial(soak.measure, first=THREE), "soak on three servers"),
}
DEFAULT = ("failover", "hetzner")


def _positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < 1e6:
            raise ValueError
        return value

    number.__name__ = "positive number"
    return number


def parse(arguments):
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description="Measures k3mesh on the lab. It needs root and an idle machine; docs/benchmarks.md has the method.",
        epilog="It exits with 1 if a target is missed, and with 2 if a part could not be measured.",
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} or all (default: {' '.join(DEFAULT)})")
    add("--runs", type=_positive(int), default=5, help="of each measurement (default: 5)")
    add("--fault", action="append", choices=failover.CHOICES, help="only this fault of failover; may be repeated")
    add("--minutes", type=_positive(float), default=10, help="of each condition of stability (default: 10)")
    add("--steps", type=_positive(int), default=100, help="of the soak (default: 100)")
    add("--seed", type=int, default=1, help="for the soak's steps and the faults' timing (default: 1)")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--chart", type=Path, default=Path("bench.svg"), help="where to draw the outages (default: bench.svg)")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [part for part in options.parts if part not in (*PARTS, "all")]:
        parser.error(f"no part is named {unknown[0]!r}; choose from {', '.join(PARTS)} and all")
    options.parts = [part for part in PARTS if part in (options.parts or DEFAULT) or "all" in options.parts]
    if options.fault and "failover" not in options.parts:
        parser.error("--fault belongs to the part failover")
    if not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")
    return options


def main(arguments):
    options, figures, broken = parse(arguments), Figures(), []
    for _, parts in groupby(options.parts, key=lambda part: PARTS[part][1]):
        parts = list(parts)
        try:
            with on_a_lab() as site:
                while parts:
                    PARTS[parts[0]][0](site, figures, options)
                    parts.pop(0)
        except (LabError, AssertionError, KeyboardInterrupt) as error:
            say(f"not measured in full: {', '.join(parts)}. {error}")
            broken += parts
            if isinstance(error, KeyboardInterrupt):
                break
    if options.json:
        listed = [figure.as_json() for figure in figures.values()]
        print(json.dumps({"source": report.SOURCE, "figures": listed, "unfinished": broken}, indent=2))
    elif figures:
        report.print_table(figures.values())
    if outages := [figure for name, figure in figures.items() if name.endswith((": API", ": ingress"))]:
        report.draw_chart(outages, options.chart)
        say(f"the chart is in {options.chart.resolve()}")
    return 2 if broken else int(any(figure.holds is False for figure in figures.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
