"""Phases' stored names keep running, and what a newer k3mesh stored is refused."""

import json
import subprocess
import sys
import typing
from types import NoneType

import pytest

from k3mesh.phases.compression import compressed
from k3mesh.phases.jobs import Job, SecretsJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.phases.procedure import PHASES
from k3mesh.plan.record import NewerFormat
from k3mesh.plan.roster import Roster

RELEASED = """secrets preflight handover connect balance found servers credentials agents labels retire verify packaged
answer claim install prune script undo cleanup"""


def phase(name, job):
    argv = [sys.executable, "-m", "k3mesh.phases", name]
    return subprocess.run(argv, input=json.dumps(job, separators=",:"), capture_output=True, text=True)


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


def test_a_job_of_format_2_is_run_and_is_still_written_alike():
    stored = {
        "format": 2,
        "bzip2": "QlpoOTFBWSZTWSSaVcEAAgQbgJAECBAAAKIJnQoBCCAASGSQ/Kg9GSFfqg0BkZO3rlW8MToTVVPSw4jYIJJhEAEkhXb2kEgD"
        "4u5IpwoSBJNKuCA=",
    }
    assert json.loads(phase("secrets", stored).stdout)["rotate"] == 3
    assert json.loads(compressed(SecretsJob(rotate=3, server_token="s" * 64_000).to_json())) == stored


@pytest.mark.parametrize(
    ("name", "words"), [("cleanup", "stored this cluster in format 3"), ("shrink", "has no phase shrink")]
)
def test_a_newer_job_or_phase_is_refused(name, words):
    done = phase(name, {"format": 3, "access": "of another shape"})
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_a_newer_roster_is_refused():
    with pytest.raises(NewerFormat, match="Upgrade k3mesh"):
        Roster.model_validate({"format": 3, "entries": []})
