"""A run's execution graph as a page shows it: the order of its nodes, and where each is drawn.

The outline lists the nodes in the order of their tree, and a drawing lays out one part of it. Each
node has a row. Its parent joins it from the left. Data runs on the right, where each source has a
vertical lane, with a branch to every use. Lengths are in pixels.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from heeler import AgentTrace, Evidence, ExecutionGraph, Finding
from heeler_monitor._ui.navigation import Part
from heeler_toolkit.internals import Node, mark_of, node_cited, printable

BOX_HEIGHT = 24
BOX_RIGHT = 490
BAR_WIDTH = 56
_ROW_HEIGHT = 32
_INDENT = 20
_LANE_WIDTH = 12
_CORNER_RADIUS = 6
_CHARACTER_WIDTH = 7.3
_WIDTH_BESIDE_THE_NAME = 150

_NODES_ON_A_PAGE = 150
_MOST_INDENTS = 7
_MOST_LANES = 8
_LONGEST_VALUES = 22


class Link(NamedTuple):
    """The node at the other end of a flow of data, and the values that flow."""

    entry: "Entry"
    values: tuple[str, ...]


@dataclass(eq=False, slots=True)
class Entry:
    """A node in the outline."""

    node: Node
    number: int
    """From 1, among all nodes. It stands for the id, which could be any text, in links."""
    parent: "Entry | None"
    """The innermost step around it that is shown."""
    depth: int
    row: int | None = None
    """Its index among the entries that are shown, or None if it is hidden."""
    sources: list[Link] = field(default_factory=list)
    uses: list[Link] = field(default_factory=list)

    @property
    def status(self) -> str:
        step = self.node.call or self.node.span
        return step.status if step else "ok"

    @property
    def stand_in(self) -> str | None:
        """It is "replayed" or "mocked" if the step did not really happen."""
        return mark_of(self.node.span)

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
    """A graph's nodes in the order of their tree.

    A span that only connects others is hidden, unless it is ``cited`` or ``everything`` is wanted.
    """

    def __init__(self, graph: ExecutionGraph, cited: Container[str], *, everything: bool) -> None:
        self._graph = graph
        self.entries: dict[str, Entry] = {}
        self.shown: list[Entry] = []
        for number, node in enumerate(_depth_first(graph), 1):
            parent = self.entries.get(node.parent_id or "")
            if parent and parent.row is None:
                parent = parent.parent
            entry = Entry(node, number, parent, parent.depth + 1 if parent else 0)
            self.entries[node.id] = entry
            only_connects = node.kind == "custom" and entry.status == "ok" and parent is not None
            if everything or not only_connects or node.id in cited:
                entry.row = len(self.shown)
                self.shown.append(entry)
        for edge in graph.edges:
            if edge.kind == "data":
                source = self.entries[edge.source]
                target = self.entries[edge.target]
                source.uses.append(Link(target, edge.values))
                target.sources.append(Link(source, edge.values))

    def numbered(self, number: int) -> Entry:
        """Return the first shown entry from this number on, or else the last that is shown."""
        row = bisect_left(self.shown, number, key=lambda entry: entry.number)
        return self.shown[min(row, len(self.shown) - 1)]

    def cited_by(self, evidence: Evidence, finding: Finding) -> Entry | None:
        """Return the entry for the node that some evidence points at, or else for its span."""
        if node := node_cited(self._graph, finding, evidence):
            return self.entries.get(node.id)
        return self.entries.get(evidence.span_id or "")

    def part_with(self, entry: Entry) -> Part:
        return Part.around(entry.row or 0, len(self.shown), _NODES_ON_A_PAGE)


def _depth_first(graph: ExecutionGraph) -> Iterator[Node]:
    """Yield the nodes in tree order, without recursing: a tree may be thousands of spans deep."""
    children: dict[str | None, list[Node]] = defaultdict(list)
    for node in graph.nodes():
        children[node.parent_id or None].append(node)
    stack = children[None][::-1]
    while stack:
        node = stack.pop()
        yield node
        if node.id:
            stack.extend(reversed(children[node.id]))


class Bar(NamedTuple):
    """When a step ran, on a track that stands for the whole run."""

    offset: float
    width: float


class Box(NamedTuple):
    """A node's box, with its texts cut to fit."""

    entry: Entry
    x: int
    y: int
    kind: str
    name: str
    text_width: int
    stem: str | None
    """The SVG path from its parent."""
    bar: Bar | None
    values: str
    """The values that it took from other nodes."""


class Flow(NamedTuple):
    """The SVG path of a flow of data, between the entries with these numbers."""

    source: int
    target: int
    path: str
    arrives: bool
    """False if its target is on another page."""


class Drawing:
    """The boxes and flows of one part of an outline."""

    def __init__(self, outline: Outline, part: Part, trace: AgentTrace) -> None:
        self._part = part
        self._lanes: list[int] = []  # for each lane, the y from which it is free again
        times = [
            time.timestamp()
            for span in trace.spans
            for time in (span.started_at, span.ended_at)
            if time
        ]
        self._run_start = min(times, default=0)
        self._run_seconds = max(times, default=0) - self._run_start

        entries = outline.shown[part.start : part.end]
        self.boxes = [self._box(entry) for entry in entries]
        self.flows = list(self._flows(entries))
        self.height = len(entries) * _ROW_HEIGHT
        self.values_x = _lane_x(len(self._lanes))
        longest_values = max(len(box.values) for box in self.boxes)
        self.width = round(self.values_x + _CHARACTER_WIDTH * longest_values)

    def _y(self, entry: Entry) -> int:
        """Return the middle of an entry's row. One on another page is just out of sight."""
        rows = self._part.end - self._part.start
        row = max(-1, min((entry.row or 0) - self._part.start, rows))
        return row * _ROW_HEIGHT + _ROW_HEIGHT // 2

    def _box(self, entry: Entry) -> Box:
        x = 2 + _INDENT * min(entry.depth, _MOST_INDENTS)
        y = self._y(entry)
        kind = "model" if entry.node.kind == "llm" else entry.node.kind
        text_width = BOX_RIGHT - x - _WIDTH_BESIDE_THE_NAME
        longest_name = int(text_width / _CHARACTER_WIDTH) - len(kind) - 1
        values = ", ".join(value for source in entry.sources for value in source.values)
        return Box(
            entry,
            x,
            y,
            kind,
            name="" if entry.name == kind else _cut(entry.name, longest_name),
            text_width=text_width,
            stem=_stem_path(self._y(entry.parent), x, y) if entry.parent else None,
            bar=self._bar(entry),
            values=_cut(values, _LONGEST_VALUES),
        )

    def _bar(self, entry: Entry) -> Bar | None:
        span = entry.node.span
        ms = entry.duration_ms
        if not (span and span.started_at and self._run_seconds > 0) or ms is None or ms < 0:
            return None
        width = max(1.0, BAR_WIDTH * ms / 1000 / self._run_seconds)
        offset = BAR_WIDTH * (span.started_at.timestamp() - self._run_start) / self._run_seconds
        return Bar(round(min(offset, BAR_WIDTH - width), 1), round(width, 1))

    def _flows(self, entries: list[Entry]) -> Iterator[Flow]:
        on_page = set(entries)
        # Targets are keyed by their y, so all that are above or below the page share one line.
        targets: defaultdict[Entry, dict[int, Entry]] = defaultdict(dict)
        for entry in entries:
            for link in entry.sources:
                targets[link.entry][self._y(entry)] = entry
            for link in entry.uses:
                if link.entry not in on_page:
                    targets[entry][self._y(link.entry)] = link.entry

        for source in sorted(targets, key=lambda source: min(self._y(source), *targets[source])):
            start = self._y(source)
            ends = [start, *targets[source]]
            x = _lane_x(self._take_lane(min(ends), max(ends)))
            for end, target in targets[source].items():
                path = _flow_path(start, x, end)
                yield Flow(source.number, target.number, path, arrives=target in on_page)

    def _take_lane(self, top: int, bottom: int) -> int:
        """Take the first free lane. When there are too many, share the one that is free soonest."""
        lanes = self._lanes
        if free := [lane for lane, free_from in enumerate(lanes) if free_from <= top]:
            lane = free[0]
        elif len(lanes) == _MOST_LANES:
            lane = lanes.index(min(lanes))
        else:
            lane = len(lanes)
            lanes.append(bottom)
        lanes[lane] = max(lanes[lane], bottom)
        return lane


def _lane_x(lane: int) -> int:
    return BOX_RIGHT + _LANE_WIDTH * (lane + 2)


def _stem_path(parent_y: int, x: int, y: int) -> str:
    """Go down from the parent's box, round a corner, and right to the box at (x, y)."""
    r = _CORNER_RADIUS
    return f"M{x - _INDENT // 2} {parent_y + BOX_HEIGHT // 2}V{y - r}q0 {r} {r} {r}H{x}"


def _flow_path(start: int, lane_x: int, end: int) -> str:
    """Go right from the source's box, along the lane, and left to the target's box."""
    r = _CORNER_RADIUS
    bend = r if end > start else -r
    return (
        f"M{BOX_RIGHT} {start + bend // 2}H{lane_x - r}q{r} 0 {r} {bend}"
        f"V{end - bend * 3 // 2}q0 {bend} {-r} {bend}H{BOX_RIGHT + 2}"
    )


def _cut(text: str, longest: int) -> str:
    text = printable(text[: longest + 1])
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
