"""The troubleshooting page quotes only what k3mesh says, and lists every code that doctor has."""

import ast
import re

from k3mesh.diagnose.doctor.finding import Code
from tests.unit.layouts import ROOT

PAGE = (ROOT / "docs/troubleshooting.md").read_text()


def quoted_under(heading):
    """What the first column of that section's table has in backticks."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [quote for cell in re.findall(r"^\| (.*?) \|", section, re.M) for quote in re.findall("`(.*?)`", cell)]


def test_every_quoted_message_is_in_the_source():
    nodes = (node for path in (ROOT / "components").rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    texts = "\0".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    quotes = quoted_under("Messages of k3mesh")
    assert len(quotes) > 20
    assert [quote for quote in quotes if quote not in texts] == []


def test_the_codes_are_doctors_own():
    assert sorted(quoted_under("Findings of doctor")) == sorted(Code)
    assert set(re.findall(r"[Dd]octor says `(.*?)`", PAGE)) <= set(Code)
