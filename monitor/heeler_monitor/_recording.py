"""WRITE THIS DOCSTRING."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import msgspec

from heeler_toolkit.internals import (
    ACTION_KEY,
    ARGUMENTS_KEY,
    INPUT_HASH_KEY,
    OUTPUT_LENGTH_KEY,
    BadArgumentError,
    Capture,
    Destination,
    Keep,
    Recording,
    Run,
    Span,
    Tally,
    TracedFunction,
    Usage,
    check_destination,
    describe,
    hash_of,
    is_an_answer,
    keep_only_hashes,
    may_name_a_secret,
    new_id,
    new_run,
    now,
    sender,
    snapshot,
    wrap_in_steps,
)

# FORMER MODULE _values: What to make of the values that a watched function is given and returns.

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


# FORMER MODULE _recording: Recording an agent's calls in production. This imports nothing of the monitor extra.

_Function = TypeVar("_Function", bound=Callable[..., Any])
_RETURNED_EARLY = (
    "the function returned a stream or a task that had yet to finish; put @watched on a function "
    "that yields from it, or awaits it"
)


def watched(
    agent: str,
    action: str | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    store: Destination = True,
    keep: Keep = "redacted",
) -> Callable[[_Function], _Function]:
    """Store each call of a function as a run of ``agent``, with all that hooks see inside it.

    The action is the function's name unless one is given. ``store`` and ``keep`` are as for
    ``heeler.capture``. The function behaves as before, whatever becomes of the store.
    """
    if not (isinstance(agent, str) and agent):
        raise BadArgumentError('watched() needs the agent\'s name: write @watched("email-agent")')
    check_destination(store, keep)
    given = new_run(agent, metadata).metadata

    def call_of(function: Callable[..., Any]) -> TracedFunction:
        named = action or getattr(getattr(function, "func", function), "__name__", None)
        stated = {**given, ACTION_KEY: str(named or type(function).__name__)}
        return _WatchedCall(function, "agent", partial(_Watch, agent, stated, store, keep))

    return lambda function: wrap_in_steps(function, call_of, "@watched")


def log_action(
    agent: str,
    action: str,
    *,
    input: Any = None,
    output: Any = None,
    duration_ms: float | None = None,
    status: str = "ok",
    error: BaseException | str | None = None,
    tokens: int | None = None,
    cost_usd: float | None = None,
    metadata: Mapping[str, Any] | None = None,
    store: Destination = True,
    keep: Keep = "redacted",
) -> None:
    """Store something that an agent has just done. A bad argument is logged, and not raised.

    It failed if it has an ``error``, or any ``status`` but "ok" and "success".
    """
    try:
        check_destination(store, keep)
        if keep == "hashes":
            keep_only_hashes()
        run = new_run(agent, {**(metadata or {}), ACTION_KEY: str(action)})
        span = Span(id=run.id, kind="agent", name=agent, started_at=(ended := now()))
        span.input, span.output = snapshot(input), snapshot(output)
        if error or status not in ("ok", "success"):
            why = describe(error) if isinstance(error, BaseException) else str(error or status)
            span.status, span.error = "error", why
        if duration_ms is not None:
            span.started_at, span.ended_at = ended - timedelta(milliseconds=duration_ms), ended
        if (tokens, cost_usd) != (None, None):
            used = snapshot({"total_tokens": tokens, "cost_usd": cost_usd})
            span.usage, span.usage_is_total = msgspec.convert(used, Usage, strict=False), True
        run.spans.append(span)
    except Exception as fault:
        sender.count(1, f"log_action: {describe(fault)}")
    else:
        sender.send(run, store, keep)


def flush() -> Tally:
    """Wait until what was recorded is stored, and count it. A failing store is given up on."""
    return sender.flush()


class _Watch(Capture):
    """One call. What it was given and returned stands in for what no hook saw."""

    def __init__(self, agent: str, metadata: dict[str, Any], store: Destination, keep: Keep):
        run = Run(id=new_id(32), spans=[], name=agent, metadata=dict(metadata))
        super().__init__(run, None, store, keep, kind="agent")

    def set_input(self, value: dict[str, Any]) -> None:
        given = {name: legible(argument) for name, argument in value.items()}
        first = next(iter(given.values()), None)
        if isinstance(first, str):
            self._root.input = snapshot(first)
        if len(given) > 1 or (given and not isinstance(first, str)):
            self._root.attributes[ARGUMENTS_KEY] = arguments = snapshot(given)
            self._run.metadata[INPUT_HASH_KEY] = hash_of(arguments)
        elif given and may_name_a_secret(next(iter(given))):  # its name may be all that marks it
            self._root.attributes[ARGUMENTS_KEY] = snapshot(given)

    def set_output(self, value: Any) -> None:
        if value is None:
            self._run.metadata[OUTPUT_LENGTH_KEY] = 0
        elif is_unfinished(value):
            self._run.gaps["steps"] = self._run.gaps["output"] = _RETURNED_EARLY
        elif is_plain(value) or not self._saw_a_model():
            self._root.output = snapshot(value)

    def _close(self, recording: Recording, run: Run) -> None:
        if self._root.input is None and not self._saw_a_model():
            self._root.input = self._root.attributes.pop(ARGUMENTS_KEY, None)
        super()._close(recording, run)

    def _saw_a_model(self) -> bool:
        spans = list(self._recording.spans.values()) if self._recording else []
        return any(span.kind == "llm" for span in spans)


class _WatchedCall(TracedFunction):
    def given(self, step: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with suppress(Exception):  # a wrong call will say so itself
            step.set_input(self.by_name(args, kwargs))

    def returned(self, step: Any, value: Any) -> None:
        with suppress(Exception):
            step.set_output(legible(value))

    def yielded(self, step: Any, items: list[Any]) -> None:
        are_bytes = items and all(type(item) is bytes for item in items)
        super().yielded(step, [legible(b"".join(items))] if are_bytes else items)
