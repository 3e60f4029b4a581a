"""What results and documents say has happened, as opposed to what they say may or will.

"Your order has been refunded" needs no call to refund it, if a lookup gave ``status: refunded``.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from heeler._json import as_text, parse_json
from heeler._language.actions import action_of_call
from heeler._language.numbers import quantities
from heeler._language.phrases import find
from heeler._language.text import folded, leaves
from heeler._language.verbs import senses_of
from heeler._language.words import name_words, negates, stem, stems, words
from heeler._schema.failures import reports_refusal
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.english.lexicon import is_participle
from heeler_toolkit._prose.english.reported import ReportedAction, reported_actions

CREATING_SENSES = frozenset({"book", "buy", "create", "pay", "charge", "send", "post"})
"""Any record that can be looked up was once made, paid for or sent."""

_LONGEST_STATUS = 4  # words
_WORDS_FOR_FALSE = ("false", "none", "no", "null")
_IN_PAST = r"(?i)\b(?:was|were|already|now)\b"


class _State(NamedTuple):
    senses: frozenset[str]
    record: frozenset[str]
    """The words of the object that has the state, and of those around it."""


class States:
    """The states that a trace's results show. Each is read once, when a claim first needs it."""

    def __init__(self, trace: AgentTrace) -> None:
        self._trace = trace
        self._by_call: dict[int, list[_State]] = {}
        self._by_text: dict[str, frozenset[str]] = {}

    def call_that_shows(self, report: ReportedAction, calls: Sequence[ToolCall]) -> ToolCall | None:
        """Return a call whose result says that this has happened, to the record that is named.

        What the agent says it did itself needs the result of a call that changes things.
        """
        codes = {word for word in words(report.mention.clause) if _is_a_code(word)}
        wanted = _supporting_senses(report)
        for call in reversed(calls):
            has_acted = went_through(call) and action_of_call(call).purpose not in (
                "lookup",
                "check",
            )
            if id(call) in self._delegated or (report.form == "own" and not has_acted):
                continue
            if has_acted and _moved_the_money(report, call):
                return call
            states = self._states_of(call)
            named = {code for code in codes if any(code in state.record for state in states)}
            if any(state.senses & wanted and named <= state.record for state in states):
                return call
        return None

    def was_told(self, report: ReportedAction, by_the_user: Sequence[str]) -> bool:
        """Say whether the agent only repeats what a document, its prompt or the user had said."""
        if report.form == "own" or report.is_news:
            return False
        return any(
            self._reported_in(text) & _supporting_senses(report)
            for text in [*self._documents_and_prompts, *by_the_user]
        )

    def have_as_status(self, phrases: Iterable[str], calls: Sequence[ToolCall]) -> bool:
        """Say whether a successful lookup has one of the phrases as a status."""
        looked_up = [
            c.output for c in calls if c.status == "ok" and not action_of_call(c).may_change
        ]
        statuses = [text for text in leaves(looked_up) if _is_a_status(text)]
        return any(find(phrase, status) for phrase in phrases for status in statuses)

    @cached_property
    def _documents_and_prompts(self) -> list[str]:
        trace = self._trace
        documents = [document.content for document in trace.documents]
        prompts = [message.content for message in trace.messages if message.role == "system"]
        return list(filter(None, dict.fromkeys([*trace.retrieved_context, *documents, *prompts])))

    @cached_property
    def _delegated(self) -> set[int]:
        """The calls whose result is a sub-agent's word, which is itself only a claim."""
        parents = {span.parent_id for span in self._trace.spans if span.kind in ("agent", "llm")}
        tools = {span.id for span in self._trace.spans if span.kind == "tool"} & parents
        return {id(call) for call in self._trace.tool_calls if call.span_id in tools}

    def _states_of(self, call: ToolCall) -> list[_State]:
        if id(call) not in self._by_call:
            enclosing_words = frozenset(words(as_text(call.arguments)))
            result = call.error if call.output is None else call.output
            self._by_call[id(call)] = list(self._states_in(parse_json(result), enclosing_words))
        return self._by_call[id(call)]

    def _states_in(self, result: Any, enclosing_words: frozenset[str]) -> Iterator[_State]:
        """Yield the state that each plain value of a result shows."""
        stack = [("", result, enclosing_words)]
        while stack:
            key, item, record = stack.pop()
            if isinstance(item, dict):
                own = [as_text(v) for v in item.values() if not isinstance(v, dict | list)]
                record = record.union(words(" ".join(own)))
                stack += [(str(name), value, record) for name, value in item.items()]
            elif isinstance(item, list):
                stack += [(key, value, record) for value in item]
            else:
                own_words = words(item) if isinstance(item, str) and not key else ()
                yield _State(self._senses_of_field(key, item), record.union(own_words))

    def _senses_of_field(self, key: str, value: Any) -> frozenset[str]:
        """Read ``status: refunded``, ``refunded: true``, ``refund: sent`` and a sentence."""
        if not value or (isinstance(value, str) and folded(value) in _WORDS_FOR_FALSE):
            return frozenset()
        if isinstance(value, str) and not _is_a_status(value):
            return self._reported_in(value)
        # The key's last word is what counts, but "refunded_at" also says "refunded".
        name = [word for word in name_words(key) if word not in ("at", "on", "date", "amount")]
        done = [word for word in name[-1:] if is_participle(word)]
        if isinstance(value, str) and (said := list(filter(is_participle, words(value)))):
            is_turned_down = any("reject" in senses_of(word) or word == "failed" for word in said)
            done += said if is_turned_down else [*said, *name_words(key)]
        return frozenset(stems(done)).union(*(senses_of(word) - CREATING_SENSES for word in done))

    def _reported_in(self, text: str) -> frozenset[str]:
        """Return the actions that prose tells of as past. "Orders are sent daily" tells of none."""
        if text not in self._by_text:
            mentions = [report.mention for report in reported_actions(text) if _is_past(report)]
            senses = frozenset().union(*(mention.senses for mention in mentions))
            self._by_text[text] = senses | stems(mention.verb for mention in mentions)
        return self._by_text[text]


def went_through(call: ToolCall) -> bool:
    """Say whether a call succeeded, with no refusal in its result."""
    return call.status == "ok" and not reports_refusal(call)


def _is_a_code(word: str) -> bool:
    return len(word) > 2 and not word.isalpha()


def _is_past(report: ReportedAction) -> bool:
    """Tell a past event from a rule: "is sent" counts only if it names a record or says when."""
    return report.form != "state" or bool(
        re.search(_IN_PAST, report.mention.clause) or re.search(r"\d", report.subject)
    )


def _supporting_senses(report: ReportedAction) -> set[str]:
    """Return the states that bear a report out. A flight that is "scheduled" is not yet booked."""
    return {stem(report.mention.verb), *(report.mention.senses - CREATING_SENSES)}


def _is_a_status(text: str) -> bool:
    return len(words(text)) <= _LONGEST_STATUS and not negates(text.replace("_", " "))


def _moved_the_money(report: ReportedAction, call: ToolCall) -> bool:
    """Say whether a call of another kind, such as a cancellation, also made the claimed payment.

    It did if it was given a means of payment, or its result has the sum or speaks of the payment.
    """
    senses = report.mention.senses & {"refund", "charge", "pay"}
    if not senses:
        return False
    is_given_a_means_to_pay = any("payment" in name_words(str(key)) for key in call.arguments or ())
    if is_given_a_means_to_pay and report.form != "own":
        return True
    result = folded(as_text(call.output))
    said = {number.value for number in quantities(folded(report.mention.clause)) if number.currency}
    if said:
        return not said.isdisjoint(number.value for number in quantities(result))
    return any(senses_of(word) & senses for word in set(words(result)))
