"""Users' values for a chart: none may undo what the plan sets, or be ignored by the chart."""

from collections.abc import Iterator, Mapping
from typing import Any

from k3mesh.spec import Problem


def value_problems(key: str, values: Mapping[str, Any], owned_by_fix: Mapping[str, str]) -> Iterator[Problem]:
    for fix, paths in owned_by_fix.items():
        for path in dict.fromkeys(filter(None, (_reached(values, path) for path in paths.split()))):
            yield Problem(f"{key}.{path}", f"is owned by the plan. {fix}.")
    for dotted in (name for name in values if "." in name):
        outer, _, inner = dotted.partition(".")
        text = f"is written as for --set, and the chart would ignore it. Nest it, like {outer}: {{{inner}: ...}}"
        yield Problem(f"{key}.{dotted}", text)


def _reached(values: Any, path: str) -> str | None:
    """The key that sets `path`, or wipes it out by giving one of its parents another shape."""
    steps = path.split(".")
    for depth, step in enumerate(steps):
        if not isinstance(values, Mapping):
            return ".".join(steps[:depth])
        if step not in values:
            return None
        values = values[step]
    return path
