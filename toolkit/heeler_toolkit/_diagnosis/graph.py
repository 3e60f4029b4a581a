"""A run as a graph: what was part of what, and where each value came from.

There is a node for each span, each document and each tool call that has no span, and one each for
the input and the answer. Finding where values came from is slow, so it is done when first asked
for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from heeler._assembly.tree import SpanTree
from heeler._errors import HeelerError
from heeler._json import as_text
from heeler._results.evidence import answer_span
from heeler._results.result import Location
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, Document, ToolCall
from heeler._scorers.base import Scorer
from heeler._secrets.masking import Masker
from heeler._text import listing, printable, shorten
from heeler_toolkit._diagnosis.values import values_in, values_mentioned
from heeler_toolkit._prose.provenance.origins import Origins
from heeler_toolkit._prose.provenance.sources import Source, every_document

INPUT = "@input"
ANSWER = "@answer"
_MOST_VALUES_IN_A_LABEL = 3


@dataclass(eq=False, slots=True)
class Node:
    """A span, a ``document``, the ``input`` or the ``answer``.

    A tool call that has no span of its own is a node too, with the ``span_id`` of the model call
    that asked for it. ``position`` orders the nodes in time: it is a span's place in the run, and
    then the number of a call or a document within that span. A call and the answer have a
    ``location``, by which evidence points at them.
    """

    id: str
    kind: str
    name: str
    position: tuple[float, int]
    parent_id: str | None = None
    span_id: str | None = None
    span: Span | None = None
    call: ToolCall | None = None
    document: Document | None = None
    location: Location | None = None

    def __repr__(self) -> str:
        return f"<{self.label} [{self.id}]>"

    @property
    def label(self) -> str:
        return self.name if self.name == self.kind else f"{self.kind} {self.name}"


class Edge(NamedTuple):
    """``child`` leads to a part of a step. ``data`` leads to where ``values`` were used."""

    source: str
    target: str
    kind: Literal["child", "data"]
    values: tuple[str, ...] = ()


class ExecutionGraph:
    """The steps of a run, and the flow of data between them.

    Data flows from the step whose output first has a value to each later use of it, in an argument
    or the answer. What the user or a prompt had already said comes from the ``input`` node. Values
    are found as ``ArgumentProvenance`` finds them, so one that was computed has no origin.
    """

    def __init__(self, trace: AgentTrace) -> None:
        if not isinstance(trace, AgentTrace):
            raise HeelerError(f"expected an AgentTrace, not {type(trace).__name__}")
        self.trace = trace
        self._nodes = _nodes_of(trace)
        self._origins = Origins(trace)

    def nodes(self, *kinds: str) -> list[Node]:
        """Return the nodes of these kinds, or all, in order."""
        if not kinds:
            return list(self._nodes.values())
        return [node for node in self._nodes.values() if node.kind in kinds]

    def node_at(self, location: Location | None) -> Node | None:
        """Return the call, the answer or the model call's reply that some evidence points at."""
        match location:
            case Location(part="answer"):
                return self.answer
            case Location(part="call" | "result", position=int(at)) if 0 <= at < len(self.calls):
                return self.calls[at]
            case Location(part="message", position=int(at)) if 0 <= at < len(self.trace.messages):
                message = self.trace.messages[at]
                if message.role == "assistant" and not message.replayed:
                    return self._nodes.get(message.span_id or "")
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
        found = []
        current = self.node(node) if isinstance(node, str) else node
        while current.parent_id is not None:
            current = self._nodes[current.parent_id]
            found.append(current)
        return found

    def origin(self, value: object, *, before: Node | None = None) -> Node | None:
        """Return the node where a value first appeared.

        With ``before``, only what that step could have seen is searched.
        """
        text = as_text(value) if isinstance(value, int | float) else str(value)
        if not text.strip():
            return None
        if before is None or before.call or before is self.answer:
            position = before.location.position if before and before.location else None
            source = self._origins.first(text, position)
            found = self._node_of(source) if source else None
        else:
            nodes = map(self._node_of, self._origins.every(text))
            found = next((node for node in nodes if node.position < before.position), None)
        if found is None and self._origins.earlier_reply(text):
            return self._nodes[INPUT]
        return found

    @cached_property
    def edges(self) -> list[Edge]:
        nodes = self._nodes.values()
        edges = [Edge(node.parent_id, node.id, "child") for node in nodes if node.parent_id]
        for target in [*self.calls, self.answer]:
            flows: dict[str, list[str]] = {}
            for value, source in dict(self._values_used_by(target)).items():
                flows.setdefault(source.id, []).append(value)
            for source_id, values in flows.items():
                edges.append(Edge(source_id, target.id, "data", tuple(values)))
        return edges

    def to_dict(self, *, masked_by: Sequence[Scorer] = ()) -> dict[str, Any]:
        """Return the graph as JSON data. Secrets are masked, with those of ``masked_by``."""
        names = "id", "kind", "name", "span_id"
        whole = {
            "nodes": [{name: getattr(node, name) for name in names} for node in self.nodes()],
            "edges": [edge._asdict() | {"values": list(edge.values)} for edge in self.edges],
        }
        return dict(Masker(masked_by, self.trace).shown(whole))

    def to_mermaid(self, *, masked_by: Sequence[Scorer] = ()) -> str:
        """Return a flowchart, masked as in ``to_dict``. Data flows along its dotted lines."""
        mask = Masker(masked_by, self.trace).text
        short = {node_id: f"n{number}" for number, node_id in enumerate(self._nodes)}
        lines = ["flowchart TD"]
        lines += [
            f"  {short[node.id]}[{_mermaid_label(mask(node.label))}]" for node in self.nodes()
        ]
        for source, target, kind, values in self.edges:
            label = _mermaid_label(", ".join(map(mask, values[:_MOST_VALUES_IN_A_LABEL])))
            arrow = "-->" if kind == "child" else f"-.->|{label}|"
            lines.append(f"  {short[source]} {arrow} {short[target]}")
        return "\n".join(lines) + "\n"

    def _values_used_by(self, node: Node) -> Iterator[tuple[str, Node]]:
        """Yield each value that a call or the answer uses, with its origin.

        Of a text that has no origin as a whole, the ids, dates and numbers in it are followed.
        """
        call = node.call
        used = (call.arguments or call.raw_arguments) if call else self.trace.output
        for text, is_short in values_in(used):
            is_one_word = is_short and text.isascii() and text.isalnum()
            if is_short and (source := self.origin(text, before=node)):
                yield text, source
            elif not is_one_word:
                for value in values_mentioned(text):
                    if source := self.origin(value, before=node):
                        yield value, source

    def _node_of(self, source: Source) -> Node:
        """Return a source's node. What the run began with, such as an old result, is its input."""
        if source.document is not None:
            return self._nodes[_document_id(source.document)]
        if source.kind == "document" and source.span_id in self._nodes:
            return self._nodes[source.span_id]
        if source.call and source.position >= 0:
            return self.calls[source.position]
        return self._nodes[INPUT]


def origins_of(graph: ExecutionGraph) -> Origins:
    """Return the graph's index of values, which built-in rules share but is no public API."""
    return graph._origins


def _nodes_of(trace: AgentTrace) -> dict[str, Node]:
    """Return the nodes by id, in order of time."""
    tree = SpanTree(trace.spans)
    nodes = {INPUT: Node(INPUT, "input", "input", (-2, 0))}
    for place, span in enumerate(tree.spans):
        parent = tree.parent(span)
        parent_id = parent.id if parent else None
        nodes[span.id] = Node(span.id, span.kind, span.name, (place, 0), parent_id, span.id, span)
    _add_calls(trace, nodes)
    _add_documents(trace, nodes)
    last_model_call = next((span.id for span in reversed(tree.spans) if span.kind == "llm"), None)
    nodes[ANSWER] = Node(
        ANSWER,
        "answer",
        "answer",
        position=(float("inf"), 0),
        span_id=answer_span(trace) or last_model_call,
        location=Location("answer"),
    )
    return dict(sorted(nodes.items(), key=lambda item: item[1].position))


def _add_calls(trace: AgentTrace, nodes: dict[str, Node]) -> None:
    """Attach each tool call to the node of its span, or add a node if it has no span of its own."""
    for index, call in enumerate(trace.tool_calls):
        node = nodes.get(call.span_id or "")
        if node is None or node.kind not in TOOL_KINDS or node.call is not None:
            parent = node
            node = Node(
                f"@call-{index + 1}",
                "tool",
                call.name,
                position=(parent.position[0] if parent else len(trace.spans), index + 1),
                parent_id=parent.id if parent else None,
                span_id=call.span_id,
            )
            nodes[node.id] = node
        node.call = call
        node.location = Location("call", index)


def _add_documents(trace: AgentTrace, nodes: dict[str, Node]) -> None:
    for index, document in enumerate(every_document(trace)):
        retrieval = nodes.get(document.span_id or "")
        nodes[_document_id(index)] = Node(
            _document_id(index),
            "document",
            document.id or str(index + 1),
            position=(retrieval.position[0] if retrieval else -1, index + 1),
            parent_id=retrieval.id if retrieval else None,
            span_id=document.span_id,
            document=document,
        )


def _document_id(position: int) -> str:
    return f"@document-{position + 1}"


def _mermaid_label(text: str) -> str:
    """Quote a label. Mermaid reads markup even in quotes, so punctuation becomes entities."""
    plain = re.sub(r"[^\w .,/@-]", lambda match: f"#{ord(match[0])};", printable(shorten(text, 60)))
    return f'"{plain}"'
