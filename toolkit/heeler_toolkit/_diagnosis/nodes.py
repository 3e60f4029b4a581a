"""The nodes of a run's graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from heeler._assembly.tree import SpanTree
from heeler._schema.spans import TOOL_KINDS, Span
from heeler._schema.trace import AgentTrace, Document, ToolCall
from heeler._scorers.evidence import answer_span
from heeler._scorers.result import Location
from heeler_toolkit._prose.provenance.timeline import every_document

INPUT, ANSWER = "@input", "@answer"


@dataclass(eq=False, slots=True)
class Node:
    """A span, a ``document``, the ``input`` or the ``answer``.

    A tool call that has no span of its own is a node too, with the ``span_id`` of the model call
    that asked for it. ``position`` orders the nodes in time. A call and the answer have a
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


def document_id(position: int) -> str:
    return f"@document-{position + 1}"


def nodes_of(trace: AgentTrace) -> dict[str, Node]:
    tree = SpanTree(trace.spans)
    nodes = {INPUT: Node(INPUT, "input", "input", (-2, 0))}
    for place, span in enumerate(tree.spans):
        parent = tree.parent(span)
        nodes[span.id] = Node(
            span.id, span.kind, span.name, (place, 0), parent.id if parent else None, span.id, span
        )
    nodes |= {node.id: node for node in list(_spanless_calls(trace, nodes))}
    for number, document in enumerate(every_document(trace), 1):
        finder = nodes.get(document.span_id or "")
        position, name = (finder.position[0] if finder else -1, number), document.id or str(number)
        node = Node(
            document_id(number - 1), "document", name, position, finder.id if finder else None
        )
        node.span_id, node.document = document.span_id, document
        nodes[node.id] = node
    calls = [span.id for span in tree.spans if span.kind == "llm"]
    speaker = answer_span(trace) or (calls[-1] if calls else None)
    nodes[ANSWER] = Node(ANSWER, "answer", "answer", (float("inf"), 0), span_id=speaker)
    nodes[ANSWER].location = Location("answer")
    return dict(sorted(nodes.items(), key=lambda item: item[1].position))


def _spanless_calls(trace: AgentTrace, nodes: dict[str, Node]) -> Iterator[Node]:
    """Give each other call to its span."""
    for number, call in enumerate(trace.tool_calls, 1):
        owner = nodes.get(call.span_id or "")
        if owner and owner.kind in TOOL_KINDS and owner.call is None:
            owner.call = call
            owner.location = Location("call", number - 1)
            continue
        place = owner.position[0] if owner else len(trace.spans)
        node = Node(
            f"@call-{number}", "tool", call.name, (place, number), owner.id if owner else None
        )
        node.span_id, node.call = call.span_id, call
        node.location = Location("call", number - 1)
        yield node
