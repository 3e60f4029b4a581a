"""A run's spans as a tree, whatever was repeated, lost or looped on the way here."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from heeler._schema.spans import Span

_START = attrgetter("started_at")


class SpanTree:
    """Each span once, in start order. A span whose parent is absent is a top span."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._by_id: dict[str, Span] = {}
        by_id = self._by_id
        for span in spans:
            if span.id not in by_id or span.ended_at or not by_id[span.id].ended_at:
                by_id[span.id] = span
        self._parents: dict[str, Span] = {}
        self.depths: dict[str, int] = {}
        depths = self.depths
        for span_id in sorted(by_id):  # so that a loop is cut in one place, whatever the order
            span = by_id[span_id]
            if span_id in depths:
                continue
            if span.parent_id in depths:
                self._parents[span_id] = by_id[span.parent_id]
                depths[span_id] = depths[span.parent_id] + 1
            else:
                self._attach(span)

        self.spans = list(by_id.values())
        if all(map(_START, self.spans)):
            self.spans.sort(
                key=lambda s: (s.started_at, depths[s.id], s.ended_at or s.started_at, s.id)
            )
        self.top_down = sorted(self.spans, key=lambda span: depths[span.id])
        self.tops = self.top_down[: len(by_id) - len(self._parents)]
        self.holders = list({parent.id: parent for parent in self._parents.values()}.values())
        """The spans that have children."""

    def _attach(self, span: Span) -> None:
        """Link a span and its ancestors to their parents, cutting any link that closes a loop."""
        path: dict[str, Span] = {}
        above: Span | None = span
        while above is not None and above.id not in self.depths and above.id not in path:
            path[above.id] = above
            above = self._by_id.get(above.parent_id or "")
        if above is not None and above.id in path:
            above = None
        for step in reversed(path.values()):
            self.depths[step.id] = 0 if above is None else self.depths[above.id] + 1
            if above is not None:
                self._parents[step.id] = above
            above = step

    def parent(self, span: Span) -> Span | None:
        return self._parents.get(span.id)

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yield the spans around this one, innermost first."""
        while (parent := self._parents.get(span.id)) is not None:
            yield parent
            span = parent

    def nearest(self, wanted: Callable[[Span], bool]) -> dict[str, Span]:
        """Map each span's id to its innermost ancestor that is ``wanted``, where it has one."""
        found: dict[str, Span] = {}
        if chosen := {span.id for span in self.holders if wanted(span)}:
            for span in self.top_down[len(self.tops) :]:
                parent = self._parents[span.id]
                if above := parent if parent.id in chosen else found.get(parent.id):
                    found[span.id] = above
        return found
