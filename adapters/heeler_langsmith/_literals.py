"""Values that were saved as text: JSON, or the Python literals of pandas and older tracers."""

import ast
import warnings
from typing import Any

from heeler.plugin import parse_json, snapshot

_LONGEST_LITERAL = 10_000_000  # Python's parser needs some hundred bytes for each character


def decoded(value: Any) -> Any:
    """Return the object or list that a text holds. Any other value comes back as it is."""
    value = parse_json(parse_json(value))
    if not isinstance(value, str) or value[:1] not in ("{", "[") or len(value) > _LONGEST_LITERAL:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):  # of an escape that Python does not know
            tree = _WithoutCalls().visit(ast.parse(value, mode="eval"))
            return snapshot(ast.literal_eval(tree))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return value


class _WithoutCalls(ast.NodeTransformer):
    """Keeps ``UUID('...')`` as its text, and any other object as it prints. Nothing is run."""

    def visit_Call(self, node: ast.Call) -> ast.Constant:
        match node.args:
            case [ast.Constant(str()) as only] if not node.keywords:
                return only
        return ast.Constant(ast.unparse(node))
