"""The node program runs on whatever Python a host has. import-linter keeps the other layers' rules."""

import ast
import sys

from k3mesh.render.node_program import node_sources


def test_the_node_program_needs_only_python_3_9():
    found = set()
    for source in node_sources().values():
        for node in ast.walk(ast.parse(source, feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert {"json", "pathlib.Path"} <= found
    assert {name.partition(".")[0] for name in found} <= sys.stdlib_module_names - {"tomllib"}
    assert not found & {"datetime.UTC", "enum.StrEnum", "typing.Self", "typing.NotRequired", "contextlib.chdir"}
    assert not found & {"itertools.pairwise", "typing.ParamSpec", "typing.TypeAlias", "typing.TypeGuard"}


def test_it_makes_no_call_that_only_a_newer_python_takes():
    nodes = [node for source in node_sources().values() for node in ast.walk(ast.parse(source))]
    keywords = {
        (ast.unparse(node.func), one.arg) for node in nodes if isinstance(node, ast.Call) for one in node.keywords
    }
    assert ("run", "check") in keywords
    assert not keywords & {("zip", "strict"), ("dataclass", "slots"), ("dataclass", "kw_only")}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert not attributes & {"freedesktop_os_release", "file_digest", "bit_count", "hardlink_to", "pairwise"}
