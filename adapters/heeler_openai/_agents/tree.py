"""The exported spans of one trace, for what only their places can tell."""

from collections.abc import Callable

from heeler.plugin import Span
from heeler_openai._agents.exported import TYPE


class Tree:
    """``spans`` are in start order."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans
        self.children: dict[str | None, list[Span]] = {}
        known = {span.id for span in spans}
        for span in spans:
            parent = span.parent_id if span.parent_id in known else None
            self.children.setdefault(parent, []).append(span)

    def of_type(self, kind: str) -> list[Span]:
        return [span for span in self.spans if type_of(span) == kind]

    def nearest(self, wanted: Callable[[Span], bool]) -> dict[str, Span]:
        """Map each span's id to the innermost span around it that is ``wanted``."""
        found: dict[str, Span] = {}
        waiting = list(self.children.get(None, ()))
        while waiting:
            span = waiting.pop()
            children = self.children.get(span.id, [])
            if around := span if wanted(span) else found.get(span.id):
                found.update((child.id, around) for child in children)
            waiting += children
        return found


def type_of(span: Span) -> str | None:
    return span.attributes.get(TYPE)
