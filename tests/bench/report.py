"""The figures as a table and as a chart."""

import matplotlib
from matplotlib.figure import Figure as Canvas
from rich import box
from rich.console import Console
from rich.table import Table

from tests.bench.figures import NEVER

SOURCE = "From the lab: one machine, userspace WireGuard, and stand-ins for k3s and Hetzner."
_VERDICTS = {True: "[green]holds", False: "[red]MISSED", None: ""}
_AXIS = (0.02, 200)


def amount(value, unit):
    return "never heals" if value == NEVER else f"{float(f'{value:.3g}'):g} {unit}".strip()


def _both(figure, runs):
    return [amount(value, figure.unit) for value in figure.summary(runs).values()] if runs else ["", ""]


def _target(figure):
    parts = [] if figure.most is None else [amount(figure.most, figure.unit)]
    return ", ".join([*parts, *([f"{figure.times_shorter:g}x shorter"] if figure.times_shorter else [])])


def print_table(figures):
    columns = ("", "Runs", "Median", "Worst", "Baseline's median", "Baseline's worst", "Target", "")
    table = Table(*columns, box=box.SIMPLE_HEAD, caption=SOURCE)
    for figure in figures:
        measured = (*_both(figure, figure.runs), *_both(figure, figure.baseline))
        table.add_row(figure.name, str(len(figure.runs)), *measured, _target(figure), _VERDICTS[figure.holds])
    console = Console()
    console.print(table) if console.is_terminal else Console(width=180).print(table)


def draw_chart(outages, path):
    """A bar for each median and a mark for each worst run."""
    canvas = Canvas(figsize=(10, 1.4 + 0.42 * len(outages)), layout="constrained")
    axes = canvas.subplots()
    sides = (("k3mesh", "runs", -0.2, "#0b6fb8"), ("settings of the k3s documentation", "baseline", 0.2, "#b0b0b0"))
    for label, side, offset, colour in sides:
        for row, figure in enumerate(outages):
            if not (runs := getattr(figure, side)):
                continue
            middle, worst = figure.summary(runs).values()
            bar, mark = (min(max(value, _AXIS[0]), _AXIS[1] / 3) for value in (middle, worst))
            axes.barh(row + offset, bar, 0.38, color=colour, label=label)
            axes.plot(mark, row + offset, "|", color="black")
            axes.text(mark * 1.1, row + offset, amount(middle, "s") if middle else "none", va="center", fontsize=8)
            label = None
    axes.set(xscale="log", xlim=_AXIS, xlabel=f"Outage in seconds: median, and a mark at the worst run\n{SOURCE}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(outages)), [figure.name for figure in outages], fontsize=9)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    canvas.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "k3mesh"}):
        canvas.savefig(path, format="svg", metadata={"Date": None, "Creator": None})
