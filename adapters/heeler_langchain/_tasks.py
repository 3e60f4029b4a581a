"""What a tool does to the LangGraph task that it runs in, noted in a real call and then repeated.

A tool that calls ``interrupt()`` runs twice: once to pause, and again when a person has answered.
A cassette has both calls. The first has ``{"$pause": [...]}`` as its result, and a replay really
pauses there. The second has the answer in its context, so no other answer can get its result.

A tool's other effects are its writes to the store, to the state and to the custom stream.
"""

import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, cast
from weakref import WeakKeyDictionary

from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import (
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    RESUME,
)
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.store.memory import InMemoryStore
from langgraph.types import Interrupt, interrupt

from heeler.plugin import Method, patch, set_within

_PAUSE = "$pause"
_SUB_AGENTS_PAUSE = "$pause_inside"
_PARENT_COMMAND = "$parent_command"

_Caller = tuple[str, str | None]
"""A task's namespace, and the id of a tool call in it."""

_lock = threading.Lock()
_answers_at_start: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()
"""A task's answers when its first tool started. Tools that run beside each other use them up."""
_paused: dict[str, dict[_Caller, int]] = {}
"""For each interrupt's id, the calls whose sub-agent raised it, and its place among theirs."""
_watching: ContextVar[tuple["GraphTask", ...]] = ContextVar("heeler.langgraph.tasks", default=())


class GraphTask:
    """The running task, as one call of a tool sees it."""

    SIGNALS = (GraphInterrupt, ParentCommand)

    def __init__(self, call_id: str | None) -> None:
        self._config = get_config()
        self._settings = self._config["configurable"]
        self._scratchpad = self._settings[CONFIG_KEY_SCRATCHPAD]
        self._runtime = self._settings[CONFIG_KEY_RUNTIME]
        self._caller: _Caller = (self._settings["checkpoint_ns"], call_id)
        self._is_asking = False
        """The tool has called ``interrupt()`` itself, and has had no answer."""
        self.context = self._runtime.context
        self.effects: dict[str, list[Any]] = {
            "answers_taken_by": [],
            "writes": [],
            "stream": [],
            "store": [],
        }
        """A real call fills these in. In a replay the cassette does, as for any other state."""

    def answers(self) -> list[Any]:
        """Return what a person has answered that the tool, or a sub-agent in it, could be given."""
        next_answer = self._scratchpad.get_null_resume
        with _lock:
            if next_answer not in _answers_at_start:
                unread = [] if next_answer(False) is None else [next_answer(False)]
                _answers_at_start[next_answer] = [*self._scratchpad.resume, *unread]
            answers = list(_answers_at_start[next_answer])
        for key, answer in (self._settings.get(CONFIG_KEY_RESUME_MAP) or {}).items():
            if self._caller in _paused.get(key, ()):
                place = _paused[key][self._caller]
                answers.append({f"interrupt {place + 1}": answer} if place else answer)
            elif key not in _paused and self._settings.get(CONFIG_KEY_RESUMING):
                answers.append(answer)  # the pause may have been in another process
        return answers

    # A real call

    @contextmanager
    def watching(self, kwargs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Note a tool's effects. This gives the keyword arguments to call it with."""
        if (store := self._runtime.store) is not None:
            for name in ("put", "aput", "delete", "adelete"):
                patch(type(store), name, _wrap_store_write)
        scratchpad = replace(
            self._scratchpad, interrupt_counter=self._ask, get_null_resume=self._read_answer
        )
        settings = {
            CONFIG_KEY_SCRATCHPAD: scratchpad,
            CONFIG_KEY_SEND: self._write,
            CONFIG_KEY_RUNTIME: self._runtime.override(stream_writer=self._stream),
        }
        with set_within(_watching, (*_watching.get(), self)), self._configured(settings):
            yield {name: self._with_own_writer(value) for name, value in kwargs.items()}

    def stored_signal(self, signal: Exception) -> dict[str, Any]:
        if isinstance(signal, ParentCommand):
            return {_PARENT_COMMAND: signal.args[0]}
        interrupts = signal.args[0]
        self._note_pause(interrupts, is_inside=not self._is_asking)
        return {_PAUSE if self._is_asking else _SUB_AGENTS_PAUSE: list(map(_fields_of, interrupts))}

    def _ask(self) -> int:
        self._is_asking = True
        return cast(int, self._scratchpad.interrupt_counter())

    def _read_answer(self, consume: bool = False) -> Any:
        answer = self._scratchpad.get_null_resume(consume)
        if consume and answer is not None and not self._is_asking:
            self.effects["answers_taken_by"].append("sub-agent")
        return answer

    def _write(self, writes: Any) -> None:
        self._settings[CONFIG_KEY_SEND](writes)
        for channel, value in writes:
            if channel == RESUME:  # which is how interrupt() keeps an answer
                self._is_asking = False
                self.effects["answers_taken_by"].append("interrupt")
            else:
                self.effects["writes"].append([channel, value])

    def _stream(self, chunk: Any) -> None:
        self._runtime.stream_writer(chunk)
        self.effects["stream"].append(chunk)

    def note_store_write(self, store: Any, method: str, args: Any, kwargs: Any) -> None:
        """Only a store in memory is written to in a replay, since any other is a real database.

        Such a store is noted in place of the write. A cassette cannot hold it, and so says that the
        change will be lost.
        """
        if store is self._runtime.store:
            write = {"method": method, "args": list(args), "kwargs": kwargs}
            self.effects["store"].append(write if isinstance(store, InMemoryStore) else store)

    def _with_own_writer(self, argument: Any) -> Any:
        is_runtime = type(argument).__name__ == "ToolRuntime"
        return replace(argument, stream_writer=self._stream) if is_runtime else argument

    # A replayed call

    def repeat_effects(self) -> None:
        for taker in self.effects["answers_taken_by"]:
            if taker == "interrupt":
                interrupt(None)
            else:
                self._scratchpad.get_null_resume(True)
        for write in self.effects["writes"]:
            self._settings[CONFIG_KEY_SEND]([tuple(write)])
        for chunk in self.effects["stream"]:
            self._runtime.stream_writer(chunk)
        if isinstance(store := self._runtime.store, InMemoryStore):
            for write in self.effects["store"]:
                method = store.put if write["method"] == "put" else store.delete
                method(*write["args"], **write["kwargs"])

    def raise_if_signal(self, result: Any) -> None:
        if type(result) is not dict or len(result) != 1:
            return
        if _PARENT_COMMAND in result:
            raise ParentCommand(result[_PARENT_COMMAND])
        if _PAUSE in result:
            self._pause([Interrupt(**result[_PAUSE][0], id=self._next_id())], is_inside=False)
        if _SUB_AGENTS_PAUSE in result:
            fields = result[_SUB_AGENTS_PAUSE]
            self._pause([Interrupt(**each, id=uuid.uuid4().hex) for each in fields], is_inside=True)

    def _pause(self, interrupts: list[Interrupt], *, is_inside: bool) -> NoReturn:
        self._note_pause(interrupts, is_inside=is_inside)
        raise GraphInterrupt(tuple(interrupts))

    def _next_id(self) -> str:
        """Have LangGraph make the id of this task's next interrupt, without using up an answer."""
        unanswered = replace(
            self._scratchpad,
            interrupt_counter=lambda: sys.maxsize,
            get_null_resume=lambda consume=False: None,
        )
        try:
            with self._configured({CONFIG_KEY_SCRATCHPAD: unanswered}):
                interrupt(None)
        except GraphInterrupt as pause:
            return cast(str, pause.args[0][0].id)
        raise AssertionError("an interrupt with no answer did not pause")

    # Both

    def _note_pause(self, interrupts: list[Interrupt], *, is_inside: bool) -> None:
        for place, each in enumerate(interrupts):
            callers = _paused.setdefault(each.id, {})
            if is_inside:  # the answer to the tool's own interrupt will be in the scratchpad
                callers[self._caller] = place

    @contextmanager
    def _configured(self, settings: dict[str, Any]) -> Iterator[None]:
        config = self._config.copy()
        config["configurable"] = self._settings | settings
        with set_within(var_child_runnable_config, config):
            yield


def _fields_of(asked: Interrupt) -> dict[str, Any]:
    """Return all of an interrupt but its id, which is new in every run."""
    schema = getattr(asked, "response_schema", None)
    return {"value": asked.value} | ({"response_schema": schema} if schema else {})


def _wrap_store_write(write: Method) -> Method:
    method = write.__name__.removeprefix("a")

    def note(store: Any, args: Any, kwargs: Any) -> None:
        for task in _watching.get():
            task.note_store_write(store, method, args, kwargs)

    def write_sync(store: Any, *args: Any, **kwargs: Any) -> None:
        write(store, *args, **kwargs)
        note(store, args, kwargs)

    async def write_async(store: Any, *args: Any, **kwargs: Any) -> None:
        await write(store, *args, **kwargs)
        note(store, args, kwargs)

    return write_sync if method == write.__name__ else write_async
