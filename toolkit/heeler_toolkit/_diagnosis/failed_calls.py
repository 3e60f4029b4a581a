"""The tool calls that failed, and whether the agent got past each.

The agent has recovered from a failure if a later call to the same tool succeeds. The exception is a
call that changes another record whose id was already known: after a failed refund of order 1, a
refund of order 2 is a second job. Calls that one model call asked for together are not retries of
each other. A failed lookup that the agent acted without is *incidental*, and only weak evidence.

Several rules ask for the failures, so they are worked out once for each graph.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

from heeler._language.actions import action_of_call
from heeler._language.text import normalise
from heeler._language.words import stems, words
from heeler._schema.failures import NO_SUCH_TOOL
from heeler._schema.trace import ToolCall
from heeler_toolkit._diagnosis.graph import ExecutionGraph, Node
from heeler_toolkit._diagnosis.values import ids_in, values_in


class Failure(NamedTuple):
    """A call that failed. One whose result reports a failure has the status "error" too."""

    node: Node
    call: ToolCall
    error: str
    retry: Node | None = None
    """The later call that succeeded in its place, if there is one."""
    went_on: bool = False
    """Some later call succeeded."""
    is_incidental: bool = False
    """It was only a lookup: the agent acted without it, and the answer does not speak of it."""


_failures_by_graph: WeakKeyDictionary[ExecutionGraph, list[Failure]] = WeakKeyDictionary()


def failures(graph: ExecutionGraph) -> list[Failure]:
    """Return a run's failed calls, in order."""
    if all(call.status != "error" for call in graph.trace.tool_calls):
        return []
    if graph not in _failures_by_graph:
        _failures_by_graph[graph] = list(_latest_first(graph))[::-1]
    return _failures_by_graph[graph]


def _latest_first(graph: ExecutionGraph) -> Iterator[Failure]:
    """Read the run from its end, so that the successes after each failure are known."""
    calls = list(zip(graph.calls, graph.trace.tool_calls, strict=True))
    has_acted = any(
        action_of_call(call).surely_changes and call.status == "ok" for _, call in calls
    )
    topics = stems(words(graph.trace.output or ""))
    later = _LaterSuccesses(graph)
    for _, group in groupby(reversed(calls), _model_call_of):
        asked_together = list(group)
        for node, call in asked_together:
            if call.status == "error":
                action = action_of_call(call)
                is_unmentioned_lookup = not action.may_change and topics.isdisjoint(action.objects)
                error = call.error or "no message"
                yield Failure(
                    node,
                    call,
                    error,
                    retry=later.retry_of(node, call, error),
                    went_on=bool(later.by_tool),
                    is_incidental=has_acted and is_unmentioned_lookup,
                )
        for node, call in asked_together:
            if call.status == "ok":
                later.add(node, call)


def _model_call_of(step: tuple[Node, ToolCall]) -> int | Node:
    """Return a key that is equal for the calls that one model call asked for."""
    node, call = step
    return node if call.iteration is None else call.iteration


class _LaterSuccesses:
    """The nearest calls that succeeded, as the run is read from its end."""

    def __init__(self, graph: ExecutionGraph) -> None:
        self._graph = graph
        self.by_tool: dict[str, tuple[Node, str | None]] = {}
        self._by_record: dict[tuple[str, str | None], Node] = {}
        self._by_values: dict[frozenset[str], Node] = {}

    def add(self, node: Node, call: ToolCall) -> None:
        record = _record_id(call)
        self.by_tool[call.name] = (node, record)
        self._by_record[call.name, record] = node
        self._by_values[_values(call)] = node

    def retry_of(self, node: Node, call: ToolCall, error: str) -> Node | None:
        """Return the later call that succeeded in place of a failed one, if there is one."""
        if call.name not in self.by_tool:
            # A tool that does not exist is retried under the right name, with the same values.
            return self._by_values.get(_values(call)) if NO_SUCH_TOOL.search(error) else None
        record = _record_id(call)
        if same := self._by_record.get((call.name, record)):
            return same
        retry, other_record = self.by_tool[call.name]
        if not action_of_call(call).may_change:
            return retry
        # With both ids already known, the second is another job, and not a correction.
        ids = (record, other_record)
        were_known = all(each and self._graph.origin(each, before=node) for each in ids)
        return None if were_known else retry


def _values(call: ToolCall) -> frozenset[str]:
    """Return what a call asks for, whatever its tool and its arguments are named."""
    return frozenset(normalise(text) for text, _ in values_in(call.arguments))


def _record_id(call: ToolCall) -> str | None:
    """Return the id of what a call is about, which is taken to be the first that it has."""
    return next((value for _, value in ids_in(call.arguments)), None)
