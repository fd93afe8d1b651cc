"""Runs the prober, and reads outages from what it reports."""

import json
import threading
import time
from contextlib import contextmanager

from tests.bench.figures import NEVER
from tests.lab.shell import CHECKOUT, LabError
from tests.lab.wait import until

# Longer than a probe's patience plus any gap between the failures of one outage.
QUIET_SECONDS = 3


def targets(address, api=6443, http=80, prefix="", slower=1):
    """An API probe costs the lab about 25 ms of CPU, so more of them would measure the lab."""
    return {
        f"{prefix}API": {"address": address, "port": api, "api": True, "interval": 0.1 * slower},
        f"{prefix}ingress": {"address": address, "port": http, "api": False, "interval": 0.025 * slower},
    }


class Probes:
    def __init__(self, probed):
        self.targets = probed
        self.outcomes = {name: [] for name in probed}
        self.sessions = {}
        """When each watch was closed, by its local port."""
        self.noise = []

    def read(self, lines):
        for line in lines:
            entry = json.loads(line) if line.startswith("{") and line.endswith("\n") else {}
            if "session" in entry:
                self.sessions[entry["session"]] = entry["closed"]
            elif entry:
                self.outcomes[entry["target"]].append(entry)
            else:
                self.noise.append(line)

    def since(self, name, moment):
        return [outcome for outcome in list(self.outcomes[name]) if outcome["end"] >= moment]

    def failures(self, name, moment):
        return [outcome for outcome in self.since(name, moment) if outcome["error"]]

    def slowest(self, name, moment):
        return max((one["end"] - one["start"] for one in self.since(name, moment) if not one["error"]), default=NEVER)

    def quiet(self, name, moment):
        """Whether probes have been answered, and none has failed, for some time after `moment`."""
        last_trouble = max([moment, *(failure["start"] for failure in self.failures(name, moment))])
        return any(outcome["start"] > last_trouble + QUIET_SECONDS for outcome in self.outcomes[name][-5:])

    def outage(self, name, moment):
        """From the first failed probe to the one after the last."""
        if not self.quiet(name, moment):
            return NEVER
        starts = [max(failure["start"], moment) for failure in self.failures(name, moment)]
        return max(starts) - min(starts) + self.targets[name]["interval"] if starts else 0

    def await_quiet(self, seconds=120):
        moment = time.time()
        try:
            until(lambda: all(self.quiet(name, moment) for name in self.targets), seconds, "every probe to pass")
        except LabError as error:
            last = {name: self.failures(name, moment)[-1:] for name in self.targets}
            raise LabError(f"{error}: {last} {''.join(self.noise)}") from None


@contextmanager
def probing(lab, probed, patience=1, watches=0):
    settings = json.dumps({"targets": probed, "patience": patience, "watches": watches})
    probes = Probes(probed)
    argv = ("python3", CHECKOUT / "tests/bench/prober.py", settings)
    with lab.popen(*argv, env={"PYTHONPATH": str(CHECKOUT)}) as process:
        reader = threading.Thread(target=probes.read, args=[process.stdout])
        reader.start()
        try:
            probes.await_quiet()
            yield probes
        finally:
            process.kill()
            reader.join()
