"""How k3mesh says no: every problem at once, each by key path and with its fix."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Problem:
    path: str
    text: str
    # True when it complains of something missing, which an unreadable value elsewhere could explain.
    about_absence: bool = False
    # Other key paths that the verdict depends on. It is void if one of them was unreadable.
    rests_on: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.path}: {self.text}"


class Refusal(ValueError):
    """The configuration cannot be built. `problems` lists every reason.

    Example: `Refusal([Problem("endpoint.vip", "is missing.")]).problems[0].path`
    """

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        count = "1 problem" if len(self.problems) == 1 else f"{len(self.problems)} problems"
        lines = "".join(f"\n  - {problem}" for problem in self.problems)
        super().__init__(f"The configuration has {count}:{lines}")


def closest(word: str, choices: Iterable[str]) -> str | None:
    # A word in front makes it another thing: proxyProtocol is no misspelling of protocol.
    qualified = f"{word[:1].upper()}{word[1:]}"
    by_lower = {one.lower(): one for one in choices if not (word[:1].isalpha() and one[1:].endswith(qualified))}
    matches = difflib.get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The fix for an unknown word: the nearest choice, or else all of them."""
    options = list(choices)
    match = closest(word, options)
    return f"Did you mean {match}?" if match else f"Use one of: {abridge(options, 20)}."


def abridge(items: Iterable[str], most: int = 6) -> str:
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
