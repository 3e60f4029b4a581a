"""Recording an agent's calls in production, with ``@watched`` or ``log_action``.

This runs inside the agent, so it imports nothing of the monitor extra, and raises nothing into a
call. Each run is queued, and another thread writes it to the store.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import msgspec

from heeler import Capture
from heeler.plugin import Run, Span, Usage, snapshot
from heeler_toolkit.internals import (
    ACTION_KEY,
    ARGUMENTS_KEY,
    INPUT_HASH_KEY,
    OUTPUT_LENGTH_KEY,
    BadArgumentError,
    Destination,
    Keep,
    Recording,
    Tally,
    TracedFunction,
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
    wrap_in_steps,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LAZY_TYPES = (Iterator, AsyncIterator, Awaitable, Future, AbstractAsyncContextManager)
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
    given_metadata = new_run(agent, metadata).metadata

    def trace_function(function: Callable[..., Any]) -> TracedFunction:
        run_metadata = {**given_metadata, ACTION_KEY: str(action or _name_of(function))}
        new_capture = partial(_CallCapture, agent, run_metadata, store, keep)
        return _WatchedFunction(function, "agent", new_capture)

    return lambda function: wrap_in_steps(function, trace_function, "@watched")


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
        logged_at = now()
        span = Span(id=run.id, kind="agent", name=agent, started_at=logged_at)
        span.input = snapshot(input)
        span.output = snapshot(output)
        if error or status not in ("ok", "success"):
            why = describe(error) if isinstance(error, BaseException) else str(error or status)
            span.status = "error"
            span.error = why
        if duration_ms is not None:
            span.started_at = logged_at - timedelta(milliseconds=duration_ms)
            span.ended_at = logged_at
        if tokens is not None or cost_usd is not None:
            used = snapshot({"total_tokens": tokens, "cost_usd": cost_usd})
            span.usage = msgspec.convert(used, Usage, strict=False)
            span.usage_is_total = True
        run.spans.append(span)
    except Exception as fault:
        sender.count(1, f"log_action: {describe(fault)}")
    else:
        sender.send(run, store, keep)


def flush() -> Tally:
    """Wait until what was recorded is stored, and count it. A failing store is given up on."""
    return sender.flush()


class _WatchedFunction(TracedFunction):
    """Passes what the function is given, returns and yields to the capture of that call."""

    def set_input(self, step: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with suppress(Exception):  # if the arguments are wrong, the function itself will raise
            step.set_input(self.by_name(args, kwargs))

    def set_output(self, step: Any, value: Any) -> None:
        with suppress(Exception):
            step.set_output(_text_if_utf8(value))

    def set_items(self, step: Any, items: list[Any]) -> None:
        if items and all(type(item) is bytes for item in items):
            items = [_text_if_utf8(b"".join(items))]  # a character may span two chunks
        super().set_items(step, items)


class _CallCapture(Capture):
    """The capture of one call of a watched function.

    Its arguments and its result become the run's input and output, where no hook saw better ones.
    """

    def __init__(self, agent: str, metadata: dict[str, Any], store: Destination, keep: Keep):
        run = Run(id=new_id(32), spans=[], name=agent, metadata=dict(metadata))
        super().__init__(run, None, store, keep, kind="agent")

    def set_input(self, by_name: dict[str, Any]) -> None:
        """Record the arguments. If the first is text, it is the run's input.

        The input's hash covers all the arguments, so calls that differ in any are told apart.
        """
        if not by_name:
            return
        arguments = {name: _text_if_utf8(value) for name, value in by_name.items()}
        first_name, first = next(iter(arguments.items()))
        if isinstance(first, str):
            self._root.input = snapshot(first)
        if len(arguments) > 1 or not isinstance(first, str):
            recorded = snapshot(arguments)
            self._root.attributes[ARGUMENTS_KEY] = recorded
            self._run.metadata[INPUT_HASH_KEY] = hash_of(recorded)
        elif may_name_a_secret(first_name):  # its name may be all that marks it as a secret
            self._root.attributes[ARGUMENTS_KEY] = snapshot(arguments)

    def set_output(self, value: Any) -> None:
        if value is None:
            self._run.metadata[OUTPUT_LENGTH_KEY] = 0
        elif _is_unfinished(value):
            self._run.gaps["steps"] = _RETURNED_EARLY
            self._run.gaps["output"] = _RETURNED_EARLY
        elif _is_plain_answer(value) or not self._saw_a_model():
            self._root.output = snapshot(value)

    def _close(self, recording: Recording, run: Run) -> None:
        if self._root.input is None and not self._saw_a_model():
            self._root.input = self._root.attributes.pop(ARGUMENTS_KEY, None)
        super()._close(recording, run)

    def _saw_a_model(self) -> bool:
        spans = list(self._recording.spans.values()) if self._recording else []
        return any(span.kind == "llm" for span in spans)


def _name_of(function: Callable[..., Any]) -> Any:
    inner = getattr(function, "func", function)  # a partial has no name of its own
    return getattr(inner, "__name__", None) or type(function).__name__


def _text_if_utf8(value: Any) -> Any:
    """Decode bytes that are UTF-8. As base64, their text would escape checks and masking."""
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeError):
            return value.decode()
    return value


def _is_plain_answer(value: Any) -> bool:
    """Say whether a returned value is itself the answer.

    A list of messages is not, nor is a graph's update that holds one. The answer is then taken from
    the model's last reply.
    """
    if isinstance(value, list | tuple):
        has_a_message = any(isinstance(item, dict) and "role" in item for item in value)
        return not has_a_message and all(map(_is_plain_answer, value))
    if isinstance(value, dict):
        nested = (item for item in value.values() if type(item) is dict)
        if not all(map(_is_plain_answer, nested)):
            return False
    return isinstance(value, int | float) or is_an_answer(value)


def _is_unfinished(value: Any) -> bool:
    """Recognise a stream or a task, alone or held by a result such as a streaming response."""
    if isinstance(value, str):
        return False
    if _is_pending(value):
        return True
    return any(_is_generator_or_future(part) and _is_pending(part) for part in _parts_of(value))


def _parts_of(value: Any) -> Iterable[Any]:
    if isinstance(value, tuple):
        return value
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return list(fields.values())


def _is_generator_or_future(value: Any) -> bool:
    """Recognise work in progress. A client or a file in a result only looks like a stream."""
    return inspect.isgenerator(value) or inspect.isasyncgen(value) or _is_future(value)


def _is_future(value: Any) -> bool:
    """This is the test of ``asyncio.isfuture``, without importing asyncio."""
    return isinstance(value, Future) or hasattr(type(value), "_asyncio_future_blocking")


def _is_pending(value: Any) -> bool:
    if inspect.isgenerator(value):
        return value.gi_frame is not None
    if inspect.isasyncgen(value):
        return value.ag_frame is not None
    if _is_future(value):
        return not value.done()
    return isinstance(value, _LAZY_TYPES)
