"""The engine interrupts a program whose resource has failed, at whatever point the program has reached."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, signal, threading
import pulumi
from k3mesh.resources.engine import prepare_program

signal.signal(signal.SIGINT, signal.default_int_handler)
pulumi.require_pulumi_version = lambda _: None
prepare_program()

def interrupt():
    signal.raise_signal(signal.SIGINT)

def fail():
    raise ValueError("the program's own fault")
"""


def said_by(ending):
    return subprocess.run([sys.executable, "-c", PROGRAM + ending], capture_output=True, text=True, check=False).stderr


@pytest.mark.parametrize("when", ["{}()", "threading._register_atexit({})", "atexit.register({})"])
def test_an_interrupt_prints_nothing_and_another_error_still_shows(when):
    assert said_by(when.format("interrupt")) == ""
    assert "the program's own fault" in said_by(when.format("fail"))
