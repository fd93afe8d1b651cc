"""A measured quantity, its target, and whether it holds."""

import math
from dataclasses import dataclass, field
from statistics import median

# An outage that had not ended when its run did.
NEVER = math.inf


@dataclass
class Figure:
    name: str
    unit: str
    runs: list = field(default_factory=list)
    most: float | None = None
    """The target for the worst run."""
    baseline: list = field(default_factory=list)
    times_shorter: float | None = None
    """The target for the baseline's median over ours."""
    more_is_better: bool = False

    def summary(self, runs):
        return {"median": median(runs), "worst": (min if self.more_is_better else max)(runs)}

    @property
    def advantage(self):
        ours, theirs = median(self.runs), median(self.baseline)
        return 1 if ours == theirs else NEVER if ours == 0 else theirs / ours

    @property
    def holds(self):
        """None if it has no target."""
        verdicts = [] if self.most is None else [max(self.runs) <= self.most]
        verdicts += [] if self.times_shorter is None else [self.advantage >= self.times_shorter]
        return all(verdicts) if verdicts else None

    def as_json(self):
        def described(runs):
            return {key: _finite(value) for key, value in self.summary(runs).items()} | {"runs": [*map(_finite, runs)]}

        return {
            "name": self.name,
            "unit": self.unit,
            **described(self.runs),
            "baseline": described(self.baseline) if self.baseline else None,
            "target": {"most": self.most, "timesShorter": self.times_shorter},
            "holds": self.holds,
        }


def _finite(value):
    return None if value == NEVER else round(value, 3)


class Figures(dict):
    """By name, in the order first recorded."""

    def record(self, name, unit, value, baseline=None, **target):
        figure = self.setdefault(name, Figure(name, unit, **target))
        figure.runs.append(value)
        if baseline is not None:
            figure.baseline.append(baseline)
        return figure
