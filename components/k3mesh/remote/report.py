"""How a phase speaks: progress, outcome, failure, and waits that say what they last saw."""

import operator
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from textwrap import indent
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.5, 5
# A phase's lines are kept in the state, so a count of hundreds of hosts moves in steps.
_MOST_COUNTS = 20
# A visit that is over by then gets no line of its own.
_QUICK_SECONDS = 1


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


class _Status:
    """Pulumi shows only a command's last line beside its resource, so every line of a phase repeats this."""

    def __init__(self) -> None:
        self.title = ""
        self._hosts: frozenset[str] = frozenset()
        self._done: set[str] = set()
        self._lock = threading.RLock()

    def begin(self, title: str) -> None:
        self.title = title
        self.expect(())
        self.say()

    def say(self, *texts: str) -> None:
        with self._lock:
            count = f"{len(self._done)} of {len(self._hosts)} hosts done" if self._hosts and self.title else ""
            sys.stderr.write(" | ".join(filter(None, (self.title, count, *texts))) + "\n")
            sys.stderr.flush()

    def expect(self, hosts: Iterable[str]) -> None:
        """Count these from now to the end of the phase, or to the next call."""
        with self._lock:
            self._hosts, self._done = frozenset(hosts), set()

    def done(self, *hosts: str, quietly: bool = False) -> None:
        with self._lock:
            before = self._share()
            self._done |= self._hosts.intersection(hosts)
            if self.title and not quietly and self._share() != before:
                self.say()

    def _share(self) -> int:
        return len(self._done) * _MOST_COUNTS // max(1, len(self._hosts))

    def counting(self, work: Callable[[str], T]) -> Callable[[str], T]:
        """`work`, after which its host is done."""

        def counted(host: str) -> T:
            result = work(host)
            self.done(host)
            return result

        return counted

    @contextmanager
    def visiting(self, hosts: Collection[str]) -> Iterator[Callable[[str], None]]:
        """In a phase with no count of its own, a visit to several hosts is counted. Yields what to call after each."""
        with self._lock:
            if counts := not self._hosts and len(hosts) > 1:
                self.expect(hosts)
        if not counts:
            yield lambda _: None
            return
        slow = time.monotonic() + _QUICK_SECONDS
        try:
            yield lambda host: self.done(host, quietly=time.monotonic() < slow)
        finally:
            self.expect(())


status = _Status()


def progress(host: str, text: str) -> None:
    status.say(f"{host}: {text}")


def poll(look: Callable[[], T], is_done: Callable[[T], object], seconds: float) -> T:
    """Returns what was last seen, whether that or the deadline ended the wait."""
    began = time.monotonic()
    while not is_done(seen := look()) and (waited := time.monotonic() - began) < seconds:
        # Ever less often, since what takes long may be short of the processor time that each look costs it.
        time.sleep(min(max(_POLL_SECONDS, waited / 30), _SLOWEST_POLL_SECONDS))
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
