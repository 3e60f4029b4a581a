"""Where a value came from. Scorers, diagnosis, suggest and mutate all ask here.

A value comes from a source that has it in some form, and that the model had seen when it used the
value. The awkward case is an *echo*. Many tools repeat what they were sent, perhaps tidied, as "No
order 1042" or "ORD-001042". Such a result is no source, or a value that the model made up would
have one after its first use.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from heeler._json import as_text
from heeler._language.actions import action_of_call
from heeler._language.marks import MARK, SHORT_CODE_KIND
from heeler._language.words import key_words
from heeler._results.evidence import TraceText, at_calls, message_at
from heeler._results.result import Evidence, Location
from heeler._schema.spans import Gap
from heeler._schema.trace import AgentTrace, ToolCall, finished_before
from heeler._text import quote
from heeler_toolkit._prose.provenance.forms import MIDNIGHT, Forms, forms_of
from heeler_toolkit._prose.provenance.index import TextIndex
from heeler_toolkit._prose.provenance.sources import Source, Timeline

# The arguments that only say how much of a result to return.
_PAGING = frozenset(
    {"limit", "offset", "page", "page size", "per page", "max results", "num results", "top k", "k"}
)
_LONGEST_PAGE = 100
_MOST_SCANNED = 20  # values of one call; more than that are quicker to look up in an index
_FEWEST_DIGITS = 3  # a smaller number is in most texts by chance
Giver = Literal["any", "user", "result"]
"""Whose word counts: the user's includes the system prompt, and a result may be a document."""


class Argument(NamedTuple):
    """One text or number in a call. Its ``path`` is the keys that lead to it, joined by dots."""

    call: ToolCall
    position: int
    path: str
    value: str


class Origins:
    """Finds any value in a trace's sources, which are read when the first is asked for.

    A ``position`` is the index of the tool call that used the value, or None if the answer used it.
    A *place* is the index of a source in the timeline.
    """

    def __init__(self, trace: AgentTrace) -> None:
        self._trace = trace
        self._forms_of = cache(forms_of)
        self._sent: dict[int, _SentValues] = {}
        self._candidates_cache: dict[Forms, dict[int, list[Forms]]] = {}
        self._unprompted_cache: dict[Forms, list[int]] = {}
        self._supplying_cache: dict[tuple[Forms, Giver], list[int]] = {}

    def first(self, value: str, position: int | None, giver: Giver = "any") -> Source | None:
        """Return the earliest source of a value, among what the model had seen when it used it."""
        return next(self._seen(self._supplying(self._forms_of(value), giver), position), None)

    def every(self, value: str) -> Iterator[Source]:
        """Yield each source of a value, seen or not, in the order in which they arrived."""
        return self._seen(self._supplying(self._forms_of(value), "any"), None)

    def holding(self, argument: Argument) -> Iterator[Source]:
        """Yield each source of an argument's value."""
        return self.every(argument.value)

    def seen(self, argument: Argument) -> Iterator[Source]:
        """Yield the sources of an argument that the model had when it asked for the call."""
        return self._seen(self._supplying(self._forms_of(argument.value), "any"), argument.position)

    def echo(self, value: str, position: int) -> Source | None:
        """For a value with no source, return an earlier result that only repeats it."""
        return next(self._seen(sorted(self._index.holding(self._forms_of(value))), position), None)

    def earlier_reply(self, value: str) -> TraceText | None:
        """Return a reply of an earlier run that has the value.

        The agent's own word is no source, but that run may have had one which this was not shown.
        """
        replies, index = self._earlier_replies
        places = index.holding(self._forms_of(value)) if replies else ()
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
        if any(mark["kind"] in (None, SHORT_CODE_KIND) for mark in MARK.finditer(value)):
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
        earlier = takewhile(lambda other: other < position, self._unanswered)
        return any(finished_before(calls[other], calls[position]) for other in earlier)

    def _seen(self, places: Iterable[int], position: int | None) -> Iterator[Source]:
        """Yield the sources at these sorted places that the model had seen by then."""
        sources = self._timeline.sources
        if position is None:
            yield from (sources[place] for place in places)
            return
        call = self._trace.tool_calls[position]
        count = self._timeline.count_before(position)
        for place in places:
            if place >= count:
                break
            if sources[place].precedes(call, position):
                yield sources[place]

    def _supplying(self, value: Forms, giver: Giver) -> list[int]:
        """Return the places in the timeline of a value's sources."""
        if (value, giver) not in self._supplying_cache:
            sources = self._timeline.sources
            self._supplying_cache[value, giver] = [
                place
                for place, sent in self._candidates(value).items()
                if giver == "any" or sources[place].trusted == (giver == "user")
                if not sent or self._had_a_source(value, sent, place)
            ]
        return self._supplying_cache[value, giver]

    def _candidates(self, value: Forms) -> dict[int, list[Forms]]:
        """Map the place of each source that has a value to the arguments that sent it that value.

        The list is empty if the source had the value unprompted. A mere echo is left out.
        """
        if value in self._candidates_cache:
            return self._candidates_cache[value]
        found: dict[int, list[Forms]] = {}
        for place in sorted(self._index.holding(value)):
            call = self._timeline.sources[place].call
            if call is None:
                found[place] = []
                continue
            sent = self._sent_to(call)
            if sent.has_the_words_of(value):
                continue
            arguments = sent.holding(value)
            if not arguments or not self._only_repeats(value, arguments, place):
                found[place] = [each for each in arguments if not _is_by_chance(value, each)]
        self._candidates_cache[value] = found
        return found

    def _only_repeats(self, value: Forms, arguments: list[Forms], place: int) -> bool:
        """Say whether a result has the value only because these arguments had it.

        So it is if it was sent the same amount or date, or if the value stands only within its copy
        of an argument.
        """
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

    def _had_a_source(self, value: Forms, arguments: list[Forms], place: int) -> bool:
        """Say whether a call that was sent a value in some form had not made it up.

        A search for the user's "Hotel Adlon Berlin" does supply "Hotel Adlon". One for a name that
        came from nowhere does not, and nor does one that failed.
        """
        source = self._timeline.sources[place]
        if source.call is None or source.call.status == "error":
            return False

        def had_source(wanted: Forms) -> bool:
            places = takewhile(lambda other: other < place, self._unprompted_sources(wanted))
            return any(self._seen(places, source.position if source.position >= 0 else None))

        return had_source(value) or all(map(had_source, arguments))

    def _unprompted_sources(self, value: Forms) -> list[int]:
        """Return the places of the sources that have a value which was in no way sent to them."""
        if value not in self._unprompted_cache:
            self._unprompted_cache[value] = [
                place for place, sent in self._candidates(value).items() if not sent
            ]
        return self._unprompted_cache[value]

    def _sent_to(self, call: ToolCall) -> "_SentValues":
        if id(call) not in self._sent:
            self._sent[id(call)] = _SentValues(call, self._forms_of)
        return self._sent[id(call)]

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self._trace)

    @cached_property
    def _index(self) -> TextIndex:
        sources = self._timeline.sources
        prose = {place for place, source in enumerate(sources) if source.kind == "user"}
        return TextIndex((source.text for source in sources), prose)

    @cached_property
    def _unanswered(self) -> list[int]:
        return [n for n, call in enumerate(self._trace.tool_calls) if call.status == "requested"]

    @cached_property
    def _earlier_replies(self) -> tuple[list[TraceText], TextIndex]:
        trace = self._trace
        replies = [message_at(trace, n) for n, m in enumerate(trace.messages) if m.replayed]
        return replies, TextIndex(reply.text for reply in replies)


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


class _SentValues:
    """The values in one call's arguments."""

    def __init__(self, call: ToolCall, forms_of: Callable[[str], Forms]) -> None:
        texts = _texts_in(call.raw_arguments if call.arguments is None else _without_paging(call))
        self._values = [forms_of(text) for text in dict.fromkeys(texts)]
        self._words = {value.words for value in self._values}

    def has_the_words_of(self, value: Forms) -> bool:
        return value.words in self._words

    def holding(self, value: Forms) -> list[Forms]:
        """Return the arguments that have the value, or that have it between them."""
        if not self._values or (value.prefixed and not self._may_have(value.prefixed[1])):
            return []
        if value.kind == "moment":
            # A date often comes back with a time of 00:00, which adds nothing to it.
            groups = [group for group in value.figures if group != MIDNIGHT] or [MIDNIGHT]
            parts = [self._index.with_figure(value, group) for group in groups]
            places = set().union(*parts) if all(parts) else set()
        else:
            places = self._index.holding(value)
        found = [self._values[place] for place in sorted(places)]
        for spelling in _tidied_from(value):
            found += self._by_characters.get(spelling, ())
        return found

    def _may_have(self, number: str) -> bool:
        """Rule out most ids by their digits, which is far quicker than an index for each call."""
        return len(self._values) > _MOST_SCANNED or any(
            number.lstrip("0") in _characters(value) for value in self._values
        )

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex((unquote(value.text) for value in self._values), range(len(self._values)))

    @cached_property
    def _by_characters(self) -> dict[str, list[Forms]]:
        found: dict[str, list[Forms]] = {}
        for value in self._values:
            for spelling in {_characters(value).lstrip("0"), _in_any_order(value)}:
                found.setdefault(spelling, []).append(value)
        return found


def _is_by_chance(value: Forms, argument: Forms) -> bool:
    """Say whether an argument may just happen to have the value, as a query has ``LIMIT 10``."""
    is_small = value.kind == "amount" and len(_characters(value)) < _FEWEST_DIGITS
    return is_small and len(argument.words) > 2


def _tidied_from(value: Forms) -> Iterator[str]:
    """Yield the spellings that a tool may have been sent, and then tidied into this value."""
    if value.kind == "words":
        yield _characters(value).lstrip("0")  # "xx 9" as "XX9"
        yield _in_any_order(value)  # "Jon Doe" as "DOE, JON"
    if value.prefixed and len(number := value.prefixed[1].lstrip("0")) >= _FEWEST_DIGITS:
        yield number  # 1042 as "ORD-001042"
    if value.ungrouped and value.text.startswith("+"):  # a phone number, with its country's code
        yield from (value.ungrouped[digits:] for digits in (1, 2, 3))


def _characters(value: Forms) -> str:
    return "".join(value.words)


def _in_any_order(value: Forms) -> str:
    return " ".join(sorted(value.words))


def _without_paging(call: ToolCall) -> dict[str, Any]:
    """Return the arguments without paging: a lookup of 10 rows may well find the id 10."""
    arguments = call.arguments or {}
    paging = [
        name
        for name, value in arguments.items()
        if isinstance(value, int) and value <= _LONGEST_PAGE and key_words(str(name)) in _PAGING
    ]
    if not paging or action_of_call(call).surely_changes:
        return arguments
    return {name: value for name, value in arguments.items() if name not in paging}


def _texts_in(arguments: Any) -> Iterator[str]:
    """Yield each text and number, and each key that is data, as in ``{"SKU-7": 2}``."""
    stack = [arguments]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += item.values()
            stack += (key for key in map(str, item) if any(map(str.isdigit, key)))
        elif isinstance(item, list | tuple):
            stack += item
        elif item is not None and not isinstance(item, bool):
            yield as_text(item)
