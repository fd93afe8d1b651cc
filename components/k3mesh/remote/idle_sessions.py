"""Sessions that a phase has left open for the next one in its process."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from k3mesh.remote.session import Session


class _IdleSessions:
    def __init__(self) -> None:
        self._sessions: list[tuple[Hashable, Session]] = []
        self._keeps, self._lock = False, threading.Lock()

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """At other times a session is closed with its fleet."""
        self._keeps = True
        try:
            yield
        finally:
            self._keeps = False
            self.trim(0)

    def put(self, login: Hashable, session: Session) -> None:
        if self._keeps and session.pause():
            with self._lock:
                self._sessions.append((login, session))
        else:
            session.close()

    def take(self, login: Hashable) -> Session | None:
        """One that still answers."""
        with self._lock:
            index = next((index for index, (theirs, _) in enumerate(self._sessions) if theirs == login), None)
            session = None if index is None else self._sessions.pop(index)[1]
        return session if session and session.resume() else None

    def trim(self, most: int) -> None:
        """Closes the oldest."""
        with self._lock:
            while len(self._sessions) > max(most, 0):
                self._sessions.pop(0)[1].close()


idle = _IdleSessions()
