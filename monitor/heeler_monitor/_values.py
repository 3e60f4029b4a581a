"""What to make of the values that a watched function is given and returns."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from heeler_toolkit.internals import is_an_answer

_YET_TO_RUN = (Iterator, AsyncIterator, Awaitable, Future, AbstractAsyncContextManager)


def legible(value: Any) -> Any:
    """Bytes are stored in base64, where no check or redaction would see their text."""
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeError):
            return value.decode()
    return value


def is_plain(value: Any) -> bool:
    """Messages, or a graph's updates to them, are a conversation, whose last answer counts."""
    if isinstance(value, list | tuple):
        return all(is_plain(i) and not (isinstance(i, dict) and "role" in i) for i in value)
    if isinstance(value, dict) and not all(is_plain(i) for i in value.values() if type(i) is dict):
        return False
    return isinstance(value, int | float) or is_an_answer(value)


def is_unfinished(value: Any) -> bool:
    """Recognise a stream or a task, alone or held by a result such as a streaming response."""
    if isinstance(value, str):
        return False
    if isinstance(value, tuple):
        held = list(value)
    else:
        held = list((value if isinstance(value, dict) else getattr(value, "__dict__", {})).values())
    return _may_go_on(value) or any(_may_go_on(one) for one in held if _is_bare_work(one))


def _is_bare_work(value: Any) -> bool:
    """A result may also hold a client or a file, which are nothing that has yet to run."""
    return inspect.isgenerator(value) or inspect.isasyncgen(value) or _is_future(value)


def _is_future(value: Any) -> bool:
    return isinstance(value, Future) or hasattr(type(value), "_asyncio_future_blocking")


def _may_go_on(value: Any) -> bool:
    if inspect.isgenerator(value):
        return value.gi_frame is not None
    if inspect.isasyncgen(value):
        return value.ag_frame is not None
    return not value.done() if _is_future(value) else isinstance(value, _YET_TO_RUN)
