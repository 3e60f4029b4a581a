"""Handing a span to the dialect that knows its vocabulary."""

from heeler._errors import HeelerError, describe
from heeler._registry import most_confident, working_plugins
from heeler._schema.spans import Span


def translate(span: Span) -> bool:
    """Have the surest dialect fill in a span from its attributes. Say whether any knew it."""
    dialects = working_plugins("dialects")
    try:
        name = most_confident("dialects", dialects.items(), span)
    except HeelerError as error:
        raise HeelerError(f"span {span.id}: {error}") from None
    if name is None:
        return False
    try:
        dialects[name].translate(span)
    except (Exception, SystemExit) as error:  # one odd span costs only itself
        span.gaps["steps"] = f"the {name} dialect could not read span {span.id}: {describe(error)}"
    return True
