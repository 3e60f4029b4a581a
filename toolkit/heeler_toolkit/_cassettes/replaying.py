"""Answering calls from a cassette, in the modes ``replay`` and ``live-model``.

A call gets the first recorded one that matches and is unused, so calls that run at once cannot swap
their answers, and equal calls get theirs in order. A call that matches nothing is a *miss*. It is
never really made.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any, NoReturn

from msgspec import UNSET, convert, to_builtins

from heeler._capture.keeping import RECORDING_KEY
from heeler._capture.recorder import snapshot
from heeler._capture.recording import now
from heeler._capture.standing_in import ModelReply
from heeler._errors import HeelerError, unknown
from heeler._json import as_text
from heeler._text import counted, listing, printable
from heeler_toolkit._cassettes import errors, file, keys, signatures, state, steps, values
from heeler_toolkit._cassettes.blocks import Block, listening_recordings
from heeler_toolkit._cassettes.calls import ANY_RETRIEVER, Call, ModelCall, ToolCall
from heeler_toolkit._cassettes.file import Entry
from heeler_toolkit._cassettes.fresh_ids import watch_uuids
from heeler_toolkit._cassettes.matching import Comparer, Difference
from heeler_toolkit._cassettes.options import Options
from heeler_toolkit._cassettes.volatile import VOLATILE, Clock

_CONTEXT = "(context)"
NO_LATENCY = (
    "the run was replayed from a cassette, so it has no latency of its own; make a check of that "
    "optional, or run it with no cassette"
)
_MOST_DIFFERENCES = 20
_SECONDS_TO_CANCEL = 5
"""How much longer than in the recording an agent may take to give up on a call."""


@dataclass(eq=False)
class _Recorded:
    entry: Entry
    inside: str | None
    """The name of the tool that made the call."""
    is_used: bool = False


_Sides = Callable[[Entry], tuple[Any, Any]]
"""Gives what is to be compared of a recorded call, and of the live one."""


def load(options: Options) -> file.Loaded:
    """Read the cassette for a replay, or raise why there can be none."""
    path = options.path
    if not path.exists():
        raise HeelerError(
            f"{path}: there is no such cassette; to record it: {options.how_to_record}"
        )
    try:
        loaded = file.read(path)
    except HeelerError as error:
        raise HeelerError(f"{error}\nTo record it again: {options.how_to_record}") from None
    if loaded.contents.from_trace and options.mode == "replay":
        raise HeelerError(
            f"{path}: the cassette was made from a trace, and has tool results but no model calls; "
            "use the mode live-model"
        )
    return loaded


class Player(Block):
    """The block of a cassette in the mode ``replay`` or ``live-model``."""

    is_replaying = True

    def __init__(self, options: Options, loaded: file.Loaded | None = None) -> None:
        super().__init__()
        self._options = options
        self._loaded = loaded
        self._has_live_model = options.mode == "live-model"
        self._lock = threading.Lock()
        self._recorded: list[_Recorded] = []
        self._repeater = state.Repeater()
        self._model_calls = 0
        self._dummy_keys: list[str] = []

    def begin(self) -> None:
        loaded = self._loaded or load(self._options)
        self._contents = loaded.contents
        self._id = loaded.id
        self._list(loaded.contents.calls, None)
        watch_uuids()
        self._comparer = Comparer(
            loaded.contents.clock,
            Clock.start(),
            self._options.ignore,
            self._options.secrets,
            loaded.text,
        )
        if not self._has_live_model:
            self._dummy_keys = keys.supply([loaded.contents])

    def _list(self, calls: list[Entry], inside: str | None) -> None:
        for entry in calls:
            self._recorded.append(_Recorded(entry, inside))
            self._list(entry.calls, entry.name)

    def release(self) -> None:
        keys.withdraw(self._dummy_keys)

    def cares_about(self, tool: str) -> bool:
        return tool not in self._options.live_tools

    def has_recorded(self, tool: str) -> bool:
        return any(recorded.entry.tool == tool for recorded in self._recorded)

    def note_step_in_child(self) -> None:
        self.note_problem(
            f"{self._options.path}: a child process tried to use a model or a tool, and a cassette "
            "cannot follow it there; run that work on a thread, or inside a tool"
        )

    def take_unreplaceable(
        self, name: str, advice: str, *, is_tool: bool, inside: ToolCall | None
    ) -> None:
        self._refuse_if_over()
        if not is_tool:
            self._stop(f"{name} was stopped, since a cassette cannot stand in for it; {advice}")
        if name not in self._options.live_tools:
            self._stop(
                f"the tool {name} was stopped before it could run, since Heeler cannot stand in "
                f"for it; {advice}, and record again. To let it really run, list it in live_tools"
            )

    # Models

    def take_model(self, call: ModelCall) -> None:
        request = call.request
        recorded = [each for each in self._recorded if each.entry.model]
        is_known = any(each.entry.model == request.address for each in recorded)
        if not (request.is_certain or is_known):
            return
        self._refuse_if_over()
        self._repeater.start_round()
        if self._has_live_model:
            if hosted := [name for name in request.hosted_tools if self.cares_about(name)]:
                self._stop(
                    f"a request was stopped, since the provider would really run "
                    f"{listing(hosted)}; take that from the agent, or allow it with live_tools"
                )
            return

        def sides(entry: Entry) -> tuple[Any, Any]:
            if entry.model != request.address:
                return (
                    {"address": entry.model, "request": entry.request},
                    {"address": request.address, "request": request.body},
                )
            return entry.request, request.body

        with self._lock:
            self._model_calls += request.is_step
            entry = self._take(recorded, call, sides)
        if entry is None:
            what = f"model call {self._model_calls}" if request.is_step else request.address
            self._miss(what, call, recorded, sides)
        self._note_replay()
        if not self._waits_to_be_cancelled(entry, call):
            content = snapshot(self._comparer.with_live_values(entry.reply))
            call.answer = partial(ModelReply, entry.status, content, source="replayed")

    # Tools

    def take_tool(self, call: ToolCall) -> None:
        self._refuse_if_over()
        if self._options.is_live(call) or self._options.lets_delegate(call):
            return
        recorded = [each for each in self._recorded if self._is_of_same_tool(each.entry, call)]
        narrowed = self._options.arguments_to_match(call)
        self._check_names(narrowed or (), call, recorded)
        exact = partial(self._tool_sides, call, None)
        sides = partial(self._tool_sides, call, narrowed)
        with self._lock:
            entry = self._take(recorded, call, exact)
            if entry is None and narrowed is not None:
                entry = self._take(recorded, call, sides)
            # A live model is free to ask again. Whether it should is for the checks to say.
            if entry is None and self._has_live_model:
                entry = self._latest_match(recorded, exact) or self._latest_match(recorded, sides)
            if entry is not None and entry.calls:
                inner = set(map(id, entry.with_inner_calls()))
                for each in self._recorded:
                    each.is_used = each.is_used or id(each.entry) in inner
        if entry is None:
            self._miss(f"the call to {call.use.name}", call, recorded, sides)
        self._note_replay()
        steps.mark(call.span, "replayed")
        if not self._waits_to_be_cancelled(entry, call):
            call.answer = partial(self._result, entry, call)

    def require_same(self, what: str, recorded: Any, live: Any) -> None:
        comparison = self._comparer.compare(recorded, live)
        if comparison.differences:
            self._stop(
                f"{printable(what)} is not the recorded one (- recorded, + now):\n"
                f"{self._comparer.shown(comparison.differences[0])}\n"
                f"If the change is meant, record again: {self._options.how_to_record}"
            )
        self._comparer.accept(comparison)

    def _is_of_same_tool(self, entry: Entry, call: ToolCall) -> bool:
        if call.use.kind == "tool":
            return entry.tool == call.use.name
        # A tracer has its own names for retrievers.
        return entry.retriever is not None and (
            self._contents.from_trace or entry.retriever == call.use.name
        )

    def _check_names(self, names: Sequence[str], call: ToolCall, recorded: list[_Recorded]) -> None:
        """Refuse a misspelt argument in ``match``, which every call would agree on."""
        known = {*call.arguments, *(signatures.parameters_of(call.use.function) or ())}
        known.update(name for each in recorded for name in each.entry.arguments or ())
        for name in names:
            if name not in known:
                self._stop(f"match: {call.use.name}: {unknown('argument', name, known)}")

    def _tool_sides(
        self, call: ToolCall, names: Sequence[str] | None, entry: Entry
    ) -> tuple[Any, Any]:
        recorded = call.defaults | (entry.arguments or {})
        live = call.defaults | call.arguments
        if names is not None:
            recorded = {name: value for name, value in recorded.items() if name in names}
            live = {name: value for name, value in live.items() if name in names}
        if self._contents.from_trace:
            # A trace has the model's "1042", and the function gets the number.
            for name in recorded.keys() & live.keys():
                if as_text(recorded[name]) == as_text(live[name]):
                    recorded[name] = live[name]
        elif (context := snapshot(call.use.context)) != entry.context:
            return recorded | {_CONTEXT: entry.context}, live | {_CONTEXT: context}
        return recorded, live

    def _result(self, entry: Entry, call: ToolCall) -> Any:
        """Return or raise what a tool did, and put the steps that it made into the trace."""
        if entry.delegates:
            self._cannot_replay(
                entry, "it only ran an agent when it was recorded, and does more now"
            )
        if entry.unstorable is not None:
            self._cannot_replay(entry, entry.unstorable)
        self._check_mocks_reach(entry, call)
        self._add_steps(entry, call)
        try:
            changes = self._comparer.with_live_values(to_builtins(entry.changes))
            if changes:
                position = next(n for n, each in enumerate(self._recorded) if each.entry is entry)
                states = dict(call.use.state or {})
                self._repeater.repeat(convert(changes, list[state.Change]), states, position)
            if entry.raises is None:
                returns = self._comparer.with_live_values(entry.returns)
                assert returns is not UNSET
                if self._contents.from_trace:
                    return signatures.as_result_of(call.use, snapshot(returns))
                return values.decode(returns)
            raises = self._comparer.with_live_values(to_builtins(entry.raises))
            on_lost = partial(self._lost_attribute, entry)
            error = errors.decode_error(convert(raises, errors.RecordedError), on_lost)
        except values.UnstorableError as why:
            self._cannot_replay(entry, str(why))
        raise error

    def _check_mocks_reach(self, tool: Entry, call: ToolCall) -> None:
        """Refuse to skip a call that a mock is meant to answer."""
        for entry in (entry for inner in tool.calls for entry in inner.with_inner_calls()):
            names = [entry.name, ANY_RETRIEVER] if entry.retriever else [entry.name]
            if not entry.model and any(map(call.has_a_mock, names)):
                self._stop(
                    f"the mock for {entry.name} cannot be used, since that call was made inside "
                    f"{tool.name}, which is replayed; list {tool.name} in live_tools"
                )

    def _add_steps(self, entry: Entry, call: ToolCall) -> None:
        if entry.steps:
            parent = call.span
            start = (parent and parent.started_at) or now()
            recorded = self._comparer.with_live_values(entry.steps)
            spans = steps.spans_of(recorded, parent.id if parent else None, start)
            for recording in listening_recordings():
                recording.spans.update({span.id: span for span in spans})

    def _lost_attribute(self, entry: Entry, name: str) -> NoReturn:
        self._cannot_replay(entry, f"the agent reads its error's {name!r}, which is not plain data")

    def _cannot_replay(self, entry: Entry, why: str) -> NoReturn:
        self._stop(
            f"the result of {entry.name} cannot be replayed: {why}\n"
            f"To let it really run, list it in live_tools. To record again: "
            f"{self._options.how_to_record}"
        )

    # Both

    def _take(self, recorded: list[_Recorded], call: Call, sides: _Sides) -> Entry | None:
        """Use up the first match. One that was made inside the same tool goes before any other."""
        inside = call.inside and call.inside.use.name
        unused = [each for each in recorded if not each.is_used]
        for each in sorted(unused, key=lambda each: each.inside != inside):
            comparison = self._comparer.compare(*sides(each.entry))
            if not comparison.differences:
                self._comparer.accept(comparison)
                each.is_used = True
                return each.entry
        return None

    def _latest_match(self, recorded: list[_Recorded], sides: _Sides) -> Entry | None:
        entries = (each.entry for each in reversed(recorded))
        return next((e for e in entries if not self._comparer.compare(*sides(e)).differences), None)

    def _waits_to_be_cancelled(self, entry: Entry, call: Call) -> bool:
        if entry.cancelled_after is None:
            return False
        call.delay += entry.cancelled_after + _SECONDS_TO_CANCEL
        call.answer = partial(self._cannot_replay, entry, "it was cancelled in the recording")
        return True

    def _note_replay(self) -> None:
        """Tell the captures around a call that their run is a replay."""
        for recording in listening_recordings():
            recording.gaps |= {**self._contents.gaps, "timing": NO_LATENCY}
            if not self._has_live_model:
                recording.metadata[RECORDING_KEY] = self._id

    def _refuse_if_over(self) -> None:
        if self.problem:
            self.refuse(str(self.problem))
        if not self.is_open:
            self._stop("a call was made after the cassette's block had ended")

    def _stop(self, why: str) -> NoReturn:
        self.refuse(f"{self._options.path}: {why}")

    def _miss(self, what: str, call: Call, recorded: list[_Recorded], sides: _Sides) -> NoReturn:
        where = f", inside {call.inside.use.name}," if call.inside else ""
        lines = [f"{printable(what + where)} is not in the cassette, and was not made."]
        comparisons = [
            (self._comparer.compare(*sides(each.entry), most=_MOST_DIFFERENCES).differences, each)
            for each in recorded
        ]
        if not comparisons:
            lines.append(self._what_is_recorded(call))
        elif repeats := sum(not differences for differences, _ in comparisons):
            lines.append(f"The recording has this call {counted(repeats, 'time')}, and no more.")
        else:
            inside = call.inside and call.inside.use.name
            differences, _ = min(
                comparisons, key=lambda c: (c[1].inside != inside, c[1].is_used, _distance(c[0]))
            )
            lines.append("The first difference from the nearest recording (- recorded, + now):")
            lines.append(self._comparer.shown(differences[0]))
            lines += self._advice(differences[0], call)
        if self._contents.from_trace:
            lines.append("An incident cannot be recorded again, so answer a new call with a mock.")
        else:
            lines.append(f"If the change is meant, record again: {self._options.how_to_record}")
        self._stop("\n".join(lines))

    def _what_is_recorded(self, call: Call) -> str:
        if not isinstance(call, ToolCall):
            return "The recording has no model call."
        names = sorted({each.entry.name for each in self._recorded if not each.entry.model})
        if close := get_close_matches(call.use.name, names, n=1, cutoff=0.8):
            return f"The recording has no call to it, but has one to {printable(close[0])}."
        return (
            f"The recording has calls to: {printable(listing(names)) or 'no tool'}. To answer this "
            "one, add a mock. To let it really run, list it in live_tools."
        )

    def _advice(self, difference: Difference, call: Call) -> list[str]:
        if isinstance(call, ToolCall):
            if not self._has_live_model:
                return []
            return ["If that argument may vary, list only those that must agree in `match`."]
        texts = difference[1:]
        if all(isinstance(text, str) for text in texts):
            recorded, live = (VOLATILE.sub("", text) for text in texts)
            if recorded == live:
                return ["If that value is new in every run, give `ignore` a pattern for it."]
        return []


def _distance(differences: list[Difference]) -> tuple[int, int]:
    """The same call with another person's answer is nearer than another call with this answer."""
    return sum(each.path[:1] != (_CONTEXT,) for each in differences), len(differences)
