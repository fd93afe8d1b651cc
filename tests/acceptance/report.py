"""The report. It is meant to be sent, so all of it passes through `redact`."""

import os
import re
import time
from ipaddress import ip_address
from pathlib import Path

from tests.acceptance.project import Failed

LAST_LINES = 80
PEM = re.compile(r"-----BEGIN [A-Z ]+-----.*?(?:-----END [A-Z ]+-----|\Z)", re.DOTALL)
URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# Every secret that k3mesh or k3s makes is a long run of hex or base64.
LONG_RUN = re.compile(r"[A-Za-z0-9+/]{32,}=*")
ADDRESS = re.compile(r"(?<![\w.])\d+(?:\.\d+){3}(?!\.?\d)|(?<![\w:])[0-9a-fA-F]*(?::[0-9a-fA-F]*){2,7}(?![\w:])")


class Report:
    LEFT_OUT = object()

    def __init__(self):
        self._facts, self._steps, self._attachments = {}, [], {}

    @property
    def passed(self):
        return bool(self._steps) and all(outcome != "FAILED" for _, outcome, _ in self._steps)

    def fact(self, subject, text):
        self._facts[subject] = ", ".join(text.strip().splitlines())

    def attach(self, title, text):
        # Before it is cut, which could take away the start of a key.
        self._attachments[title] = "\n".join(PEM.sub("[secret]", text).strip().splitlines()[-LAST_LINES:])

    def step(self, title, action):
        """Run and time `action`, and say whether to go on."""
        print(f"== {title}", flush=True)
        started, outcome = time.monotonic(), "FAILED"
        try:
            outcome = "left out" if action() is self.LEFT_OUT else "passed"
        except (Exception, KeyboardInterrupt) as error:
            said = str(error) if isinstance(error, Failed) else repr(error)
            self.attach(title, said)
            print(said, flush=True)
        self._steps.append((title, outcome, time.monotonic() - started))
        return outcome != "FAILED"

    def text(self):
        lines = [f"# k3mesh's acceptance test {'passed' if self.passed else 'failed'}", ""]
        lines += ["| Step | Outcome | Seconds |", "|---|---|---|"]
        lines += [f"| {title} | {outcome} | {seconds:.0f} |" for title, outcome, seconds in self._steps]
        lines += ["", *(f"- {subject}: {text}" for subject, text in self._facts.items())]
        for title, text in self._attachments.items():
            lines += ["", f"## {title}", "", "```", text, "```"]
        return redact("\n".join(lines) + "\n")


def redact(text):
    """Without secrets, public addresses or the operator's home folder. Equal addresses stay equal."""
    numbers = {}

    def address(match):
        try:
            found = ip_address(match[0])
        except ValueError:
            return match[0]
        return f"[address {numbers.setdefault(found, len(numbers) + 1)}]" if found.is_global else match[0]

    def long_run(match):
        is_path = match[0].islower() and max(map(len, match[0].split("/"))) < 24
        return match[0] if is_path else "[secret]"

    if token := os.environ.get("HCLOUD_TOKEN"):
        text = text.replace(token, "[secret]")
    text = URL_LOGIN.sub("[secret]", PEM.sub("[secret]", text.replace(f"{Path.home()}/", "~/")))
    return ADDRESS.sub(address, LONG_RUN.sub(long_run, text))
