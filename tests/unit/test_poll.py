import time

from k3mesh.remote.report import poll


def test_a_long_wait_looks_ever_less_often_and_ends_on_time(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))
    monkeypatch.setattr(time, "sleep", pauses.append)

    assert poll(lambda: len(pauses), lambda _: False, 1200) == len(pauses)

    assert pauses[:30] == [0.5] * 30
    assert pauses == sorted(pauses) and pauses[-1] == 5
    assert 1200 <= sum(pauses) < 1205
