"""Today's code takes over a cluster that the release built, and is then upgraded in its turn."""

import json
import re
from contextlib import contextmanager
from itertools import pairwise

import pytest

from tests.lab.wait import until
from tests.release.pins import unpack
from tests.scenarios import web
from tests.scenarios.deployment import UP, cluster_of, hosts
from tests.scenarios.installing import patch, stamped_copy

pytestmark = pytest.mark.lab

RELEASE = "cb13ab2"
VIP = "192.0.2.100"
BALANCERS, SERVER, AGENTS = ("lb-1", "lb-2"), "server-1", ("agent-1", "agent-2")
HOSTS = (*BALANCERS, SERVER, *AGENTS)
K3S_UNITS = {SERVER: "k3s.service"} | dict.fromkeys(AGENTS, "k3s-agent.service")
PHASE_BY_UNIT = {
    **dict.fromkeys(("k3mesh-firewall", "wg-quick@k3mesh", "k3mesh-tunnel-watch"), "connect"),
    **dict.fromkeys(("k3mesh-haproxy", "k3mesh-keepalived", "k3mesh-balancer-watch"), "balance"),
    "k3s": "servers",
    "k3s-agent": "agents",
}
READ_FILES = """python3 - <<'END'
import json, pathlib
units = {file.stem: json.loads(file.read_text()) for file in pathlib.Path("/var/lib/k3mesh").glob("*.service.json")}
print(json.dumps({unit: {path: open(path).read() for path in one.get("paths", ())} for unit, one in units.items()}))
END"""
ASK_THE_API = f"""
while sleep 0.1; do
    echo $(date +%s.%N) $(curl -sk -m 20 -o /dev/null -w '%{{http_code}}' https://{VIP}:6443/readyz)
done
"""


def files(site):
    """The text of each of k3mesh's files by its path, by host and unit."""
    return {(host, unit): one for host in HOSTS for unit, one in json.loads(site.out(host, READ_FILES)).items()}


def starts(site, units):
    """Changes whenever a unit restarts."""
    return {(host, unit): site.out(host, f"systemctl show -P InvocationID {unit}") for host, unit in units}


def differing(before, after):
    return {key for key in {*before, *after} if before.get(key) != after.get(key)}


def without_comments(files):
    return {key: {path: re.sub(r"(?m)^\s*#.*\n", "", text) for path, text in one.items()} for key, one in files.items()}


def phases_of(units):
    return {PHASE_BY_UNIT[unit.removesuffix(".service")] for _, unit in units}


def previewed_phases(site, **options):
    """Of those that write files."""
    steps = json.loads(site.lab.run("pulumi", "preview", "--json", **options).stdout)["steps"]
    return {step["urn"].rpartition("-")[2] for step in steps if step["op"] != "same"} & {*PHASE_BY_UNIT.values()}


def assert_healthy(site, **options):
    assert json.loads(site.lab.run("k3mesh", "doctor", "--json", check=False, **options).stdout)["findings"] == []


def contents(site):
    """What the cluster's owner would miss."""
    outputs = site.outputs()
    return (
        site.identity(),
        {name: outputs[name] for name in ("nodes", "joinAddress", "serverToken", "agentToken")},
        {item["metadata"]["uid"] for item in site.get("nodes,pods,ingresses")["items"]},
        site.get("secret", "kept")["data"],
        site.kubectl("exec", "mirror", "--", "cat", "/kept"),
    )


@contextmanager
def api_watched(site):
    """Gives a list, which afterwards holds the time at which each run of failed requests began."""
    log, outages = site.lab.folder / "api-requests", []
    with log.open("w") as file, site.lab.popen("sh", "-c", ASK_THE_API, stdout=file) as client:
        try:
            until(lambda: " 200" in log.read_text(), 30, "the API's first answer")
            yield outages
            so_far = log.read_text()
            until(lambda: " 200" in log.read_text().removeprefix(so_far), 60, "an answer after the change")
        finally:
            client.kill()
    requests = [line.split() for line in log.read_text().splitlines()]
    outages += [float(when) for (_, last), (when, status) in pairwise(requests) if last == "200" != status]


@pytest.fixture(scope="module")
def newer(site):
    """A copy of today's k3mesh whose files differ in a comment."""
    return stamped_copy(site.lab.folder / "newer", "Newer.") / "components"


def test_the_release_builds_a_cluster_with_an_app_and_data(site):
    pools = {
        "lb": hosts("balancer", ("lb-1", 11), ("lb-2", 12)),
        "server": hosts("server", (SERVER, 21)),
        "agent": hosts("agent", ("agent-1", 31), ("agent-2", 32)),
    }
    site.lab.use_stack(cluster_of("takeover", **pools))
    site.pulumi(*UP, env=unpack(RELEASE, site.lab.folder / "release"))
    # Not on an agent: before Kubernetes 1.35, a restarted kubelet reports its pods unready for a moment.
    web.run_mirror(site, SERVER)
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    site.kubectl("create", "secret", "generic", "kept", "--from-literal=since=the release")
    site.kubectl("exec", "mirror", "--", "sh", "-c", "date > /kept")


def test_the_first_preview_names_the_changed_files_phases_and_the_first_up_applies_them(site):
    old_files, old_starts, old_contents = files(site), starts(site, K3S_UNITS.items()), contents(site)
    trace = site.lab.folder / "trace"

    previewed = previewed_phases(site)
    with web.visited(site, VIP), api_watched(site) as outages:
        site.pulumi(*UP, env={"K3MESH_TRACE": str(trace)})

    assert_healthy(site)
    assert contents(site) == old_contents
    new_files = files(site)
    assert previewed == phases_of(differing(old_files, new_files))
    restarted = differing(old_starts, starts(site, K3S_UNITS.items()))
    assert restarted <= differing(without_comments(old_files), without_comments(new_files))
    if (SERVER, "k3s.service") in restarted:
        # The only server takes the API with it.
        (servers,) = (span for span in map(json.loads, trace.read_text().splitlines()) if span["what"] == "servers")
        outages = [began for began in outages if not servers["start"] < began < servers["end"]]
    assert outages == []


def test_a_second_up_changes_nothing(site):
    site.up("--expect-no-changes")


def test_changed_comments_reach_the_hosts_and_restart_nothing(site, newer):
    for daemon in ("tunnel_watch", "balancer_watch"):
        patch(newer / f"k3mesh/node/{daemon}.py", "\nif __name__", "\n# Newer.\nif __name__")
    options, old_files = {"env": {"PYTHONPATH": str(newer)}}, files(site)
    old_starts = starts(site, old_files)

    site.pulumi(*UP, **options)

    assert differing(old_files, files(site)) == set(old_files)
    assert starts(site, old_files) == old_starts


def test_a_changed_file_of_the_agents_shows_in_the_preview_and_restarts_only_them(site, newer):
    patch(newer / "k3mesh/render/k3s.py", "TasksMax=infinity", 'TasksMax={4000 if role == "agent" else "infinity"}')
    options, old_starts = {"env": {"PYTHONPATH": str(newer)}}, starts(site, files(site))

    assert previewed_phases(site, **options) == {"agents"}
    with web.visited(site, VIP):
        site.pulumi(*UP, **options)

    assert differing(old_starts, starts(site, old_starts)) == {(agent, "k3s-agent.service") for agent in AGENTS}
    assert {site.out(agent, "systemctl show -P TasksMax k3s-agent") for agent in AGENTS} == {"4000"}
    assert_healthy(site, **options)


def test_destroy_removes_what_either_version_wrote(site):
    written = [(host, path) for (host, _), one in files(site).items() for path in one]
    site.destroy()
    for host in HOSTS:
        paths = " ".join(path for its_host, path in written if its_host == host)
        assert site.out(host, f"ls -d /var/lib/k3mesh {paths} 2>/dev/null || true") == "", host
