"""Making spans of facts: the model calls, the tool calls, and what any span may say.

A log often tells of one step in several events. A model call may be a message and a record of its
usage. A tool call may be a request, an approval and a result. Each is joined into one span here.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from heeler.plugin import Message, Span, SpanKind, ToolRequest, Usage, as_text, reports_error
from heeler_mapping._facts import Fact, with_advice
from heeler_mapping._language import OUTCOME, SECTIONS, TOKENS

_NO_MODEL_CALL = (
    "a tool call follows the user's message, and the model call between them is not logged"
)
_NO_FLAG = (
    "the mapping does not say whether every tool call failed; give each tool_result, or else each "
    "tool_call, one of `error`, `ok` and `status`"
)
_NO_CALL = "the log has a tool's result, but not its call"

_AddSpan = Callable[[SpanKind, str], Span]
_Key = tuple[str, str | None]
"""How an event names a call: ``("id", "c1")``, ``("name", "refund")`` or ``("name", None)``."""


def fill_span(span: Span, fact: Fact) -> None:
    """Set a span's outcome, times, usage and gaps. A later fact completes an earlier one."""
    found = fact.values
    _set_outcome(span, found)
    _set_times(span, fact)
    span.model = found.get("model") or span.model
    used = {name: found[name] for name in (*TOKENS, "cost_usd") if found.get(name) is not None}
    if used:
        span.usage = Usage(**used)
    for name, missing in fact.missing.items():
        if gap := SECTIONS[fact.kind][name].gap:
            span.gaps[gap] = with_advice(missing)


def duration_ms(found: dict[str, Any]) -> float | None:
    seconds = found.get("duration_s")
    return found.get("duration_ms") if seconds is None else float(seconds * 1000)


def _set_outcome(span: Span, found: dict[str, Any]) -> None:
    error = found.get("error")
    status = found.get("status")
    if status in ("denied", "paused"):  # its error, if it has one, only gives the reason
        span.status = "error" if status == "denied" and span.kind != "tool" else status
    elif error or status == "error" or found.get("ok") is False:
        span.status = "error"
        span.error = error
    elif status and span.status != "error":
        span.status = status


def _set_times(span: Span, fact: Fact) -> None:
    """Set a span's times. An event's own time is the end for a result, and otherwise the start."""
    start = fact.values.get("started_at")
    end = fact.values.get("ended_at")
    if fact.kind == "tool_result":
        start = start or span.started_at
        end = end or fact.time
    elif end is None:
        start = start or fact.time
    lasted = duration_ms(fact.values)
    if lasted is not None and start and not end:
        end = start + timedelta(milliseconds=lasted)
    elif lasted is not None and end and not start:
        start = end - timedelta(milliseconds=lasted)
    span.started_at = start or span.started_at
    span.ended_at = end
    if span.kind != "agent":
        span.started_at = span.started_at or end  # a step needs a start to be put in order


class ModelCalls:
    """Makes one model call of an assistant's ``message`` and the ``model_call`` fact beside it."""

    def __init__(self, root: Span, add: _AddSpan, *, has_model_calls: bool) -> None:
        self._root = root
        self._add = add
        self._has_model_calls = has_model_calls
        self.unanswered: list[Message] = []
        """The messages since the last model call."""
        self._latest: Span | None = None
        self._latest_event: object | None = None
        self._awaited_kind: str | None = None
        """The kind of fact that would complete the latest model call."""

    def message(self, fact: Fact) -> None:
        message = Message(fact.values["role"], fact.values.get("content"))
        if missing := fact.missing.get("content"):
            self._root.gaps["steps"] = with_advice(missing)
        # A run's list of messages cannot be lined up with its list of model calls.
        if message.role != "assistant" or (self._has_model_calls and fact.event is None):
            self.unanswered.append(message)
            self._awaited_kind = None
            return
        span = self._call_for(fact, "model_call")
        if span.output_messages and span.output_messages[0].content is not None:
            if span.output_messages[0].content != message.content:
                span.output_messages.append(message)
        else:
            span.output_messages = [message]
        span.started_at = span.started_at or fact.time

    def model_call(self, fact: Fact) -> None:
        span = self._call_for(fact, "message")
        fill_span(span, fact)
        span.name = span.model or span.name
        if not span.output_messages and "output" in fact.values and span.status != "error":
            span.output_messages = [Message("assistant", fact.values["output"])]

    def tool_call(self, fact: Fact, add_tool: Callable[[], Span]) -> None:
        """Add a tool call, and record it as a request of the model call in the same event.

        If a user has just spoken, a model call that is not logged must have asked, so one is added.
        """
        model_call = None
        if any(message.role == "user" for message in self.unanswered):
            model_call = self._new(fact)
            model_call.started_at = fact.time
            model_call.gaps["model_calls"] = _NO_MODEL_CALL
        elif fact.event is not None and fact.event is self._latest_event:
            model_call = self._latest
        self._awaited_kind = None
        span = add_tool()
        if model_call:
            model_call.started_at = model_call.started_at or span.started_at
            span.call_id = span.call_id or span.id
            model_call.output_messages = model_call.output_messages or [Message("assistant")]
            model_call.output_messages[-1].tool_calls.append(
                ToolRequest(span.name, span.input, span.call_id)
            )

    def _call_for(self, fact: Fact, other_kind: str) -> Span:
        """Return the model call that lacks only this kind of fact, or else a new one."""
        if self._latest and self._awaited_kind == fact.kind and self._latest.status != "error":
            self._latest_event = fact.event
            self._awaited_kind = None
            return self._latest
        self._awaited_kind = other_kind
        return self._new(fact)

    def _new(self, fact: Fact) -> Span:
        span = self._add("llm", "model call")
        span.input_messages = self.unanswered or None
        span.output_messages = []
        span.continues = True
        self.unanswered = []
        self._latest = span
        self._latest_event = fact.event
        return span


@dataclass
class _Call:
    span: Span
    latest: Fact
    answered: bool


class ToolCalls:
    """Makes one tool span of a call, its approval and its result.

    An id names a call only until that call is answered. A fact with no id is for the oldest call
    that is still open.
    """

    def __init__(self, add: _AddSpan, *, has_result_events: bool) -> None:
        self._add = add
        self._has_result_events = has_result_events
        self._calls: list[_Call] = []
        self._unanswered: dict[_Key, deque[_Call]] = defaultdict(deque)
        self._undecided: dict[_Key, deque[_Call]] = defaultdict(deque)
        self._decisions: dict[_Key, deque[bool]] = defaultdict(deque)  # made before their calls
        self._early_results: dict[str, Fact] = {}
        self._by_id: dict[str | None, _Call] = {}

    def call(self, fact: Fact) -> Span:
        found = fact.values
        call = self._new("tool", found["name"], fact)
        span = call.span
        span.input = found.get("arguments")
        span.approved = found.get("approved")
        unfinished = span.status in ("paused", "incomplete")
        call.answered = not (self._has_result_events and (unfinished or "result" not in found))
        keys = [("id", span.call_id), ("name", span.name)]
        decisions = next((self._decisions[key] for key in keys if self._decisions[key]), None)
        if decisions and span.approved is not False:
            span.approved = decisions.popleft()
        if span.call_id and (result := self._early_results.pop(span.call_id, None)):
            self._answer(call, result)
        if not call.answered:
            for key in (*keys, ("name", None)):
                self._unanswered[key].append(call)
                self._undecided[key].append(call)
        return span

    def result(self, fact: Fact) -> None:
        call_id = fact.values.get("id")
        if call := _pop_first(self._unanswered[_key(fact)], lambda call: not call.answered):
            self._answer(call, fact)
        elif call_id and call_id not in self._early_results:
            self._early_results[call_id] = fact  # two lines of one moment may be in either order
        else:
            self._add_result_without_call(fact)

    def approval(self, fact: Fact) -> None:
        """Apply a decision to a call that waits, or else to the next call.

        A yes is never applied to a call that has already run.
        """
        key = _key(fact)
        approved = fact.values["approved"]
        span = self._add("custom", "approval")
        span.attributes = dict(fact.values)
        fill_span(span, fact)
        call = _pop_first(
            self._undecided[key], lambda call: not call.answered and call.span.approved is None
        )
        if call is None and key[0] == "id" and (named := self._by_id.get(key[1])):
            call = None if approved and named.answered else named
        if call:
            call.span.approved = approved
        elif key[1] is not None:
            if not approved:
                self._decisions[key].clear()  # a no withdraws any yes that is still unused
            self._decisions[key].append(approved)

    def finish(self) -> None:
        for fact in self._early_results.values():
            self._add_result_without_call(fact)
        for call in self._calls:
            _set_final_status(call)

    def _new(self, kind: SpanKind, name: str, fact: Fact) -> _Call:
        call = _Call(self._add(kind, name), fact, answered=True)
        call.span.call_id = fact.values.get("id")
        call.span.output = fact.values.get("result")
        fill_span(call.span, fact)
        self._calls.append(call)
        self._by_id[call.span.call_id] = call
        return call

    def _answer(self, call: _Call, fact: Fact) -> None:
        span = call.span
        call.latest = fact
        call.answered = True
        span.output = fact.values.get("result", span.output)
        if span.status in ("paused", "incomplete"):
            span.status = "ok"
        fill_span(span, fact)

    def _add_result_without_call(self, fact: Fact) -> None:
        """Keep a result whose call is not there. Its tool did run."""
        name = fact.values.get("name")
        call = self._new("tool" if name else "custom", name or "tool result", fact)
        call.span.gaps["steps"] = _NO_CALL


def _key(fact: Fact) -> _Key:
    call_id = fact.values.get("id")
    return ("id", call_id) if call_id else ("name", fact.values.get("name"))


def _pop_first(calls: deque[_Call], wanted: Callable[[_Call], bool]) -> _Call | None:
    """Remove and return the oldest wanted call. Those before it are settled, and are dropped."""
    while calls:
        if wanted(call := calls.popleft()):
            return call
    return None


def _set_final_status(call: _Call) -> None:
    span = call.span
    found = call.latest.values
    answered = call.answered or found.get("ok") or found.get("status") == "ok"
    if span.status == "error":
        if not span.error:
            span.error = None if span.output is None else as_text(span.output)
    elif span.approved is False and not answered:
        span.status = "denied"
    elif span.status == "ok" and not answered:
        span.status = "incomplete"
    elif span.status == "ok" and not _says_how_it_ended(call.latest):
        span.gaps.setdefault("tool_errors", _NO_FLAG)
        if span.output is not None and reports_error(text := as_text(span.output)):
            span.status = "error"
            span.error = text


def _says_how_it_ended(fact: Fact) -> bool:
    """Say whether a fact states an outcome. An empty ``error`` does; an empty ``ok`` does not."""
    return any(
        name in fact.values
        and name not in fact.missing
        and (name == "error" or fact.values[name] is not None)
        for name in OUTCOME
    )
