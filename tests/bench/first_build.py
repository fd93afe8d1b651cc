"""The first build of seven hosts, phase by phase."""

from tests.bench import rig
from tests.bench.timeline import Timeline, covered
from tests.lab.shell import say


def measure(site, figures, options):
    for run in range(options.runs):
        say(f"first build, run {run + 1} of {options.runs}")
        for host in site.lab.host_names():
            site.lab.remove_host(host)
        site.lab.use_stack("lab", name=f"build-{run}")
        record(figures, Timeline.of_up(site))
    rig.await_backends(site)


def record(figures, timeline):
    theirs = {
        "packages": timeline.spans("network.mesh.prepare"),
        "download": timeline.spans("k3s.release.stage"),
        "k3s and its Traefik starting": [*timeline.starting_k3s(), *timeline.starting_traefik()],
    }
    ours = timeline.seconds - covered(span for spans in theirs.values() for span in spans)
    figures.record("First build, 7 hosts", "s", timeline.seconds)
    for phase, seconds in timeline.phases.items():
        figures.record(f"First build: phase {phase}", "s", seconds)
    figures.record("First build: Pulumi, and starting the phases", "s", timeline.between_phases)
    for what, spans in theirs.items():
        figures.record(f"First build: {what}", "s", covered(spans))
    figures.record("First build: our own time", "s", ours)
    figures.record("First build: our own share", "%", 100 * ours / timeline.seconds, most=20)
