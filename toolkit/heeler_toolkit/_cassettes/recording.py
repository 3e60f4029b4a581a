"""Recording a cassette: every call is really made, and the file is written when the block ends.

A cassette that could not be replayed is worse than none, since it may replace a good one. So
nothing is written if the block raises, if a model could not be reached, or if a result cannot be
stored. The last two are raised when the block ends, so that the run itself is not disturbed.
"""

import asyncio
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import zip_longest
from typing import Any
from weakref import WeakKeyDictionary

from heeler._capture.capture import Capture
from heeler._capture.recorder import snapshot
from heeler._capture.recording import now
from heeler._capture.standing_in import ModelReply
from heeler._errors import HeelerError, describe
from heeler._files import check_writable
from heeler._json import dumps
from heeler._registry import warn
from heeler_toolkit._cassettes import errors, file, keys, state, steps, values
from heeler_toolkit._cassettes.blocks import Block
from heeler_toolkit._cassettes.calls import Call, ModelCall, ToolCall
from heeler_toolkit._cassettes.file import Contents, Entry
from heeler_toolkit._cassettes.fresh_ids import watch_uuids
from heeler_toolkit._cassettes.matching import Comparer
from heeler_toolkit._cassettes.options import Options
from heeler_toolkit._cassettes.volatile import Clock

_BAD_KEY = (401, 403)


@dataclass
class _SharedWatch:
    """One watch for the calls that have an object at once, since none can say who changed it."""

    watch: state.Watch
    first: Entry
    calls: int = 0


class Recorder(Block):
    """The block of a cassette in the mode ``record``."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options
        self.calls: list[Entry] = []
        self._entries: WeakKeyDictionary[ToolCall, Entry] = WeakKeyDictionary()
        self._tools: set[str | None] = set()
        self._unanswered: dict[bytes, str] = {}
        """Why each request got no reply, until a retry of it does."""
        self._under_way: set[Call] = set()
        self._watches: dict[tuple[int, ToolCall | None], _SharedWatch] = {}
        self._lock = threading.Lock()
        self._warnings: dict[str, None] = {}

    def begin(self) -> None:
        check_writable(self._options.path)
        watch_uuids()
        self._clock = Clock.start()

    def take_tool(self, call: ToolCall) -> None:
        if not self.is_open:
            return
        entry = Entry(
            tool=call.use.name if call.use.kind == "tool" else None,
            retriever=call.use.name if call.use.kind == "retrieval" else None,
            arguments=call.arguments,
            context=snapshot(call.use.context),
            delegates=self._options.lets_delegate(call),
        )
        self._entries[call] = entry
        self._tools.add(entry.tool)
        self._add(entry, call)
        call.on_end.append(partial(self._end_tool, entry, call, now()))
        if not (entry.delegates or self._options.is_live(call)):
            for name, value in (call.use.state or {}).items():
                self._watch(name, value, entry, call)

    def take_model(self, call: ModelCall) -> None:
        request = call.request
        # A retriever's embeddings would fill the file with numbers that no replay needs.
        if self.is_open and (request.is_step or self._happens_in_replay(call.inside)):
            entry = Entry(model=request.address, request=request.body)
            self._add(entry, call)
            call.on_end.append(partial(self._end_model, entry, call, time.monotonic()))

    def take_unreplaceable(
        self, name: str, advice: str, *, is_tool: bool, inside: ToolCall | None
    ) -> None:
        if not self._happens_in_replay(inside) or name in self._options.live_tools:
            return
        if is_tool:
            self._warn(
                f"a replay will stop before {name}, since nothing can stand in for it; {advice}"
            )
        else:
            self._cannot_record(f"{name} cannot be recorded; {advice}")

    def cares_about(self, tool: str) -> bool:
        return not self.has_recorded(tool)

    def has_recorded(self, tool: str) -> bool:
        return tool in self._tools

    def note_step_in_child(self) -> None:
        self._warn("a child process made a step, which a replay cannot make outside a tool")

    def finish(self, captured: Capture) -> None:
        for why in self._unanswered.values():
            self._cannot_record(f"a model call got no reply: {why}")
        if self._under_way:
            self._cannot_record("a call was still under way; wait for it inside the block")
        if self.recording.keeps_only_hashes:
            self._cannot_record('the run has keep="hashes", and a cassette needs its text')
        if self.problem:
            raise self.problem
        if gap := self.recording.gaps.get("steps"):
            self._warn(f"the cassette may lack some calls, which a replay would really make: {gap}")
        contents = Contents(
            clock=self._clock.until_now(),
            had_set=keys.names_set(),
            gaps=self.recording.gaps,
            calls=self.calls,
        )
        _unify_times(contents)
        traces = [captured.trace, keys.secrets_in_environment()]
        file.write(self._options.path, contents, traces, self._options.secrets)
        for warning in self._warnings:
            warn(f"{self._options.path}: {warning}")

    def _add(self, entry: Entry, call: Call) -> None:
        self._under_way.add(call)
        self._calls_beside(call).append(entry)

    def _calls_beside(self, call: Call) -> list[Entry]:
        outer = call.inside and self._entries.get(call.inside)
        return outer.calls if outer else self.calls

    def _happens_in_replay(self, inside: ToolCall | None) -> bool:
        """Say whether every recorded tool around some code will be let run."""
        while inside is not None:
            entry = self._entries.get(inside)
            if entry and not (entry.delegates or self._options.is_live(inside)):
                return False
            inside = inside.inside
        return True

    def _watch(self, name: str, value: Any, entry: Entry, call: ToolCall) -> None:
        outer = call.inside  # becomes the nearest tool that has a watch of its own
        while outer and outer in self._entries and self._entries[outer].delegates:
            outer = outer.inside
        key = id(value), outer
        with self._lock:
            if key not in self._watches:
                self._watches[key] = _SharedWatch(state.Watch(name, value), entry)
            self._watches[key].calls += 1
        call.on_end.append(partial(self._end_watch, key))

    def _end_watch(self, key: tuple[int, ToolCall | None]) -> None:
        with self._lock:
            shared = self._watches[key]
            shared.calls -= 1
            if shared.calls:
                return
            del self._watches[key]
            changes, lost = shared.watch.changes()
        shared.first.changes += changes
        for path in lost:
            self._warn(
                f"{shared.first.name} changed {path}, and a replay will not, since it is not plain "
                "data; if the run depends on that, list the tool in live_tools"
            )

    def _end_tool(self, entry: Entry, call: ToolCall, started: datetime) -> None:
        self._under_way.discard(call)
        if entry.delegates:
            return
        is_stood_in_for = self._happens_in_replay(call.inside) and not self._options.is_live(call)
        try:
            if call.error is None:
                entry.returns = values.encode(call.result)
            elif isinstance(call.error, Exception):
                entry.raises = errors.encode_error(call.error)
            elif isinstance(call.error, asyncio.CancelledError):
                entry.cancelled_after = round((now() - started).total_seconds(), 1)
            else:
                raise values.UnstorableError(f"it was stopped by {describe(call.error)}")
        except values.UnstorableError as error:
            entry.unstorable = str(error)
            if is_stood_in_for:
                self._cannot_record(
                    f"the result of {entry.name} cannot be replayed: {error}. Return plain data, a "
                    "dataclass or a Pydantic model, or let the tool run with live_tools"
                )
        if call.span is not None:
            spans = list(self.recording.spans.values())
            entry.steps = steps.steps_inside(call.span, spans, since=started)
        if is_stood_in_for and any(inner.model for inner in entry.with_inner_calls()):
            self._warn(
                f"{entry.name} calls a model, but a replay will give the tool's recorded result, "
                "and not test that prompt; if the tool has no side effect, list it in live_tools"
            )

    def _end_model(self, entry: Entry, call: ModelCall, started: float) -> None:
        self._under_way.discard(call)
        reply: ModelReply | None = call.result
        key = dumps([entry.model, entry.request])
        if isinstance(call.error, asyncio.CancelledError) and call.request.is_certain:
            entry.cancelled_after = round(time.monotonic() - started, 1)
        elif reply and reply.is_from_a_model and reply.status not in _BAD_KEY:
            entry.status = reply.status
            entry.reply = reply.content
            self._unanswered.pop(key, None)
        else:
            calls = self._calls_beside(call)
            del calls[next(index for index, other in enumerate(calls) if other is entry)]
            if call.request.is_certain:
                # The error's text and the body are left out, since they may quote the key.
                why = (
                    f"HTTP {reply.status}; is the key set?" if reply else type(call.error).__name__
                )
                self._unanswered[key] = why

    def _cannot_record(self, why: str) -> None:
        self.problem = self.problem or HeelerError(f"{self._options.path} was not written: {why}")

    def _warn(self, warning: str) -> None:
        self._warnings[warning] = None


def _unify_times(contents: Contents) -> None:
    """Give requests the earlier one's text where they differ only in the time.

    A system prompt that tells the time would otherwise be in the file once for every call.
    """
    comparer = Comparer(contents.clock, contents.clock, recorded_text=dumps(contents).decode())

    def unified(new: Any, old: Any) -> Any:
        if isinstance(new, dict) and isinstance(old, dict):
            return {key: unified(value, old.get(key)) for key, value in new.items()}
        if isinstance(new, list) and isinstance(old, list) and new[: len(old)] != old:
            return [unified(*pair) for pair in zip_longest(new, old[: len(new)])]
        is_text = isinstance(new, str) and isinstance(old, str)
        return old if is_text and not comparer.compare(old, new).differences else new

    def unify(calls: list[Entry]) -> None:
        previous: dict[str, Any] = {}  # by address, since a simulated user's calls come between
        for entry in calls:
            unify(entry.calls)
            if entry.model:
                entry.request = unified(entry.request, previous.get(entry.model))
                previous[entry.model] = entry.request

    unify(contents.calls)
