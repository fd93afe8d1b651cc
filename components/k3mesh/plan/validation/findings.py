"""What a check finds: a Problem for what can never work, a Caution for what might not."""

from collections.abc import Iterable
from dataclasses import dataclass

from k3mesh.spec import Problem


@dataclass(frozen=True)
class Caution:
    path: str
    text: str

    def __str__(self) -> str:
        return f"{self.path}: {self.text}"


Finding = Problem | Caution


def sort_out(findings: Iterable[Finding], problems: list[Problem]) -> tuple[str, ...]:
    """Add the refusals to `problems`, and return the warnings, each once."""
    found = list(dict.fromkeys(findings))
    problems += (finding for finding in found if isinstance(finding, Problem))
    return tuple(str(finding) for finding in found if isinstance(finding, Caution))
