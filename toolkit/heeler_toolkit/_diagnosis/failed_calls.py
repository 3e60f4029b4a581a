"""The tool calls that failed, and whether the agent got past each."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

from heeler._language.actions import action_of
from heeler._language.text import normalise
from heeler._language.words import stems, words
from heeler._schema.failures import NO_SUCH_TOOL
from heeler._schema.trace import ToolCall
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node
from heeler_toolkit._diagnosis.values import ids_in, values_in


class Failure(NamedTuple):
    node: Node
    call: ToolCall
    text: str
    retry: Node | None = None
    """A later call that did what this one was to do."""
    went_on: bool = False
    """Some later call succeeded."""
    aside: bool = False
    """It was only a look: the agent acted without it, and the answer does not speak of it."""


_known: WeakKeyDictionary[ExecutionGraph, list[Failure]] = WeakKeyDictionary()


def failure_text(call: ToolCall) -> str | None:
    """Return why a call failed, if it did. One whose result says so is marked as failed already."""
    return (call.error or "no message") if call.status == "error" else None


def failures(graph: ExecutionGraph) -> list[Failure]:
    if graph not in _known:
        any_failed = any(failure_text(call) for call in graph.trace.tool_calls)
        _known[graph] = list(_from_the_end(graph))[::-1] if any_failed else []
    return _known[graph]


def _from_the_end(graph: ExecutionGraph) -> Iterator[Failure]:
    calls = list(zip(graph.calls, graph.trace.tool_calls, strict=True))
    acted = any(action_of(call).surely_changes and call.status == "ok" for _, call in calls)
    topics = stems(words(graph.trace.output or ""))
    later = _Successes(graph)
    # Calls of one turn were asked for together, so none is a retry of another.
    for _, group in groupby(reversed(calls), _turn):
        turn = [(node, call, failure_text(call)) for node, call in group]
        for node, call, text in turn:
            if text is not None:
                action = action_of(call)
                aside = acted and not action.may_change and topics.isdisjoint(action.objects)
                retry = later.retry_of(node, call, text)
                yield Failure(node, call, text, retry, bool(later.by_name), aside)
        for node, call, _ in turn:
            if call.status == "ok":
                later.add(node, call)


def _turn(step: tuple[Node, ToolCall]) -> int | Node:
    node, call = step
    return node if call.iteration is None else call.iteration


class _Successes:
    """The nearest calls that succeeded, as the run is read from its end."""

    def __init__(self, graph: ExecutionGraph) -> None:
        self._graph = graph
        self.by_name: dict[str, tuple[Node, str | None]] = {}
        self._by_subject: dict[tuple[str, str | None], Node] = {}
        self._by_values: dict[frozenset[str], Node] = {}

    def add(self, node: Node, call: ToolCall) -> None:
        self.by_name[call.name] = node, (subject := _subject(call))
        self._by_subject[call.name, subject] = node
        self._by_values[_values(call)] = node

    def retry_of(self, node: Node, call: ToolCall, error: str) -> Node | None:
        if NO_SUCH_TOOL.search(error) and call.name not in self.by_name:
            return self._by_values.get(_values(call))
        if same := self._by_subject.get((call.name, subject := _subject(call))):
            return same
        retry, other = self.by_name.get(call.name, (None, None))
        if retry is None or not action_of(call).may_change:
            return retry
        # With both ids already known, the second is another job, and not a correction.
        known = all(each and self._graph.origin(each, before=node) for each in (subject, other))
        return None if known else retry


def _values(call: ToolCall) -> frozenset[str]:
    """Return what a call asks for, whatever its tool and its arguments are named."""
    return frozenset(normalise(text) for text, _ in values_in(call.arguments))


def _subject(call: ToolCall) -> str | None:
    """Return the id of what a call is about, which is taken to be the first that it has."""
    return next((value for _, value in ids_in(call.arguments)), None)
