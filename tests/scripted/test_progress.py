"""Each line of a phase has its title, and how many hosts are done."""

import pytest

from k3mesh.phases.procedure import PHASES
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import status
from tests.scripted.world import job_of
from tests.unit.layouts import HETZNER, edited


@pytest.fixture
def lines_of(capsys, monkeypatch):
    def run(phase, work):
        capsys.readouterr()
        status.expect(())
        with monkeypatch.context() as patch:
            patch.setattr(status, "title", title := PHASES[phase].title)
            work()
        lines = capsys.readouterr().err.splitlines()
        assert [line for line in lines if not line.startswith(f"{title} | ")] == []
        return [line.removeprefix(f"{title} | ") for line in lines]

    return run


def test_an_upgrade_counts_a_node_once_it_is_healthy(built, lines_of):
    world, job = built(HETZNER), job_of(edited(HETZNER, {"version": "v1.36.3+k3s1"}))
    for phase, names in (("servers", job.online("server")), ("agents", job.online("agent"))):
        lines = lines_of(phase, lambda phase=phase: world.up(job, phase))
        healthy = [line.partition(" | ")[0] for line in lines if line.endswith("is healthy")]
        assert healthy == [f"{done} of {len(names)} hosts done" for done in range(len(names))]
        assert lines[-1] == f"{len(names)} of {len(names)} hosts done"


@pytest.mark.parametrize(
    ("phase", "edit", "hosts"),
    [
        ("labels", {"pools.web.labels": {"tier": "front"}}, 2),
        ("retire", {"pools.web.count": 1, "pools.server.count": 2}, 2),
    ],
)
def test_only_the_hosts_that_an_edit_concerns_are_counted(built, lines_of, phase, edit, hosts):
    world = built(HETZNER)
    lines = lines_of(phase, lambda: world.up(job_of(edited(HETZNER, edit)), phase))
    assert [line for line in lines if line.endswith("done")] == [f"{n} of {hosts} hosts done" for n in (1, 2)]


@pytest.mark.parametrize(("seconds", "lines"), [(0, 0), (2, 20)])
def test_a_visit_to_500_hosts_is_counted_in_few_lines_and_only_if_it_is_slow(built, lines_of, seconds, lines):
    world, names = built(HETZNER), [f"host-{number}" for number in range(500)]
    with Fleet(job_of(HETZNER).access) as fleet:
        said = lines_of("connect", lambda: fleet.each(names, lambda _: world.wait(seconds)))
    assert said == [f"{25 * (step + 1)} of 500 hosts done" for step in range(lines)]
