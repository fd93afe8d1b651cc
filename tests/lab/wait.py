"""Waiting for a condition, with a deadline."""

import time

from tests.lab.shell import LabError


class Timeout(LabError):
    """A condition did not come true in time."""


def until(condition, seconds, what, interval=0.2):
    """Return the first true value of `condition()`. A failed lab command or assertion in it means "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if seen := condition():
                return seen
        except (LabError, AssertionError) as error:
            seen = error
        if time.monotonic() > deadline:
            raise Timeout(f"waited {seconds} s for {what}" + (f"; last seen: {seen}" if seen else ""))
        time.sleep(interval)
