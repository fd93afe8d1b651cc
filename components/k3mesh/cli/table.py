"""Plain tables, in which no user's text is taken for markup."""

from collections.abc import Iterable, Sequence
from functools import partial

from rich.console import Console, RenderableType
from rich.table import Column, Table

Rows = Iterable[Sequence[RenderableType]]
plain_console = partial(Console, markup=False, highlight=False, emoji=False)


def table(rows: Rows, caption: str | None = None) -> Table:
    """The first row holds the headings."""
    headings, *rest = rows
    columns = (Column(heading, overflow="fold") for heading in headings)
    made = Table(*columns, box=None, pad_edge=False, caption=caption, caption_justify="left")
    for row in rest:
        made.add_row(*row)
    return made
