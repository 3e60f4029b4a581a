"""WRITE THIS DOCSTRING."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from heeler import AgentTrace, ExecutionGraph
from heeler_monitor._ui.navigation import Part
from heeler_toolkit.internals import Evidence, Finding, Node, node_cited, printable

# FORMER MODULE outline: A run's nodes in the order of their tree, and the part of them that one page shows.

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


# FORMER MODULE drawing: Where a part of the execution graph is drawn.
#
# Each node has a row. What it is part of joins it from the left. Data runs on the right, where each
# source has a lane, with a branch to every use.

ROW, BOX, RIGHT, BAR = 32, 24, 490, 56
_INDENT, _DEEPEST, _LANE, _MOST_LANES, _BEND = 20, 7, 12, 8, 6
_CHARACTER, _BESIDE_THE_NAME, _LONGEST_VALUES = 7.3, 150, 22


class Box(NamedTuple):
    """``stem`` is the path from its parent, and ``bar`` its start and length in time."""

    entry: Entry
    x: int
    y: int
    kind: str
    name: str
    room: int
    stem: str | None
    bar: tuple[float, float] | None
    values: str


class Flow(NamedTuple):
    source: int
    target: int
    path: str
    arrives: bool
    """Otherwise its target is on another page."""


class Drawing:
    def __init__(self, outline: Outline, part: Part, trace: AgentTrace) -> None:
        self._part = part
        entries = outline.shown[part.start : part.end]
        self.height = len(entries) * ROW
        self._lanes: list[int] = []  # the row at which each is free again
        self._began, self._whole = _extent(trace)
        self.boxes = [self._box(entry) for entry in entries]
        self.flows = list(self._flows(entries))
        self.values_x = RIGHT + _LANE * (len(self._lanes) + 2)
        self.width = round(self.values_x + _CHARACTER * max(len(b.values) for b in self.boxes))

    def _y(self, entry: Entry) -> int:
        """Return the middle of a row. One on another page is just out of sight."""
        row = (entry.row or 0) - self._part.start
        return max(-1, min(row, self._part.end - self._part.start)) * ROW + ROW // 2

    def _box(self, entry: Entry) -> Box:
        x, y, stem = _left_edge(entry), self._y(entry), None
        if parent := entry.parent:
            rail = x - _INDENT // 2
            stem = f"M{rail} {self._y(parent) + BOX // 2}V{y - _BEND}q0 {_BEND} {_BEND} {_BEND}H{x}"
        kind = "model" if entry.node.kind == "llm" else entry.node.kind
        room = RIGHT - x - _BESIDE_THE_NAME
        name = (
            "" if entry.name == kind else _cut(entry.name, int(room / _CHARACTER) - len(kind) - 1)
        )
        values = ", ".join(value for _, values in entry.sources for value in values)
        bar = self._bar(entry)
        return Box(entry, x, y, kind, name, room, stem, bar, _cut(values, _LONGEST_VALUES))

    def _bar(self, entry: Entry) -> tuple[float, float] | None:
        span, took = entry.node.span, entry.duration_ms
        if not (span and span.started_at and self._whole > 0) or took is None or took < 0:
            return None
        length = max(1.0, BAR * took / 1000 / self._whole)
        start = BAR * (span.started_at.timestamp() - self._began) / self._whole
        return round(min(start, BAR - length), 1), round(length, 1)

    def _flows(self, entries: list[Entry]) -> Iterator[Flow]:
        here, uses = set(entries), dict[Entry, dict[int, Entry]]()
        for entry in entries:
            leaving = [(entry, target) for target, _ in entry.uses if target not in here]
            for source, target in [*((source, entry) for source, _ in entry.sources), *leaving]:
                uses.setdefault(source, {})[self._y(target)] = target  # one line off the page
        for source in sorted(uses, key=lambda source: min(self._y(source), *uses[source])):
            start = self._y(source)
            x = RIGHT + _LANE * (2 + self._lane(start, *uses[source]))
            for end, target in uses[source].items():
                bend = _BEND if end > start else -_BEND
                path = (
                    f"M{RIGHT} {start + bend // 2}H{x - _BEND}q{_BEND} 0 {_BEND} {bend}"
                    f"V{end - bend * 3 // 2}q0 {bend} {-_BEND} {bend}H{RIGHT + 2}"
                )
                yield Flow(source.number, target.number, path, target in here)

    def _lane(self, *ends: int) -> int:
        """Take the first free lane. When there are too many, share the one that is free soonest."""
        lanes = self._lanes
        lane = next((lane for lane, free in enumerate(lanes) if free <= min(ends)), len(lanes))
        if lane == _MOST_LANES:
            lane = lanes.index(min(lanes))
        lanes[lane : lane + 1] = [max(*ends, *lanes[lane : lane + 1])]
        return lane


def _left_edge(entry: Entry) -> int:
    return 2 + _INDENT * min(entry.depth, _DEEPEST)


def _extent(trace: AgentTrace) -> tuple[float, float]:
    """Return the first moment of any span, and the seconds to the last."""
    times = [t.timestamp() for span in trace.spans for t in (span.started_at, span.ended_at) if t]
    return (min(times), max(times) - min(times)) if times else (0, 0)


def _cut(text: str, room: int) -> str:
    text = printable(text[: room + 1])
    return text if len(text) <= room else f"{text[: room - 1]}…"
