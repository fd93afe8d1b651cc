"""Tell a file's settings from its comments, so that a changed comment restarts nothing."""

import ast


def same_settings(path: str, old: str, new: str, noted: str = "") -> bool:
    """`noted` is a value in a comment of `new` that counts as a setting."""
    if noted and not any(noted in line for line in old.split("\n") if line.startswith("#")):
        return False
    try:
        return _settings(path, old) == _settings(path, new)
    except (SyntaxError, ValueError):
        return False


def _settings(path: str, text: str) -> object:
    if path.endswith(".py"):
        return ast.dump(_WithoutDocstrings().visit(ast.parse(text)))
    lines = text.split("\n")
    # An indented or empty line of YAML may be part of a long value.
    if path.endswith(".yaml"):
        return [line for line in lines if not line.startswith("#")]
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
