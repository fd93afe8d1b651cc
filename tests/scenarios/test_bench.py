"""scripts/bench runs to its end. Its times are not judged here, only what must hold on any machine."""

import json
import os

import pytest

from tests.lab.shell import CHECKOUT, call

pytestmark = [pytest.mark.lab, pytest.mark.full]


def bench(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "K3MESH_KEEP_LAB"}
    done = call(CHECKOUT / "scripts/bench", "--json", "--runs=1", *arguments, check=False, env=environment)
    assert done.returncode in (0, 1), done.stderr
    return {figure["name"]: figure for figure in json.loads(done.stdout)["figures"]}


def test_a_frozen_server_heals_for_us_and_not_for_the_baseline_and_an_upgrade_costs_no_request(tmp_path):
    figures = bench("failover", "upgrade", "--fault=frozen", f"--chart={tmp_path / 'chart.svg'}")
    frozen = figures["A server is frozen: API"]
    assert frozen["worst"] > 0
    assert frozen["baseline"]["worst"] is None
    assert figures["Rolling upgrade: failed requests"]["runs"] == [0]
    assert "A server is frozen" in (tmp_path / "chart.svg").read_text()


def test_a_short_soak_loses_nothing():
    verdicts = [figure["holds"] for figure in bench("soak", "--steps=8").values() if figure["holds"] is not None]
    assert verdicts == [True] * 3
