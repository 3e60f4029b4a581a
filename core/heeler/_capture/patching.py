"""Wrapping a library's function for good, and telling one wrapper what another is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from inspect import getattr_static, unwrap
from typing import Any

Method = Callable[..., Any]
_WRAPPED_BY = "_wrapped_by_heeler"


def patch(owner: Any, name: str, wrap: Callable[[Method], Method]) -> None:
    """Replace a class's or a module's function with ``wrap(function)``.

    Doing it again with the same ``wrap`` changes nothing, even if another library has wrapped the
    function since. If that library has put the original back, the function is wrapped anew.
    """
    identity = f"{wrap.__module__}.{wrap.__qualname__}"
    if identity in getattr(getattr(owner, name), _WRAPPED_BY, ()):  # the usual case, kept quick
        return
    found = getattr_static(owner, name)
    is_bound = isinstance(found, classmethod | staticmethod)
    # A wrapper made with wrapt, as instrumentors' are, knows its instance only if it is looked up.
    original = found.__func__ if is_bound else getattr(owner, name)

    def is_ours(function: Method) -> bool:
        return identity in getattr(function, _WRAPPED_BY, ())

    if is_ours(unwrap(original, stop=is_ours)):
        return
    wrapper = wraps(original)(wrap(original))
    setattr(wrapper, _WRAPPED_BY, (*getattr(original, _WRAPPED_BY, ()), identity))
    setattr(owner, name, type(found)(wrapper) if is_bound else wrapper)


@contextmanager
def set_within(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    """Give a context variable a value inside a ``with`` block, which may be in a coroutine."""
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # a dropped coroutine is closed in another context
            variable.reset(token)
