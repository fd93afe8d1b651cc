"""The node program runs on whatever Python a host has. import-linter keeps the other layers' rules."""

import ast
import sys

from k3mesh.render.node_program import node_sources


def test_the_node_program_needs_only_python_3_10():
    found = set()
    for source in node_sources().values():
        for node in ast.walk(ast.parse(source, feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert {"json", "pathlib.Path"} <= found
    assert {name.partition(".")[0] for name in found} <= sys.stdlib_module_names - {"tomllib"}
    assert not found & {"datetime.UTC", "enum.StrEnum", "typing.Self", "typing.NotRequired", "contextlib.chdir"}
