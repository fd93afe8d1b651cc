"""Phases' stored names keep running, and what a newer k3mesh stored is refused."""

import json
import subprocess
import sys
import typing
from types import NoneType

import pytest

from k3mesh.phases.jobs import Job
from k3mesh.phases.outcomes import Outcome
from k3mesh.phases.procedure import PHASES
from k3mesh.plan.record import NewerFormat
from k3mesh.plan.roster import Roster

RELEASED = """secrets preflight handover connect balance found servers credentials agents labels retire verify packaged
answer claim install prune script undo cleanup"""


def phase(name, job):
    argv = [sys.executable, "-m", "k3mesh.phases", name]
    return subprocess.run(argv, input=json.dumps(job), capture_output=True, text=True)


def test_every_released_name_is_a_phase():
    assert len(PHASES.keys() & RELEASED.split()) == 20


@pytest.mark.parametrize("name", PHASES)
def test_a_phase_takes_a_job_and_gives_an_outcome(name):
    hints = typing.get_type_hints(PHASES[name].function)
    assert issubclass(hints["job"], Job)
    assert ("fleet" in hints) == bool(PHASES[name].opens)
    assert all(issubclass(kind, Outcome | NoneType) for kind in typing.get_args(hints["return"]) or [hints["return"]])


def test_a_phase_says_its_title_first():
    done = phase("secrets", {})
    assert (done.stderr, "format" in json.loads(done.stdout)) == ("Generate tokens and SSH keys\n", False)


@pytest.mark.parametrize(
    ("name", "words"), [("cleanup", "stored this cluster in format 2"), ("shrink", "has no phase shrink")]
)
def test_a_newer_job_or_phase_is_refused(name, words):
    done = phase(name, {"format": 2, "access": "of another shape"})
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_a_newer_roster_is_refused():
    with pytest.raises(NewerFormat, match="Upgrade k3mesh"):
        Roster.model_validate({"format": 2, "entries": []})
