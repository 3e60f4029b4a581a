"""A run's nodes in the order of their tree, and the part of them that one page shows."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from heeler import ExecutionGraph
from heeler_monitor._ui.paging import Part
from heeler_toolkit.internals import Evidence, Finding, Node, node_cited

NODES_ON_A_PAGE = 150


@dataclass(eq=False, slots=True)
class Entry:
    node: Node
    number: int
    """From 1, among all nodes. It stands for the id, which could be any text, in links."""
    parent: "Entry | None"
    """The innermost step around it that is shown."""
    depth: int
    row: int | None = None
    """Its place among those that are shown."""
    sources: list[tuple["Entry", tuple[str, ...]]] = field(default_factory=list)
    uses: list[tuple["Entry", tuple[str, ...]]] = field(default_factory=list)

    @property
    def status(self) -> str:
        step = self.node.call or self.node.span
        return step.status if step else "ok"

    @property
    def name(self) -> str:
        span = self.node.span
        return span.model if span and span.kind == "llm" and span.model else self.node.name

    @property
    def duration_ms(self) -> float | None:
        step = self.node.span or self.node.call
        if not (step and step.started_at and step.ended_at):
            return None
        return round((step.ended_at.timestamp() - step.started_at.timestamp()) * 1000, 2)


class Outline:
    """Spans that only connect others are left out, unless ``cited`` or ``everything`` is wanted."""

    def __init__(self, graph: ExecutionGraph, cited: Container[str], *, everything: bool) -> None:
        self._graph = graph
        self.entries: dict[str, Entry] = {}
        self.shown: list[Entry] = []
        for number, node in enumerate(_depth_first(graph), 1):
            above = self.entries.get(node.parent_id or "")
            parent = above.parent if above and above.row is None else above
            entry = Entry(node, number, parent, parent.depth + 1 if parent else 0)
            self.entries[node.id] = entry
            connects = node.kind == "custom" and entry.status == "ok" and parent
            if everything or not connects or node.id in cited:
                entry.row = len(self.shown)
                self.shown.append(entry)
        for edge in graph.edges:
            if edge.kind == "data":
                source, target = self.entries[edge.source], self.entries[edge.target]
                source.uses.append((target, edge.values))
                target.sources.append((source, edge.values))

    def numbered(self, number: int) -> Entry:
        """Return the entry with this number, or else the nearest that is shown."""
        row = bisect_left(self.shown, number, key=lambda entry: entry.number)
        return self.shown[min(row, len(self.shown) - 1)]

    def cited_by(self, evidence: Evidence, finding: Finding) -> Entry | None:
        """Return the entry for the node that some evidence points at, or else for its span."""
        node = node_cited(self._graph, finding, evidence)
        return self.entries.get(node.id if node else evidence.span_id or "")

    def part_with(self, entry: Entry) -> Part:
        return Part.around(entry.row or 0, len(self.shown), NODES_ON_A_PAGE)


def _depth_first(graph: ExecutionGraph) -> Iterator[Node]:
    children: dict[str | None, list[Node]] = defaultdict(list)
    for node in graph.nodes():
        children[node.parent_id or None].append(node)
    stack = children[None][::-1]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(children[node.id] if node.id else ()))
