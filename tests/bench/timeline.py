"""Where the time of a `pulumi up` went, from the file that K3MESH_TRACE names."""

import json
import time
from collections import defaultdict

from tests.scenarios.deployment import UP


class Timeline:
    def __init__(self, entries, seconds):
        self.seconds = seconds
        self._calls = sorted((entry for entry in entries if entry["host"]), key=lambda entry: entry["start"])
        self.phases = defaultdict(float)
        for entry in (entry for entry in entries if not entry["host"]):
            self.phases[entry["what"]] += entry["end"] - entry["start"]
        self._phases = [entry for entry in entries if not entry["host"]]

    @classmethod
    def of_up(cls, site, **options):
        trace = site.lab.log(f"trace-{time.time():.0f}")
        trace.write_text("")
        options["env"] = options.get("env", {}) | {"K3MESH_TRACE": str(trace)}
        start = time.time()
        site.pulumi(*UP, **options)
        return cls([json.loads(line) for line in trace.read_text().splitlines()], time.time() - start)

    def spans(self, *verbs):
        return [(call["start"], call["end"]) for call in self._calls if call["what"] in verbs]

    def starting_k3s(self):
        """On each node from the order to start until it is healthy."""
        ordered = {}
        for call in self._calls:
            if call["what"] == "k3s.control.apply":
                ordered[call["host"]] = call["end"]
            elif call["what"] == "k3s.control.confirm":
                yield ordered[call["host"]], call["start"]

    def starting_traefik(self):
        """From the end of `verify`, when its values are sent, until the `answer` phase stops asking after its pods."""
        verified, answer = (next(one for one in self._phases if one["what"] == name) for name in ("verify", "answer"))
        asked = [
            call["end"] for call in self._calls if call["pid"] == answer["pid"] and call["what"] == "k3s.api.request"
        ]
        return [(max(verified["end"], answer["start"]), max(asked))]

    def record(self, figures, name):
        for phase, seconds in self.phases.items():
            figures.record(f"{name}: phase {phase}", "s", seconds)
        figures.record(f"{name}: Pulumi, and starting the phases", "s", self.between_phases)

    @property
    def between_phases(self):
        return self.seconds - covered((phase["start"], phase["end"]) for phase in self._phases)


def covered(spans):
    """The time in which at least one of them lasts."""
    total, reached = 0, 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
