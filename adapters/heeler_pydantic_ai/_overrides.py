"""Reading a user's own ``call_tool``, to tell whether it passes a call on or does the work itself.

One method often does both, as with ``if name == "refund": return pay(**tool_args)``. So the
branches that depend only on the tool's name are followed, and what is left is what that call runs.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from heeler.plugin import Method

_WAYS_ON = {"super", "wrapped"}


def passes_on(call_tool: Method, toolset: Any, name: str) -> bool:
    """Say whether a call goes on to another toolset, or is at most turned away.

    A branch that turns it away hands its arguments to nothing. That is a guard, which a replay is
    meant to test.
    """
    function = inspect.unwrap(call_tool)
    if not _WAYS_ON & set(function.__code__.co_names):
        return False
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        own, tool_name, arguments = function.__code__.co_varnames[:3]
    except (OSError, SyntaxError, ValueError):  # there is no source, or it takes *args
        return True
    known = function.__globals__ | {own: toolset, tool_name: name}
    for local in set(function.__code__.co_varnames) - {own, tool_name}:
        known.pop(local, None)
    path = list(_statements_run(getattr(definition, "body", []), known))
    if _WAYS_ON & _names_in(path):
        return True
    calls = (node for step in path for node in ast.walk(step) if isinstance(node, ast.Call))
    is_refused = bool(path) and isinstance(path[-1], ast.Raise)
    return is_refused or arguments not in _names_in(calls)


def _statements_run(body: list[ast.stmt], known: dict[str, Any]) -> Iterator[ast.stmt]:
    """Yield the statements up to the first exit. An ``if`` that cannot be settled stays whole."""
    waiting = list(body)
    while waiting:
        statement = waiting.pop(0)
        if isinstance(statement, ast.If) and (holds := _outcome(statement.test, known)) is not None:
            waiting[:0] = statement.body if holds else statement.orelse
            continue
        yield statement
        if isinstance(statement, ast.Return | ast.Raise):
            return


def _outcome(test: ast.expr, known: dict[str, Any]) -> bool | None:
    """Work out a condition that calls nothing but the methods of text, or else return None."""
    called = [node.func for node in ast.walk(test) if isinstance(node, ast.Call)]
    if any(getattr(each, "attr", None) not in ("startswith", "endswith") for each in called):
        return None
    try:
        return bool(eval(compile(ast.Expression(test), "<condition>", "eval"), dict(known)))
    except Exception:  # it needs a value that only the call has
        return None


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    parts = [part for node in nodes for part in ast.walk(node)]
    variables = {part.id for part in parts if isinstance(part, ast.Name)}
    return variables | {part.attr for part in parts if isinstance(part, ast.Attribute)}
