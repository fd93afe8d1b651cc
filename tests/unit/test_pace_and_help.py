"""`maxUnavailable` as a percentage, and what the command says of itself."""

from importlib import metadata

import pytest
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.plan import plan_settings
from k3mesh.spec import Refusal
from tests.unit.layouts import HETZNER, edited

MANY = edited(HETZNER, {"pools.web.count": 39})


@pytest.mark.parametrize(("written", "at_once"), [("10%", 3), (" 50 %", 19), ("1%", 1), ("100%", 39), ("4", 4)])
def test_a_share_of_the_agents_is_rounded_down_but_not_to_none(written, at_once):
    plan = plan_settings(MANY | {"maxUnavailable": written})
    assert (plan.k3s.max_unavailable, plan.ingress.at_once) == (at_once, min(at_once, 38))


@pytest.mark.parametrize("written", ["0%", "101%", "2.5%", "%", 0.1])
def test_another_share_is_refused(written):
    with pytest.raises(Refusal, match="maxUnavailable: "):
        plan_settings(MANY | {"maxUnavailable": written})


def test_the_version_is_printed():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"k3mesh {metadata.version('k3mesh')}\n"


@pytest.mark.parametrize("command", [[], ["doctor"], ["ssh"], ["snapshot", "delete"]])
def test_help_shows_flags_without_a_value_and_keeps_brackets(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).stdout
    assert "--help" in shown
    assert "...\n" not in shown.partition("Commands:")[2]
    assert "bool" not in shown.lower()
    assert ("--via" in shown) == ("[user@]host" in shown)
