"""What every seam needs: a method wrapped once, and a span around it that harms nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Literal

from heeler.plugin import Recorder, Span, SpanKind, current_recorder

ADAPTER = "pydantic-ai"
Method = Callable[..., Any]
_MARK = "_recorded_by_heeler"


def wrap(owner: type, name: str, wrapper: Callable[[Method], Method]) -> None:
    """Wrap a method that the class itself defines, unless that has been done."""
    method = vars(owner).get(name)
    if callable(method) and not hasattr(method, _MARK):
        wrapped = wraps(method)(wrapper(method))
        setattr(wrapped, _MARK, True)
        setattr(owner, name, wrapped)


def unrecorded(gap: Literal["steps", "usage"], why: str) -> Callable[[Method], Method]:
    """Return a wrapper for a method whose work the hook cannot follow."""

    def wrapper(method: Method) -> Method:
        def report(self: Any, *args: Any, **kwargs: Any) -> Any:
            if recorder := current_recorder(ADAPTER):
                recorder.report(gap, why)
            return method(self, *args, **kwargs)

        return report

    return wrapper


@contextmanager
def step(
    recorder: Recorder, kind: SpanKind, name: str, *, parent: Span | None = None, enter: bool = True
) -> Iterator[Span]:
    """Record a block. An exception fails the span, unless its status has been set already."""
    span = Span(id=os.urandom(8).hex(), kind=kind, name=name)
    with recorder.guard():
        parent = parent or recorder.enclosing()
        span.parent_id = parent.id if parent else None
        recorder.start(span, enter=enter)
    failure = None
    try:
        yield span
    except GeneratorExit:  # the caller stopped reading
        span.status = "incomplete"
        raise
    except BaseException as error:
        failure = error if span.status == "ok" else None
        raise
    finally:
        with recorder.guard():
            recorder.end(span, failure)
        del failure  # its traceback holds this frame
