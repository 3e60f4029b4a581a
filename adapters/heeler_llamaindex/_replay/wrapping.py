"""Sending the calls of a function, or of a method in every subclass, to the stand-in."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from heeler.plugin import Method, StandIn, ToolUse, current_stand_in, patch
from heeler_llamaindex._replay.effects import arun_tool, context_of, run_tool
from heeler_llamaindex._span_data import with_subclasses


class Described(NamedTuple):
    """A call as the stand-in knows it, and what is to be done if it is really made."""

    use: ToolUse
    before: Callable[[StandIn], None] = lambda stand_in: None
    after: Callable[[Any], Any] = lambda result: result


Describe = Callable[[Method, tuple[Any, ...], dict[str, Any]], Described | None]
"""Takes a function and its arguments. None is a call that does nothing, and is simply made."""


def replaceable(function: Method, describe: Describe, *, is_async: bool = False) -> Method:
    """Return a function that asks the stand-in, whenever there is one, before it calls this one."""

    def call(*args: Any, **kwargs: Any) -> Any:
        stand_in = current_stand_in()
        if stand_in is None or (described := describe(function, args, kwargs)) is None:
            return function(*args, **kwargs)

        def really_call() -> Any:
            described.before(stand_in)
            return described.after(function(*args, **kwargs))

        context = context_of(described.use.function, [*args, *kwargs.values()])
        return run_tool(stand_in, described.use, really_call, context)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        stand_in = current_stand_in()
        if stand_in is None or (described := describe(function, args, kwargs)) is None:
            return await function(*args, **kwargs)

        async def really_call() -> Any:
            described.before(stand_in)
            return described.after(await function(*args, **kwargs))

        context = context_of(described.use.function, [*args, *kwargs.values()])
        return await arun_tool(stand_in, described.use, really_call, context)

    return acall if is_async or inspect.iscoroutinefunction(function) else call


def patch_subclasses(
    base: type,
    names: Iterable[str],
    describe: Describe,
    *,
    only: Callable[[Method], bool] = lambda method: True,
    inside_span: bool = False,
) -> None:
    """Make some methods replaceable in a class and all of its subclasses, also those yet to come.

    LlamaIndex gives most of these methods a span. With ``inside_span``, that span is the call's
    own, and is made in a replay too. Otherwise the call's span is that of the method's caller.
    """

    def wrap(method: Method) -> Method:
        is_async = inspect.iscoroutinefunction(inspect.unwrap(method))
        return replaceable(method, describe, is_async=is_async)

    def patch_class(kind: type) -> None:
        for name in names:
            method = inspect.getattr_static(kind, name, None)
            if not method or getattr(method, "__isabstractmethod__", False) or not only(method):
                continue
            if inside_span and hasattr(method, "_self_wrapper"):  # a span is made with wrapt
                patch(method, "__wrapped__", wrap)
            else:
                patch(kind, name, wrap)

    for_each_subclass(base, patch_class)


def for_each_subclass(base: Any, listener: Callable[[type], None]) -> None:
    """Call a function with a class and each subclass of it, now and whenever one is defined."""
    for known in with_subclasses(base):
        listener(known)
    earlier = vars(base).get("__init_subclass__")

    def init_subclass(kind: Any, /, **options: Any) -> None:
        if earlier:
            earlier.__func__(kind, **options)
        else:  # which class comes next depends on the subclass's other bases
            super(base, kind).__init_subclass__(**options)
        listener(kind)

    base.__init_subclass__ = classmethod(init_subclass)
