"""The replay form. A request gives it a value and nothing else: no check, module or model."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from heeler import ExecutionGraph, HeelerError, replay
from heeler_toolkit.internals import Node, Replay, as_text, dumps, loads, resolve, safety_of


class Choice(NamedTuple):
    """``target`` is SPAN.KEY, quoted, since a form cannot send back every character."""

    target: str
    label: str


class ReplayForm:
    def __init__(
        self, steps: Iterable[tuple[str, Node, Sequence[str]]], node: Node, key: str | None = None
    ) -> None:
        """Offer these keys of each labelled step. Start at ``key`` of ``node``, or its first."""
        self.choices: list[Choice] = []
        self.target = None if key is None else target_of(node, key)
        for label, step, keys in steps:
            self.choices += [Choice(target_of(step, k), f"{label}: {k}") for k in keys]
            if self.target is None and step is node and keys:
                self.target = target_of(node, keys[0])
        self.value, self.allow_unsafe = "", False


def target_of(node: Node, key: str) -> str:
    return quote(f"{node.id}.{key}", errors="replace")


def step_in(graph: ExecutionGraph, target: str) -> tuple[Node, str]:
    return resolve(graph, unquote(target))


def run_replay(graph: ExecutionGraph, node: Node, form: ReplayForm) -> Replay:
    if (safety := safety_of(node)) != "READ_ONLY" and not form.allow_unsafe:
        raise HeelerError(
            f"{node.label} is not known to be read-only (its safety is {safety}), and a replay "
            'cannot show what it did to the world; to go on, tick "Allow unsafe"'
        )
    overrides = {unquote(form.target or ""): _value(form.value)}
    return replay(graph.trace, overrides, allow_unsafe=form.allow_unsafe)


def as_typed(value: Any) -> str:
    """Quote text that the form would refuse as bad JSON, or take for a removal."""
    with suppress(HeelerError):
        if _value(text := as_text(value)) is not None:
            return text
    return dumps(value).decode()


def _value(text: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise HeelerError(
                f"the value is not valid JSON: {error}; if it is text, put it in double quotes"
            ) from None
        return text
