"""How a phase speaks: progress, outcome, failure, and waits that say what they last saw."""

import operator
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from textwrap import indent
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.5


class Failure(Exception):
    """Says what was seen, on which host, and what to do. Shown to the user as it is."""

    def __init__(self, text: str, host: str | None = None) -> None:
        super().__init__(f"{host}: {text}" if host else text)
        self.text = text
        """For where the host is named already."""

    @staticmethod
    def of(headline: str, items: Iterable[object]) -> "Failure":
        return Failure(headline + "".join(f"\n  - {indent(str(item), '    ').lstrip()}" for item in items))


class HostFailure(Failure):
    def __init__(self, host: str, text: str) -> None:
        super().__init__(text, host)


def progress(host: str, text: str) -> None:
    sys.stderr.write(f"{host}: {text}\n")
    sys.stderr.flush()


def poll(look: Callable[[], T], is_done: Callable[[T], object], seconds: float) -> T:
    """Returns what was last seen, whether that or the deadline ended the wait."""
    deadline = time.monotonic() + seconds
    while not is_done(seen := look()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return seen


def wait_for(obstacle: Callable[[], str | None], seconds: float) -> str | None:
    """Poll until `obstacle` finds none. Returns the last one seen if the deadline comes first."""
    return poll(obstacle, operator.not_, seconds)


def by_common_end(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, list[str]]]:
    """Broken pairs, as the few hosts that they have in common, each with its other ends. A tie goes to first ends."""
    others: dict[str, set[str]] = {}
    listed = sorted(pairs)
    for one, other in (*listed, *(pair[::-1] for pair in listed)):
        others.setdefault(one, set()).add(other)
    while any(others.values()):
        host = max(others, key=lambda name: len(others[name]))
        ends = others.pop(host)
        for end in ends - {host}:
            others[end].discard(host)
        yield host, sorted(ends)
