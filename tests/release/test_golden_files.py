"""Today's code renders what each release did, apart from the recorded changes."""

import pytest

from tests.release import golden
from tests.release.pins import PINS

each_pin = pytest.mark.parametrize("pin", PINS, ids=str)


@each_pin
def test_every_difference_from_the_release_is_recorded(pin):
    today, recorded = golden.todays_changes(pin), golden.recorded_changes(pin)
    if today != recorded:
        pytest.fail(
            f"These differences from {pin.commit} are not recorded:\n{_only_in(today, recorded)}\n"
            f"These are recorded, and no longer so:\n{_only_in(recorded, today)}\n"
            "Deployed hosts get this at their next up. If that is meant, run: .venv/bin/python -m tests.release record",
            pytrace=False,
        )


def _only_in(these, others):
    return "".join(change for change in these if change not in others) or "none\n"


@each_pin
@pytest.mark.full
def test_the_golden_files_are_what_the_release_renders(pin):
    assert pin.golden.read_text() == golden.rendered_by_the_release(pin)


def test_every_kind_of_difference_is_seen():
    before = {"a": {"/same": "1\n", "/edited": "1\n", "/gone": ""}, "b": {"/edited": "1\n"}}
    after = {"a": {"/same": "1\n", "/edited": "1"}, "b": {"/edited": "1"}, "c": {"/new": "2\n"}}
    assert golden.differences(before, after) == [
        "=== /edited: changed on a, b\n@@ -1 +1 @@\n-1\n+1\n\\ No newline at end of file\n",
        "=== /gone: removed on a\n",
        "=== /new: added on c\n@@ -0,0 +1 @@\n+2\n",
    ]
