"""The table keeps up with the source."""

import ast

import pytest

from tests.safeguards.table import SAFEGUARDS
from tests.unit.layouts import ROOT


@pytest.mark.parametrize("safeguard", SAFEGUARDS.values(), ids=SAFEGUARDS)
def test_each_is_in_the_source_once_and_can_be_taken_out(safeguard):
    source = (ROOT / "components/k3mesh" / safeguard.file).read_text()
    assert source.count(safeguard.text) == 1
    ast.parse(source.replace(safeguard.text, safeguard.without))
