"""Write the table of phases in docs/architecture.md from the list itself."""

import re
from pathlib import Path

from k3mesh.phases.procedure import PROCEDURE

PAGE = Path(__file__).parents[2] / "docs/architecture.md"


def page():
    rows = (f"| {one.name} | {one.title} | `{one.module.replace('.', '/')}.py` |\n" for one in PROCEDURE)
    table = "\n| Phase | Title | In `lifecycle/` |\n|---|---|---|\n" + "".join(rows) + "\n"
    return re.sub(r"(?s)(?<=tests.docs.procedure -->\n).*?(?=<!-- End -->)", table, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
