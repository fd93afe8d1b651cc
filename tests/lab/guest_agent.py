"""A client of qemu-guest-agent, which runs commands in a guest over a serial port and so needs no network."""

import base64
import json
import secrets
import socket
import time

from tests.lab.shell import LabError, locked

ANSWER_SECONDS = 30
# Not valid in JSON, so it makes both sides drop whatever an earlier client left half said.
DELIMITER = b"\xff"


class GuestAgent:
    def __init__(self, path):
        self.path = path

    def answers(self):
        try:
            self._ask("guest-ping", {}, seconds=3)
        except LabError:
            return False
        return True

    def run(self, argv, input=None, timeout=None):
        """Returns the exit status, the output and the errors."""
        arguments = {"path": argv[0], "arg": argv[1:], "capture-output": True}
        if input:
            arguments["input-data"] = base64.b64encode(input.encode()).decode()
        started = time.monotonic()
        process = self._ask("guest-exec", arguments)
        while not (status := self._ask("guest-exec-status", process))["exited"]:
            waited = time.monotonic() - started
            if timeout and waited > timeout:
                raise LabError(f"`{argv[-1].strip()}` did not end within {timeout} s")
            # Each question takes time from the command.
            time.sleep(min(0.1 + waited / 5, 3))
        output = (base64.b64decode(status.get(name, "")).decode(errors="replace") for name in ("out-data", "err-data"))
        return status.get("exitcode", -status.get("signal", 0)), *output

    def _ask(self, command, arguments, seconds=ANSWER_SECONDS):
        number = secrets.randbits(31)
        # The port takes one client at a time.
        with locked(self.path.with_suffix(".lock")), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(seconds)
            try:
                connection.connect(str(self.path))
                connection.sendall(DELIMITER + _request("guest-sync-delimited", {"id": number}))
                with connection.makefile("rb") as lines:
                    next(line for line in lines if DELIMITER in line and str(number).encode() in line)
                    connection.sendall(_request(command, arguments))
                    answer = json.loads(next(lines))
            except (OSError, StopIteration, ValueError) as error:
                raise LabError(f"the guest agent of {self.path.parent.name} does not answer: {error!r}") from None
        if "error" in answer:
            raise LabError(f"the guest agent of {self.path.parent.name} says: {answer['error']['desc']}")
        return answer["return"]


def _request(command, arguments):
    return json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n"
