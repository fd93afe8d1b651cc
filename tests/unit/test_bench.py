"""The benchmarks' arithmetic, and the soak's script."""

import json

import pytest

from k3mesh.plan import plan_settings
from tests.bench import __main__ as command_line, report
from tests.bench.figures import NEVER, Figure
from tests.bench.probing import Probes
from tests.bench.soak.soak import pools_of
from tests.bench.soak.steps import WEIGHTS, Edit, script
from tests.bench.timeline import Timeline, covered
from tests.scenarios.deployment import cluster_of


def probed(*failing, until=10):
    """Ten probes a second, from time 0."""
    probes = Probes({"API": {"interval": 0.1}})
    errors = {tick: "timed out" for ticks in failing for tick in ticks}
    outcomes = ({"start": n / 10, "end": n / 10 + (n in errors), "error": errors.get(n)} for n in range(10 * until))
    probes.read(json.dumps({"target": "API", **outcome}) + "\n" for outcome in outcomes)
    return probes


@pytest.mark.parametrize(
    ("probes", "outage"),
    [
        (probed(), 0),
        (probed([30]), 0.1),
        (probed([2], [30, 33, 50]), 2.1),
        (probed(range(30, 100, 3)), NEVER),
        (probed(until=3), NEVER),
    ],
    ids=["none", "one probe", "first to last, and nothing before the fault", "still failing", "the prober died"],
)
def test_an_outage_lasts_from_the_first_failure_to_the_last(probes, outage):
    assert probes.outage("API", moment=2) == pytest.approx(outage)


@pytest.mark.parametrize(
    ("runs", "baseline", "holds"),
    [
        ([0.3, 0.3, 0.5], [3, 3, 3], True),
        ([0.3, 0.3, 0.6], [3, 3, 3], False),
        ([0.4, 0.4, 0.4], [3, 3, 9], False),
        ([0, 0, 0], [3, 3, 3], True),
        ([0, 0, 0], [0, 0, 0], False),
        ([0.3, 0.3, NEVER], [NEVER] * 3, False),
    ],
)
def test_the_worst_run_must_meet_the_limit_and_the_median_beat_the_baseline(runs, baseline, holds):
    figure = Figure("any", "s", runs, 0.5, baseline, 8)
    assert json.loads(json.dumps(figure.as_json(), allow_nan=False))["holds"] is holds


def test_the_table_and_the_chart_show_both_sides(tmp_path, capsys):
    figures = [
        Figure("Frozen: API", "s", [2.0, 2.5, 3.5], 3, [NEVER] * 3),
        Figure("Dead: API", "s", [0.0], 0.5, [55.0]),
    ]
    report.print_table(figures)
    report.draw_chart(figures, tmp_path / "chart.svg")
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "Frozen: API 3 2.5 s 3.5 s never heals never heals 3 s MISSED" in rows
    assert "Dead: API 1 0 s 0 s 55 s 55 s 0.5 s holds" in rows
    assert all(
        f">{label}<" in (tmp_path / "chart.svg").read_text() for label in ("2.5 s", "never heals", "none", "55 s")
    )


def test_time_that_hosts_spend_side_by_side_counts_once():
    def entry(what, host, start, end):
        return {"pid": 1, "what": what, "host": host, "start": start, "end": end}

    calls = [
        entry("k3s.control.apply", "a", 1, 2),
        entry("k3s.control.apply", "b", 2, 4),
        entry("k3s.control.apply", "b", 9, 10),
    ]
    calls += [entry("k3s.control.confirm", "a", 5, 6), entry("k3s.control.confirm", "b", 8, 9)]
    timeline = Timeline([*calls, entry("agents", None, 0, 10), entry("credentials", None, 0, 1)], 14)
    assert (covered(timeline.starting_k3s()), timeline.between_phases) == (6, 4)


@pytest.mark.parametrize("seed", range(3))
def test_the_soak_repeats_itself_tries_everything_and_asks_only_for_valid_layouts(seed):
    steps = script(seed, 100)
    assert steps == script(seed, 100) != script(seed + 1, 100)
    assert (len(steps), {step.kind for step in steps}) == (100, set(WEIGHTS))
    for step in (step for step in steps if isinstance(step, Edit)):
        assert not plan_settings(cluster_of("soak", **pools_of(step.pools))).warnings


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["sock"], "no part is named 'sock'"), (["--runs", "0"], "positive"), (["soak", "--fault", "node"], "failover")],
)
def test_a_mistyped_command_is_refused_before_a_lab_starts(arguments, words, capsys):
    with pytest.raises(SystemExit):
        command_line.parse(arguments)
    assert words in capsys.readouterr().err
