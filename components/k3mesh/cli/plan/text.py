"""`k3mesh plan` at a terminal: what would happen first, then the layout."""

from k3mesh.cli.plan.report import Report
from k3mesh.cli.plan.tables import NO_STEPS, STEPS, headline, sections
from k3mesh.cli.table import Rows, plain_console, table

_PIPED_WIDTH = 160


def show(report: Report) -> None:
    console, tables, forecast = plain_console(), sections(report), report.forecast
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)

    def section(title: str, rows: Rows) -> None:
        console.print(f"\n{title}", style="bold underline")
        console.print(table(rows))

    console.print(headline(report.plan), soft_wrap=True)
    console.print(f"Certificate names: {', '.join(report.plan.endpoint.sans)}", soft_wrap=True)
    if STEPS in tables:
        section(STEPS, tables.pop(STEPS))
    elif forecast and not forecast.problems:
        console.print(f"\n{NO_STEPS}", style="bold")
    if forecast and forecast.pace:
        console.print(forecast.pace, soft_wrap=True)
    for title, rows in tables.items():
        section(title, rows)
    console.print(f"\n{report.upgrade}", soft_wrap=True)
    for warning in report.warnings:
        console.print(f"\nWarning: {warning}", style="yellow", soft_wrap=True)
    for note in report.all_notes:
        console.print(f"\nNote: {note}", soft_wrap=True)
