"""The first build of seven hosts, phase by phase, and one agent more; both beside the release."""

from tests.bench import release, rig
from tests.bench.timeline import Timeline, covered
from tests.lab.shell import say


def measure(site, figures, options):
    for run in range(options.runs):
        built, grown = {}, {}
        for version, env in release.in_turns(site, run):
            say(f"first build by {version}, run {run + 1} of {options.runs}")
            for host in site.lab.host_names():
                site.lab.remove_host(host)
            # The release cannot configure Debian 13's keepalived.
            site.lab.use_stack("lab", name=f"build-{version}-{run}", systems="debian-12")
            built[version] = Timeline.of_up(site, env=env)
            rig.await_backends(site)
            with site.edit() as cluster:
                cluster["pools"]["agent"]["hosts"]["agent-3"] = {"address": "192.0.2.33"}
            grown[version] = Timeline.of_up(site, env=env)
        for name, timelines, most in (("First build", built, 0.7), ("Add one agent", grown, 0.6)):
            release.compare(figures, name, {version: one.seconds for version, one in timelines.items()}, most)
            timelines[release.TODAY].record(figures, name)
        _record_our_share(figures, built[release.TODAY])


def _record_our_share(figures, timeline):
    theirs = {
        "packages": timeline.spans("network.mesh.prepare"),
        "download": timeline.spans("k3s.release.stage"),
        "k3s and its Traefik starting": [*timeline.starting_k3s(), *timeline.starting_traefik()],
    }
    ours = timeline.seconds - covered(span for spans in theirs.values() for span in spans)
    for what, spans in theirs.items():
        figures.record(f"First build: {what}", "s", covered(spans))
    figures.record("First build: our own time", "s", ours)
    figures.record("First build: our own share", "%", 100 * ours / timeline.seconds, most=20)
