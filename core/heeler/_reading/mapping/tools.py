"""Bringing together a tool's call, its approval and its result, which may be three events."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from heeler._json import as_text
from heeler._reading.mapping.facts import Fact
from heeler._reading.mapping.sections import OUTCOME
from heeler._reading.mapping.spans import fill
from heeler._schema.failures import reports_error
from heeler._schema.spans import Span, SpanKind

_NO_FLAG = (
    "the mapping does not say whether every tool call failed; give each tool_result, or else each "
    "tool_call, one of `error`, `ok` and `status`"
)
_NO_CALL = "the log has a tool's result, but not its call"

_Key = tuple[str, str | None]


@dataclass
class _Call:
    span: Span
    latest: Fact
    answered: bool


class Tools:
    """An id names a call only until it is answered. With no id, the oldest open call is meant."""

    def __init__(self, add: Callable[[SpanKind, str], Span], *, results_apart: bool) -> None:
        self._add, self._results_apart = add, results_apart
        self._calls: list[_Call] = []
        self._open: dict[_Key, deque[_Call]] = defaultdict(deque)
        self._undecided: dict[_Key, deque[_Call]] = defaultdict(deque)
        self._decisions: dict[_Key, deque[bool]] = defaultdict(deque)
        self._early: dict[str, Fact] = {}
        self._by_id: dict[str | None, _Call] = {}

    def call(self, fact: Fact) -> Span:
        found = fact.values
        call = self._new("tool", found["name"], fact)
        span = call.span
        span.input, span.approved = found.get("arguments"), found.get("approved")
        unfinished = span.status in ("paused", "incomplete")
        call.answered = not (self._results_apart and (unfinished or "result" not in found))
        keys = [("id", span.call_id), ("name", span.name)]
        made = next((self._decisions[key] for key in keys if self._decisions[key]), None)
        if made and span.approved is not False:
            span.approved = made.popleft()
        if span.call_id and (result := self._early.pop(span.call_id, None)):
            self._answer(call, result)
        for key in () if call.answered else (*keys, ("name", None)):
            self._open[key].append(call)
            self._undecided[key].append(call)
        return span

    def result(self, fact: Fact) -> None:
        call_id = fact.values.get("id")
        if call := _take(self._open[_key(fact)], lambda call: not call.answered):
            self._answer(call, fact)
        elif call_id and call_id not in self._early:
            self._early[call_id] = fact  # two lines of one moment may be in either order
        else:
            self._stray(fact)

    def approval(self, fact: Fact) -> None:
        """A yes is for a call that waits, or else for the next one: never for one that has run."""
        key, approved = _key(fact), fact.values["approved"]
        span = self._add("custom", "approval")
        span.attributes = dict(fact.values)
        fill(span, fact)
        call = _take(self._undecided[key], lambda c: not c.answered and c.span.approved is None)
        if call is None and key[0] == "id" and (named := self._by_id.get(key[1])):
            call = None if approved and named.answered else named
        if call:
            call.span.approved = approved
        elif key[1] is not None:
            if not approved:
                self._decisions[key].clear()  # a no withdraws any yes that is still unused
            self._decisions[key].append(approved)

    def finish(self) -> None:
        for fact in self._early.values():
            self._stray(fact)
        for call in self._calls:
            _settle(call)

    def _new(self, kind: SpanKind, name: str, fact: Fact) -> _Call:
        call = _Call(self._add(kind, name), fact, answered=True)
        call.span.call_id, call.span.output = fact.values.get("id"), fact.values.get("result")
        fill(call.span, fact)
        self._calls.append(call)
        self._by_id[call.span.call_id] = call
        return call

    def _answer(self, call: _Call, fact: Fact) -> None:
        span = call.span
        call.latest, call.answered = fact, True
        span.output = fact.values.get("result", span.output)
        if span.status in ("paused", "incomplete"):
            span.status = "ok"
        fill(span, fact)

    def _stray(self, fact: Fact) -> None:
        """Keep a result whose call is not there. Its tool did run."""
        name = fact.values.get("name")
        call = self._new("tool" if name else "custom", name or "tool result", fact)
        call.span.gaps["steps"] = _NO_CALL


def _key(fact: Fact) -> _Key:
    call_id = fact.values.get("id")
    return ("id", call_id) if call_id else ("name", fact.values.get("name"))


def _take(calls: deque[_Call], wanted: Callable[[_Call], bool]) -> _Call | None:
    while calls:
        if wanted(call := calls.popleft()):
            return call
    return None


def _settle(call: _Call) -> None:
    span, found = call.span, call.latest.values
    answered = call.answered or found.get("ok") or found.get("status") == "ok"
    if span.status == "error":
        span.error = span.error or (None if span.output is None else as_text(span.output))
    elif span.approved is False and not answered:
        span.status = "denied"
    elif span.status == "ok" and not answered:
        span.status = "incomplete"
    elif span.status == "ok" and not _says_how_it_ended(call.latest):
        span.gaps.setdefault("tool_errors", _NO_FLAG)
        if span.output is not None and reports_error(text := as_text(span.output)):
            span.status, span.error = "error", text


def _says_how_it_ended(fact: Fact) -> bool:
    """An empty ``error`` says that all went well. An empty ``ok`` or ``status`` says nothing."""
    return any(
        name in fact.values
        and name not in fact.missed
        and (name == "error" or fact.values[name] is not None)
        for name in OUTCOME
    )
