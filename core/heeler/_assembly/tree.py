"""A run's spans as a tree.

Exports repeat spans, lose parents, and now and then link spans in a loop. The tree has each span
once, takes a span whose parent is absent as a top span, and cuts a loop at one of its links.
"""

from collections.abc import Callable, Iterable, Iterator

from heeler._schema.spans import Span


class SpanTree:
    """The spans of one run, with their parents and depths."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._by_id = _each_once(spans)
        self._parents: dict[str, Span] = {}
        self.depths: dict[str, int] = {}
        """By a span's id, how many spans are around it."""
        self._link_spans()

        depths = self.depths
        self.spans = list(self._by_id.values())
        """In start order if every span has a start, and otherwise in the order given."""
        if None not in [span.started_at for span in self.spans]:
            self.spans.sort(
                key=lambda s: (s.started_at, depths[s.id], s.ended_at or s.started_at, s.id)
            )
        self.top_down = sorted(self.spans, key=lambda span: depths[span.id])
        """The same spans, with every parent before its children."""
        self.tops = self.top_down[: len(self.spans) - len(self._parents)]
        """The spans with no parent in the run."""
        self.with_children = list({span.id: span for span in self._parents.values()}.values())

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
        wanted_ids = {span.id for span in self.with_children if wanted(span)}
        if wanted_ids:
            for span in self.top_down[len(self.tops) :]:
                parent = self._parents[span.id]
                if parent.id in wanted_ids:
                    found[span.id] = parent
                elif parent.id in found:
                    found[span.id] = found[parent.id]
        return found

    def _link_spans(self) -> None:
        # In order of id, so that a loop is cut in the same place however the spans were listed.
        for span_id in sorted(self._by_id):
            if span_id in self.depths:
                continue
            span = self._by_id[span_id]
            if span.parent_id in self.depths:
                self._parents[span_id] = self._by_id[span.parent_id]
                self.depths[span_id] = self.depths[span.parent_id] + 1
            else:
                self._link_with_ancestors(span)

    def _link_with_ancestors(self, span: Span) -> None:
        """Link a span and its ancestors to their parents, cutting any link that closes a loop."""
        path: dict[str, Span] = {}
        above: Span | None = span
        while above is not None and above.id not in self.depths and above.id not in path:
            path[above.id] = above
            above = self._by_id.get(above.parent_id or "")
        if above is not None and above.id in path:
            above = None
        for step in reversed(path.values()):
            if above is None:
                self.depths[step.id] = 0
            else:
                self.depths[step.id] = self.depths[above.id] + 1
                self._parents[step.id] = above
            above = step


def _each_once(spans: Iterable[Span]) -> dict[str, Span]:
    """Keep the last record of each span, unless it has not ended and an earlier one has."""
    by_id: dict[str, Span] = {}
    for span in spans:
        if span.ended_at or span.id not in by_id or not by_id[span.id].ended_at:
            by_id[span.id] = span
    return by_id
