"""`k3mesh plan` for a pull request: what would happen first, and the layout folded away."""

import re
from collections.abc import Iterable, Iterator

from k3mesh.cli.plan.report import Report
from k3mesh.cli.plan.tables import NO_STEPS, STEPS, headline, sections
from k3mesh.cli.table import Rows
from k3mesh.spec import Problem

# GitHub takes 65,536 characters in a comment.
_MOST_ROWS = 50


def markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report))


def refusal(problems: Iterable[Problem]) -> str:
    return f"**pulumi up would refuse:**\n\n{_items(f'{problem.path}: {problem.text}' for problem in problems)}"


def _blocks(report: Report) -> Iterator[str]:
    forecast, tables = report.forecast, sections(report)
    yield f"### {_text(headline(report.plan))}"
    if forecast and forecast.problems:
        yield refusal(forecast.problems)
    elif forecast:
        yield f"**{STEPS}:**\n\n{_table(tables.pop(STEPS))}" if forecast.steps else NO_STEPS
        yield from filter(None, [forecast.pace])
    for title, texts in (("Warnings", report.warnings), ("Notes", report.all_notes)):
        if texts:
            yield f"**{title}:**\n\n{_items(texts)}"
    for title, rows in tables.items():
        listed = list(rows)
        rest = f"\n\nAnd {len(listed) - 1 - _MOST_ROWS} more." if listed[_MOST_ROWS + 1 :] else ""
        yield f"<details><summary>{title}</summary>\n\n{_table(listed[: _MOST_ROWS + 1])}{rest}\n\n</details>"


def _text(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", str(text)).replace("\n", "<br>")


def _items(texts: Iterable[str]) -> str:
    return "\n".join(f"- {_text(text)}" for text in texts)


def _table(rows: Rows) -> str:
    headings, *rest = ([_text(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rest))
