"""The API as a service of the lab, with its controls on a Unix socket, where no host can reach them."""

import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Client, Listener
from urllib.parse import urlsplit

from tests.lab import Lab, LabError
from tests.lab.segments import HCLOUD_URL
from tests.lab.shell import locked
from tests.lab.wait import until

from .controls import Controls
from .httpd import ApiServer
from .machines import LabMachines

NAME = "hetzner"


def start(lab):
    """Start the API unless it is running, and return its token."""

    def token():
        try:
            return control(lab).token
        except OSError:
            raise LabError(lab.log(NAME).read_text()) from None

    with locked(lab.folder / f"{NAME}.lock"):
        if not lab.spawned(NAME):
            lab.spawn(NAME, sys.executable, "-m", __name__)
        return until(token, 60, "the Hetzner API", 0.05)


def control(lab):
    """The running API's `Controls`."""
    return _RemoteControls(_socket(lab))


def _socket(lab):
    return str(lab.folder / f"{NAME}.sock")


class _RemoteControls:
    def __init__(self, socket):
        self._socket = socket

    def __getattr__(self, name):
        if callable(getattr(Controls, name, None)):
            return lambda *args, **kwargs: self._ask(name, args, kwargs)
        return self._ask(name, (), {})

    def _ask(self, *question):
        with Client(self._socket) as connection:
            connection.send(question)
            answer = connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


def _answer(controls, connection):
    with connection, suppress(EOFError, ConnectionError):
        name, args, kwargs = connection.recv()
        try:
            member = getattr(controls, name)
            answer = member(*args, **kwargs) if callable(member) else member
        except Exception as error:  # Raised again in the test that asked.
            answer = error
        connection.send(answer)


def main():
    lab, url = Lab.attach(), urlsplit(HCLOUD_URL)
    server = ApiServer((url.hostname, url.port), LabMachines(lab))
    controls = Controls(server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with Listener(_socket(lab), backlog=16) as listener:
        while True:
            threading.Thread(target=_answer, args=(controls, listener.accept()), daemon=True).start()


if __name__ == "__main__":
    main()
