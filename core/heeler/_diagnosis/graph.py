"""A run as a graph: what was part of what, and where each value came from."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from heeler._diagnosis.nodes import ANSWER, INPUT, Edge, Node, nodes_of
from heeler._diagnosis.values import offered_by, spelling, taken_by
from heeler._errors import HeelerError
from heeler._json import as_text
from heeler._schema.calls import finished_before
from heeler._schema.trace import AgentTrace
from heeler._scorers.provenance.sources import prompts
from heeler._scorers.result import Location
from heeler._text import listing, printable, shorten

_MOST_LABELLED = 3


class ExecutionGraph:
    """Data flows from the step whose output first has a value to each later use of it.

    A use is an argument or the answer. What the user or a prompt had already said comes from the
    ``input`` node. Values are matched by spelling, so one that was computed has no origin.
    """

    def __init__(self, trace: AgentTrace) -> None:
        if not isinstance(trace, AgentTrace):
            raise HeelerError(f"expected an AgentTrace, not {type(trace).__name__}")
        self.trace = trace
        self._nodes = nodes_of(trace)

    def nodes(self, *kinds: str) -> list[Node]:
        """Return the nodes of these kinds, or all, in order."""
        return [node for node in self._nodes.values() if not kinds or node.kind in kinds]

    def node_at(self, location: Location | None) -> Node | None:
        """Return the call or the answer that some evidence points at, if it is either."""
        match location:
            case Location(part="answer"):
                return self.answer
            case Location(part="call" | "result", position=int(at)) if 0 <= at < len(self.calls):
                return self.calls[at]
        return None

    def node(self, id: str) -> Node:
        if id not in self._nodes:
            raise HeelerError(f"no node has the id {id!r}; the ids are {listing(self._nodes)}")
        return self._nodes[id]

    @cached_property
    def calls(self) -> list[Node]:
        """The tool calls, in the order in which they were asked for."""
        nodes = {id(node.call): node for node in self._nodes.values() if node.call}
        return [nodes[id(call)] for call in self.trace.tool_calls]

    @property
    def answer(self) -> Node:
        return self._nodes[ANSWER]

    def ancestors(self, node: Node | str) -> list[Node]:
        """Return the steps that a node is part of, innermost first."""
        found, current = [], self.node(node) if isinstance(node, str) else node
        while current.parent_id is not None:
            current = self._nodes[current.parent_id]
            found.append(current)
        return found

    def origin(self, value: object, *, before: Node | None = None) -> Node | None:
        """Say where a value first came from; with ``before``, among what that step could see."""
        key, seen = spelling(value), before or self.answer
        told = self._told.get(key)
        heard = seen.call.messages_before if seen.call else None
        source = self._first_offered.get(key)
        if source is not None and not _precedes(source, seen):
            source = None
        if told is None or (heard is not None and told >= heard):
            return source
        # The user may only be repeating what the agent had found.
        asked_at = source.call.messages_before if source and source.call else None
        return source if asked_at is not None and asked_at < told else self._nodes[INPUT]

    @cached_property
    def edges(self) -> list[Edge]:
        nodes = self._nodes.values()
        edges = [Edge(node.parent_id, node.id, "child") for node in nodes if node.parent_id]
        for user in [*self.calls, self.answer]:
            used = (
                user.call.arguments or user.call.raw_arguments if user.call else self.trace.output
            )
            flows: dict[str, list[str]] = {}
            for key, written in taken_by(used).items():
                if source := self.origin(key, before=user):
                    flows.setdefault(source.id, []).append(written)
            edges += [Edge(source, user.id, "data", tuple(vs)) for source, vs in flows.items()]
        return edges

    def to_dict(self) -> dict[str, Any]:
        names = "id", "kind", "name", "span_id"
        return {
            "nodes": [{name: getattr(node, name) for name in names} for node in self.nodes()],
            "edges": [edge._asdict() | {"values": list(edge.values)} for edge in self.edges],
        }

    def to_mermaid(self) -> str:
        """Return a flowchart. Data flows along its dotted lines."""
        short = {node_id: f"n{number}" for number, node_id in enumerate(self._nodes)}
        lines = ["flowchart TD", *(f"  {short[n.id]}[{_quoted(n.label)}]" for n in self.nodes())]
        for source, target, kind, values in self.edges:
            arrow = (
                "-->" if kind == "child" else f"-.->|{_quoted(', '.join(values[:_MOST_LABELLED]))}|"
            )
            lines.append(f"  {short[source]} {arrow} {short[target]}")
        return "\n".join(lines) + "\n"

    @cached_property
    def _told(self) -> dict[str, int]:
        """Map each value that the agent was given to how many messages had come before it."""
        told: dict[str, int] = {}
        seen: set[str] = set()
        for position, text in self._prompts():
            if text and text not in seen:
                seen.add(text)
                for key in offered_by(text):
                    told[key] = min(position, told.get(key, position))
        return told

    def _prompts(self) -> Iterator[tuple[int, str | None]]:
        trace = self.trace
        yield from ((source.position, source.text) for source in prompts(trace))
        yield from ((n, m.content) for n, m in enumerate(trace.messages) if m.replayed)
        yield from ((-1, as_text(call.output or "")) for call in trace.history)
        for span in trace.spans:  # a sub-agent has instructions of its own
            yield from (
                (-1, m.content) for m in (span.input_messages or ())[:1] if m.role == "system"
            )

    @cached_property
    def _first_offered(self) -> dict[str, Node]:
        first: dict[str, Node] = {}
        for node in self._nodes.values():
            if node.call:  # a result that only repeats an argument did not supply it
                offered = offered_by(node.call.output) | offered_by(node.call.error)
                offered -= taken_by(node.call.arguments).keys()
            elif node.document:
                offered = offered_by(
                    [node.document.content, node.document.id, node.document.metadata]
                )
            elif node.span and node.kind in ("memory", "database", "api"):
                offered = offered_by(node.span.output)
            else:
                continue
            for key in offered:
                first.setdefault(key, node)
        return first


def _precedes(source: Node, user: Node) -> bool:
    earlier = source.position < user.position
    if source.call and user.call:
        return source is not user and finished_before(source.call, user.call, listed_first=earlier)
    return earlier


def _quoted(text: str) -> str:
    """Mermaid reads markup even inside quotes, so all but plain characters become entities."""
    plain = re.sub(r"[^\w .,/@-]", lambda match: f"#{ord(match[0])};", printable(shorten(text, 60)))
    return f'"{plain}"'
