"""What 50 and 500 nodes cost the operator's machine. The engine and the program are real; no host exists."""

import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.lab.shell import LabError, say
from tests.scenarios.deployment import UP, cluster_of, descendants, hosts

SMALL, LARGE = 50, 500
MEGABYTE = 1e6


def _existing(size):
    agents = {
        f"agent-{number}": {"address": f"198.18.{number // 250}.{number % 250 + 1}"} for number in range(size - 5)
    }
    servers = [(f"server-{number}", 20 + number) for number in (1, 2, 3)]
    pools = {"lb": hosts("balancer", ("lb-1", 11), ("lb-2", 12)), "server": hosts("server", *servers)}
    return cluster_of("large", **pools, agent={"role": "agent", "hosts": agents})


def _at_hetzner(size):
    counts = {"lb": ("balancer", 2), "server": ("server", 3), "agent": ("agent", size - 5)}
    where = {"type": "cpx22", "location": "fsn1"}
    return cluster_of("large", **{name: {"role": role, "count": n, **where} for name, (role, n) in counts.items()})


def measure(site, figures, options):
    for kind, layout in {"existing hosts": _existing, "Hetzner VMs": _at_hetzner}.items():
        small, large = (_measure(site, figures, options, f"{size} {kind}", layout, size) for size in (SMALL, LARGE))
        for what in small:
            growth = median(large[what].runs) / median(small[what].runs)
            figures.record(f"{SMALL} to {LARGE} {kind}: growth of {what}", "x", growth, most=12)


def _measure(site, figures, options, name, layout, size):
    say(name)
    lab = site.lab
    # There is no API for the Kubernetes plugin to ask.
    cluster = layout(size) | {"applyOverSsh": True, "network": {"podCidr": "10.40.0.0/15"}}
    lab.use_stack(cluster, name=name.replace(" ", "-").lower(), boot=False)
    for plugin in ("command", "hcloud"):
        lab.operator.stand_in_for(plugin, "tests.bench.answering_plugin")

    def record(what, unit, value, most):
        return figures.record(f"{name}: {what}", unit, value, most=most if size == LARGE else None)

    for _ in range(options.runs):
        record("k3mesh plan", "s", _cost(lab, "k3mesh", "plan", lab.stack_file, "--json")[0], 2)
    record("first preview", "s", _cost(lab, "pulumi", "preview")[0], 60)
    site.pulumi(*UP, env={"PULUMI_SKIP_CHECKPOINTS": "true"})
    grown = {"state": record("state", "MB", lab.operator.state_file.stat().st_size / MEGABYTE, 10)}
    for _ in range(options.runs):
        seconds, memory = _cost(lab, "pulumi", "preview", "--expect-no-changes")
        grown["preview time"] = record("preview", "s", seconds, 60)
        grown["preview memory"] = record("preview's memory", "MB", memory / MEGABYTE, 1000)
    return grown


def _cost(lab, *argv):
    """Its seconds, and the most memory that it and all its children held together."""
    log, peak = lab.folder / "measured", 0
    with log.open("w") as output, lab.popen(*argv, stdout=output) as process:
        start = time.monotonic()
        while process.poll() is None:
            peak = max(peak, sum(map(_resident, [process.pid, *descendants(process.pid)])))
            time.sleep(0.05)
        seconds = time.monotonic() - start
    if process.returncode:
        raise LabError(f"{argv} failed:\n{log.read_text()[-3000:]}")
    return seconds, peak


def _resident(pid):
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
    return 0
