"""Handing a span to the dialect that knows its vocabulary.

Which dialects are worth asking is worked out once for each set of names. They are still asked about
each span, since a dialect may go by the value of an attribute.
"""

from functools import lru_cache
from typing import Any

from heeler._errors import HeelerError, describe
from heeler._registry import most_confident, working_plugins
from heeler._schema.spans import Span


def translate(span: Span) -> bool:
    """Have the surest dialect fill in a span from its attributes. Say whether any knew it."""
    dialects = working_plugins("dialects")
    names = (span.name, *span.attributes)
    if span.events:
        names += tuple(event.name for event in span.events)
    try:
        name = most_confident("dialects", _worth_asking(names), span)
    except HeelerError as error:
        raise HeelerError(f"span {span.id}: {error}") from None
    if name is None:
        return False
    try:
        dialects[name].translate(span)
    except (Exception, SystemExit) as error:  # one odd span costs only itself
        span.gaps["steps"] = f"the {name} dialect could not read span {span.id}: {describe(error)}"
    return True


@lru_cache(maxsize=256)  # an application makes few kinds of span, however many it makes
def _worth_asking(names: tuple[str, ...]) -> list[tuple[str, Any]]:
    """Return the dialects that have no ``marks``, or a mark with which one of the names opens."""
    candidates = []
    for name, dialect in working_plugins("dialects").items():
        marks = tuple(getattr(dialect, "marks", None) or ())
        if not marks or any(str(found).startswith(marks) for found in names):
            candidates.append((name, dialect))
    return candidates
