"""Where a value came from. Scorers, diagnosis, suggest and mutate all ask here.

A value comes from a source that has it in some form (``forms``), that the model had seen when it
used the value (``timeline``), and that is not only repeating what its call was sent (``echoes``).
"""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from heeler._json import as_text
from heeler._language.marks import MARK, SHORT
from heeler._schema.calls import finished_before
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import Passage, at_calls, message_at
from heeler._scorers.result import Evidence, Location
from heeler._text import quote
from heeler_toolkit._prose.provenance.echoes import Sent, is_by_chance
from heeler_toolkit._prose.provenance.forms import Forms, forms_of
from heeler_toolkit._prose.provenance.index import TextIndex
from heeler_toolkit._prose.provenance.sources import Source
from heeler_toolkit._prose.provenance.timeline import Timeline

Giver = Literal["any", "user", "result"]
"""Whose word counts: the user's includes the system prompt, and a result may be a document."""


class Argument(NamedTuple):
    """One text or number in a call. Its ``path`` is the keys that lead to it, joined by dots."""

    call: ToolCall
    position: int
    path: str
    value: str


def arguments_of(trace: AgentTrace) -> Iterator[Argument]:
    """Yield the values that could have been copied: no flags, nulls or blanks."""
    for position, call in enumerate(trace.tool_calls):
        stack: list[tuple[str, Any]] = [(str(k), v) for k, v in (call.arguments or {}).items()]
        stack.reverse()
        while stack:
            path, value = stack.pop()
            if isinstance(value, dict):
                stack += reversed([(f"{path}.{name}", item) for name, item in value.items()])
            elif isinstance(value, list | tuple):
                stack += reversed([(path, item) for item in value])
            elif value is not None and not isinstance(value, bool) and as_text(value).strip():
                yield Argument(call, position, path, as_text(value))


def at_arguments(trace: AgentTrace, notes: list[tuple[Argument, str]]) -> list[Evidence]:
    """Point at each value, with a note on it."""
    places = at_calls(trace, (argument.call for argument, _ in notes))
    return [
        place._replace(
            text=f"{argument.path}: {quote(argument.value, 60)} {note}",
            location=Location("call", argument.position, _outermost(argument)),
        )
        for place, (argument, note) in zip(places, notes, strict=True)
    ]


def _outermost(argument: Argument) -> str:
    """Return the name of the call's own argument that the value is in."""
    is_a_name = argument.path in (argument.call.arguments or {})
    return argument.path if is_a_name else argument.path.partition(".")[0]


class Origins:
    """Finds any value in a trace's sources, which are read when the first is asked for.

    A ``position`` is that of the call which used the value. With None, the answer did.
    """

    def __init__(self, trace: AgentTrace) -> None:
        self._trace = trace
        self._forms = cache(forms_of)
        self._sent: dict[int, Sent] = {}
        self._holders: dict[Forms, dict[int, list[Forms]]] = {}
        self._plain: dict[Forms, list[int]] = {}
        self._suppliers: dict[tuple[Forms, Giver], list[int]] = {}

    def first(self, value: str, position: int | None, giver: Giver = "any") -> Source | None:
        """Return the earliest source of a value, among what the model had seen when it used it."""
        return next(self._seen(self._supplying(self._forms(value), giver), position), None)

    def every(self, value: str) -> Iterator[Source]:
        """Yield each source of a value, seen or not, in the order in which they arrived."""
        return self._seen(self._supplying(self._forms(value), "any"), None)

    def holding(self, argument: Argument) -> Iterator[Source]:
        """Yield each source of an argument's value."""
        return self.every(argument.value)

    def seen(self, argument: Argument) -> Iterator[Source]:
        """Yield those of them that the model had when it asked for the call."""
        return self._seen(self._supplying(self._forms(argument.value), "any"), argument.position)

    def echo(self, value: str, position: int) -> Source | None:
        """For a value with no source, return an earlier result that has it all the same."""
        return next(self._seen(sorted(self._index.holding(self._forms(value))), position), None)

    def earlier_reply(self, value: str) -> Passage | None:
        """Return a reply of an earlier run that has the value.

        The agent's own word is no source, but that run may have had one which this was not shown.
        """
        replies, index = self._earlier_replies
        places = index.holding(self._forms(value)) if replies else ()
        return replies[min(places)] if places else None

    def unrecorded(self, value: str, position: int, giver: Giver = "any") -> str | None:
        """Say what is missing from the trace that may have supplied a value for a call."""
        trace = self._trace
        gaps: list[Gap] = ["steps"]
        if giver != "result":
            gaps.append("input")
        if giver != "user":
            gaps.append("results")
        if gap := next((gap for gap in gaps if gap in trace.gaps), None):
            return trace.gaps[gap]
        if any(mark["kind"] in (None, SHORT) for mark in MARK.finditer(value)):
            return "the value is masked, and may be too short to be masked where it came from"
        if "input" in gaps and trace.input is None:
            return "what the user said was not recorded"
        if "results" in gaps and self._follows_an_unanswered_call(position):
            return "an earlier result was not recorded"
        if (reply := self.earlier_reply(value)) and not self.first(value, position):
            return f"an earlier run said it in {reply.where}, and what that run read is not known"
        return None

    def _follows_an_unanswered_call(self, position: int) -> bool:
        calls = self._trace.tool_calls
        earlier = takewhile(position.__gt__, self._unanswered)
        return any(finished_before(calls[other], calls[position]) for other in earlier)

    def _seen(self, places: Iterable[int], position: int | None) -> Iterator[Source]:
        sources = self._timeline.sources
        if position is None:
            return (sources[place] for place in places)
        call, count = self._trace.tool_calls[position], self._timeline.count_before(position)
        earlier = (sources[place] for place in takewhile(count.__gt__, places))
        return (source for source in earlier if source.precedes(call, position))

    def _supplying(self, value: Forms, giver: Giver) -> list[int]:
        """Return the places in the timeline of a value's sources."""
        if (value, giver) not in self._suppliers:
            sources = self._timeline.sources
            self._suppliers[value, giver] = [
                place
                for place, sent in self._holding(value).items()
                if giver == "any" or sources[place].trusted == (giver == "user")
                if not sent or self._was_given(value, sent, place)
            ]
        return self._suppliers[value, giver]

    def _holding(self, value: Forms) -> dict[int, list[Forms]]:
        """Map each source that has a value to those of its call's arguments that have it too.

        A result that adds nothing to those arguments is left out.
        """
        if value not in self._holders:
            found = self._holders[value] = {}
            for place in sorted(self._index.holding(value)):
                call = self._timeline.sources[place].call
                if call is None:
                    found[place] = []
                elif not (sent := self._sent_to(call)).has_the_words_of(value):
                    arguments = sent.holding(value)
                    if not arguments or not self._only_repeats(value, arguments, place):
                        found[place] = [a for a in arguments if not is_by_chance(value, a)]
        return self._holders[value]

    def _only_repeats(self, value: Forms, arguments: list[Forms], place: int) -> bool:
        """Say whether a result was sent that very figure, or has the value only in a quotation."""
        if value.figures and all(argument.kind == value.kind for argument in arguments):
            return True
        length = len(value.words)
        quoted = {
            offset
            for argument in arguments
            for start in self._index.occurrences(argument.words).get(place, ())
            for offset in range(start, start + len(argument.words) - length + 1)
        }
        starts = self._index.occurrences(value.words).get(place) if quoted else None
        return starts is not None and quoted.issuperset(starts)

    def _was_given(self, value: Forms, arguments: list[Forms], place: int) -> bool:
        """Say whether a call that was sent a value in some form had not made it up.

        A search for the user's "Hotel Adlon Berlin" does supply "Hotel Adlon". One for a name that
        came from nowhere does not, and nor does one that failed.
        """
        source = self._timeline.sources[place]
        if source.call is None or source.call.status == "error":
            return False

        def had_source(wanted: Forms) -> bool:
            places = takewhile(place.__gt__, self._never_sent(wanted))
            return any(self._seen(places, source.position if source.position >= 0 else None))

        return had_source(value) or all(map(had_source, arguments))

    def _never_sent(self, value: Forms) -> list[int]:
        """Return the places of the sources that have a value which was in no way sent to them."""
        if value not in self._plain:
            self._plain[value] = [place for place, sent in self._holding(value).items() if not sent]
        return self._plain[value]

    def _sent_to(self, call: ToolCall) -> Sent:
        if id(call) not in self._sent:
            self._sent[id(call)] = Sent(call, self._forms)
        return self._sent[id(call)]

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self._trace)

    @cached_property
    def _index(self) -> TextIndex:
        sources = self._timeline.sources
        return TextIndex((s.text for s in sources), lambda place: sources[place].kind == "user")

    @cached_property
    def _unanswered(self) -> list[int]:
        return [n for n, call in enumerate(self._trace.tool_calls) if call.status == "requested"]

    @cached_property
    def _earlier_replies(self) -> tuple[list[Passage], TextIndex]:
        trace = self._trace
        replies = [message_at(trace, n) for n, m in enumerate(trace.messages) if m.replayed]
        return replies, TextIndex((reply.text for reply in replies), lambda _: False)
