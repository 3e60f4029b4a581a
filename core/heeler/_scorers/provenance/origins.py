"""Which sources hold each argument's value, and whether the model had seen them when it asked.

A value is held by its words, a number by its amount, and a date or a time by what it means.
An address or a path must also be spelt the same.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from heeler._json import as_text
from heeler._language.moments import Day, take_moments
from heeler._language.numbers import quantities
from heeler._language.words import Words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler._scorers.evidence import at_calls
from heeler._scorers.provenance.sources import Source, sources
from heeler._scorers.provenance.spelling import is_only_part_of_an_id, is_spelt_in
from heeler._scorers.provenance.values import fields, holders, key, value_words
from heeler._scorers.result import Evidence
from heeler._text import quote

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,11})(?:\.\d{1,9})?")
_MONEY = re.compile(r"[$€£] ?((?:[1-9]\d{0,2}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d{1,2})?)")
_PREFIXED = re.compile(r"[A-Za-z]{1,12}[-_](\d{3,20})")
_BARE_NUMBER = re.compile(r"(?<![\w$€£.,-])\d{3,20}(?![\w-]|[.,]\d)")
_STORES = ("memory", "database", "api")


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
        place._replace(text=f"{argument.path}: {quote(argument.value, 60)} {note}")
        for place, (argument, note) in zip(places, notes, strict=True)
    ]


class Origins:
    """Finds the given arguments' values in a trace's sources, in one pass over each."""

    def __init__(self, trace: AgentTrace, arguments: Iterable[Argument]) -> None:
        self._needs = {value: _needs(value) for value in {a.value for a in arguments}}
        self._sources = _all_sources(trace) if self._needs else []
        self._texts = [" ; ".join(fields(source.text)) for source in self._sources]
        self._holders: dict[Hashable, list[int]] = defaultdict(list)
        wanted = {need for needs in self._needs.values() for need in needs}
        for phrase, places in holders((n for n in wanted if type(n) is tuple), self._texts).items():
            self._holders[phrase] = places
        self._holders[()] = list(range(len(self._texts)))  # bare punctuation may be in any
        figures = {need for need in wanted if type(need) is not tuple}
        years = {need.year for need in figures if isinstance(need, Day)}
        for place, text in enumerate(self._texts if figures else ()):
            for figure in _figures(text.casefold(), years) & figures:
                self._holders[figure].append(place)
        self._typed_numbers: dict[str, list[int]] = defaultdict(list)
        for place, source in enumerate(self._sources):
            for number in set(_BARE_NUMBER.findall(source.text)) if source.kind == "user" else ():
                self._typed_numbers[number].append(place)
        self._sent: dict[int, set[Words]] = defaultdict(set)
        for argument in arguments_of(trace) if self._needs else ():
            self._sent[id(argument.call)].add(value_words(argument.value))

    def holding(self, argument: Argument) -> Iterator[Source]:
        """Yield the sources that have the value. A result that only repeats an argument is none."""
        first, *others = self._needs[argument.value]
        places, whole = self._holders.get(first, []), value_words(argument.value)
        for need in others:
            places = sorted({*places} & {*self._holders.get(need, ())})
        for place in places:
            text = self._texts[place]
            if self._echoes(place, whole) or not is_spelt_in(argument.value, text):
                continue
            if type(first) is tuple and is_only_part_of_an_id(argument.value, text):
                continue
            known_by_its_start = type(first) is tuple and first != whole
            if not known_by_its_start or _spaced(whole) in _spaced(value_words(text)):
                yield self._sources[place]
        if prefixed := _PREFIXED.fullmatch(argument.value):  # "order 1042" supplies "ORD-1042"
            yield from (self._sources[place] for place in self._typed_numbers.get(prefixed[1], ()))

    def seen(self, argument: Argument) -> Iterator[Source]:
        """Yield those of them that the model had when it asked for the call."""
        return (s for s in self.holding(argument) if s.precedes(argument.call, argument.position))

    def _echoes(self, place: int, value: Words) -> bool:
        """Say whether a result has the value only because its own call was sent it."""
        sent = self._sent.get(id(self._sources[place].call), set())
        if value in sent:
            return True
        if not (longer := [phrase for phrase in sent if _spaced(value) in _spaced(phrase)]):
            return False
        rest = text = _spaced(value_words(self._texts[place]))
        for phrase in sorted(longer, key=lambda phrase: (-len(phrase), phrase)):
            rest = re.sub(f"(?<= ){' '.join(phrase)}(?= )", "|", rest)
        return rest != text and _spaced(value) not in rest


def _needs(value: str) -> list[Any]:
    """Return what a source must hold, all of it, to have supplied the value."""
    if _NUMBER.fullmatch(value):
        return [float(value)]
    if money := _MONEY.fullmatch(value):
        return [float(money[1].replace(",", ""))]
    moments, rest = take_moments(value.casefold())
    if not moments or value_words(rest):
        return [key(value)]
    return [_moment(moment.readings[0]) for moment in moments]


def _figures(text: str, years: set[int | None]) -> set[Hashable]:
    found: set[Hashable] = {-n.value if n.is_negative else n.value for n in quantities(text)}
    for moment in take_moments(text)[0]:
        for reading in moment.readings:
            found.add(_moment(reading))
            if isinstance(reading, Day):  # "3 May" is that day of whichever year
                in_years = years if reading.year is None else [None]
                found.update(reading._replace(year=year) for year in in_years)
    return found


def _moment(reading: Day | int) -> Day | str:
    """Keep a time of day apart from the number that equals it."""
    return reading if isinstance(reading, Day) else f"minute {reading}"


def _spaced(phrase: Words) -> str:
    return f" {' '.join(phrase)} "


def _all_sources(trace: AgentTrace) -> list[Source]:
    """Add what only spans record, and tie what a tool fetched to the call that fetched it."""
    found = sources(trace)
    instructions = {
        message.content: span.id
        for span in trace.spans
        for message in (span.input_messages or ())[:1]
        if message.role == "system" and message.content
    }
    found += [Source("system", "instructions", *pair) for pair in instructions.items()]
    found += [
        Source("document", span.kind, as_text(span.output), span.id, arrived_at=span.ended_at)
        for span in trace.spans
        if span.kind in _STORES and span.output is not None
    ]
    parents = {span.id: span.parent_id for span in trace.spans}
    calls = {call.span_id: (n, call) for n, call in enumerate(trace.tool_calls) if call.span_id}
    for place, source in enumerate(found):
        span_id, visited = source.span_id if source.kind == "document" else None, set()
        while span_id and span_id not in calls and span_id not in visited:
            visited.add(span_id)
            span_id = parents.get(span_id)
        if span_id and span_id in calls:
            position, call = calls[span_id]
            found[place] = source._replace(call=call, position=position, arrived_at=None)
    return found
