"""Spans that the user's own code opens. Outside a capture they do nothing.

A cassette or a mock can stand in for a function that is marked as a tool or a retrieval. It cannot
skip the body of a ``with`` block, so it stops such a tool instead.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from types import TracebackType
from typing import Any, Literal, Self, TypeVar, get_args
from weakref import WeakSet

import msgspec

from heeler._capture.decorating import TracedFunction, wrap_in_steps
from heeler._capture.missed_steps import AGENT_STEP
from heeler._capture.recorder import Recorder, pool_of, recorder_for, snapshot
from heeler._capture.recording import new_id, now
from heeler._capture.standing_in import StandIn, ToolUse, current_stand_in
from heeler._errors import BadArgumentError, describe, unknown
from heeler._json import as_text
from heeler._schema.sharing import is_conversation
from heeler._schema.spans import APPROVAL, TOOL_KINDS, Event, Message, Span, SpanKind, Usage
from heeler._shared_list import PerBlock, SharedList

_Function = TypeVar("_Function", bound=Callable[..., Any])

MARKED_AS = "_heeler_tool"
"""The attribute that has the span's name, on a function for which a cassette can stand in."""
marked_functions: "WeakSet[Callable[..., Any]]" = WeakSet()
_REPLACEABLE: dict[str, Literal["tool", "retrieval"]] = {
    "tool": "tool", "mcp": "tool", "retrieval": "retrieval", "vector_db": "retrieval",
}  # fmt: skip
_USE_THE_DECORATOR = 'put @heeler.span(NAME, kind="tool") on its function, in place of `with`'


class LiveSpan:
    """A step in progress. Values are copied as they are set, so later changes do not show."""

    def __init__(self, name: str, kind: SpanKind) -> None:
        self._span = Span(id="", kind=kind, name=name)
        self._recorder: Recorder | None = None

    def __enter__(self) -> Self:
        if self._recorder is not None:
            raise BadArgumentError("this span is already open; call heeler.span() again")
        self._check_may_run()
        self._span = Span(id=new_id(), kind=self._span.kind, name=self._span.name)
        if recorder := recorder_for(None, _step_name(self._span)):
            self._recorder = recorder
            recorder.start(self._span)
        return self

    def _check_may_run(self) -> None:
        if self._span.kind in TOOL_KINDS and (stand_in := current_stand_in()):
            stand_in.cannot_stand_in(self._span.name, _USE_THE_DECORATOR)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        recorder = self._recorder
        self._recorder = None
        if recorder is not None:
            with recorder.guard():
                _complete(self._span, recorder)
            recorder.end(self._span, None if isinstance(error, GeneratorExit) else error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)

    def __call__(self, function: _Function) -> _Function:
        """Open a span for each call, with the arguments as input and the result as output."""
        name = self._span.name
        kind = self._span.kind
        if kind not in _REPLACEABLE:
            new_step = partial(LiveSpan, name, kind)
            trace = partial(TracedFunction, kind=kind, new_step=new_step)
            return wrap_in_steps(function, trace, "@heeler.span")
        wrapper = wrap_in_steps(function, partial(_MarkedTool, name, kind), "@heeler.span")
        mark_as_tool(getattr(wrapper, "__func__", wrapper), name)  # a static method holds it
        return wrapper

    def set_input(self, value: Any) -> None:
        """Set a tool's arguments (a mapping), an agent's request, or a model's prompt."""
        if self._recorder and self._span.kind == "llm" and is_conversation(value):
            self._span.input = _copy_of_prompt(value, self._recorder)
        elif self._recorder:
            self._span.input = snapshot(value)

    def set_output(self, value: Any) -> None:
        """Set a tool's result, an agent's answer, a model's reply, or the documents retrieved."""
        if self._recorder:
            self._span.output = snapshot(value)

    def set_attribute(self, key: str, value: Any) -> None:
        if self._recorder:
            self._span.attributes[str(key)] = snapshot(value)

    def set_usage(
        self,
        input_tokens: int,
        output_tokens: int,
        *,
        cache_read_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Say what a model call used. Input includes the cached tokens."""
        if self._recorder:
            with self._recorder.guard():
                counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
                extras = {"cache_read_tokens": cache_read_tokens, "cost_usd": cost_usd}
                self._span.usage = msgspec.convert(snapshot(counts | extras), Usage, strict=False)

    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None) -> None:
        if self._recorder:
            values = {str(key): snapshot(value) for key, value in (attributes or {}).items()}
            self._span.events.append(Event(str(name), values, now()))

    def record_error(self, error: BaseException | str) -> None:
        """Mark the step as failed, for an error that is handled inside it."""
        if self._recorder:
            self._span.status = "error"
            self._span.error = snapshot(
                describe(error) if isinstance(error, BaseException) else str(error)
            )


def mark_as_tool(function: Callable[..., Any], name: str) -> None:
    """Promise that a decorated function asks the stand-in, so that a program may call it."""
    setattr(function, MARKED_AS, name)
    marked_functions.add(function)


class _SpanOfMarkedTool(LiveSpan):
    def _check_may_run(self) -> None:
        """The stand-in is asked when the function is called."""


class _MarkedTool(TracedFunction):
    """A function that a stand-in may replace. A generator's result is the list of its items."""

    def __init__(self, name: str, kind: SpanKind, function: Callable[..., Any]) -> None:
        super().__init__(function, kind, partial(_SpanOfMarkedTool, name, kind))
        self._name = name

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self.function
        if (stand_in := current_stand_in()) is None:
            return function(*args, **kwargs)
        arguments = self.by_name(args, kwargs)
        use = ToolUse(self._name, arguments, kind=_REPLACEABLE[self.kind], function=function)
        run = partial(function, *args, **kwargs)
        if inspect.isasyncgenfunction(function):
            return _async_items(stand_in, use, run)
        if inspect.isgeneratorfunction(function):
            return _items(stand_in, use, run)
        if any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))):
            return stand_in.arun_tool(use, run)
        return stand_in.run_tool(use, run)


def _items(stand_in: StandIn, use: ToolUse, run: Callable[[], Any]) -> Iterator[Any]:
    yield from _listed(stand_in.run_tool(use, lambda: list(run())))


async def _async_items(
    stand_in: StandIn, use: ToolUse, run: Callable[[], Any]
) -> AsyncIterator[Any]:
    async def read() -> list[Any]:
        return [item async for item in run()]

    for item in _listed(await stand_in.arun_tool(use, read)):
        yield item


def _listed(result: Any) -> list[Any]:
    """A mock may give a generator's one item."""
    return result if isinstance(result, list) else [result]


def span(name: str, kind: SpanKind = "custom") -> LiveSpan:
    """Mark a step of an agent, as a context manager or a decorator, sync or async.

    A ``tool`` span is a tool call named ``name``. It joins the hooks' spans in one tree.
    """
    if not isinstance(name, str):
        raise BadArgumentError('span() needs a name: write @heeler.span("name")')
    if kind not in get_args(SpanKind):
        raise BadArgumentError(f"span: {unknown('kind', kind, get_args(SpanKind))}")
    return LiveSpan(name, kind)


def record_approval(tool: str, approved: bool = True, *, call_id: str | None = None) -> None:
    """Record a person's decision on one call to a tool.

    It applies to the call with ``call_id``; or else to the call to ``tool`` that this code is
    inside; or else to the next one. A refused call that has no span of its own is "denied".
    """
    if not isinstance(approved, bool):  # the text "no" is true
        raise BadArgumentError(f"record_approval: approved must be True or False: {approved!r}")
    with LiveSpan("approval", "custom") as step:
        step.add_event(APPROVAL, {"name": tool, "id": call_id, "approved": approved})


def _step_name(span: Span) -> str | None:
    """Name a span for `missed_steps`. None is one that no check would miss, such as a query's."""
    if span.kind in ("agent", "llm"):
        return AGENT_STEP
    return span.name if span.kind in (*TOOL_KINDS, "retrieval", "vector_db") else None


def _complete(step: Span, recorder: Recorder) -> None:
    """Put the input and output of a retrieval or a model call where assembly reads them."""
    if step.kind in ("retrieval", "vector_db"):
        if step.input is not None:
            step.attributes.setdefault("query", step.input)
        if step.output is not None and "documents" not in step.attributes:
            step.attributes["documents"] = step.output
            step.output = None
    elif step.kind == "llm":
        step.input_messages = _messages(step.input, recorder)
        if isinstance(step.output, str):
            step.output_messages = [Message("assistant", step.output)]


def _copy_of_prompt(prompt: Sequence[Any], recorder: Recorder) -> Any:
    """Copy only the messages that are new, or that have been changed since the last prompt."""
    try:
        return pool_of(recorder).share(prompt, ("input",), _copy_of_message)
    except Exception:  # it holds something that cannot be compared, such as an array
        return snapshot(prompt)


def _copy_of_message(message: dict[Any, Any]) -> dict[str, Any]:
    """Copy a message but share its strings, which makes comparing the next prompt quick."""
    return {snapshot(str(key)): snapshot(value) for key, value in message.items()}


def _messages(prompt: Any, recorder: Recorder) -> list[Message] | None:
    if isinstance(prompt, str):
        return [Message("user", prompt)]
    if not isinstance(prompt, list | SharedList):
        return None
    read = recorder.state.setdefault("heeler.prompts", PerBlock(_messages_among))
    return list(chain.from_iterable(read(prompt))) or None


def _messages_among(items: Sequence[Any]) -> list[Message]:
    roles = ("system", "user", "assistant")
    found = [item for item in items if isinstance(item, dict) and item.get("role") in roles]
    return [Message(item["role"], as_text(item.get("content") or "")) for item in found]
