"""The parts of a sentence that the evidence must have exactly: figures, codes and names.

A figure passes if a source has it for the same thing, or if it follows from the sources by
arithmetic.

The user's word counts too, but not a question. "Is my rent $900?" does not say that it is, so "Yes,
your rent is $900" needs a source. A figure in a request or a condition ("Can I take 10 days?", "Is
there a room for $90?") is the user's own, and may be repeated.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heeler._language.numbers import Quantity
from heeler._language.words import negates, sense_words, stem, words
from heeler_toolkit._prose.english.moments import MONTHS, WEEKDAYS, Moment
from heeler_toolkit._prose.grounding.arithmetic import Arithmetic, Calculation
from heeler_toolkit._prose.grounding.assertions import split_label
from heeler_toolkit._prose.grounding.attribution import Attribution, Subject, mislabelled
from heeler_toolkit._prose.grounding.claims import Fault
from heeler_toolkit._prose.grounding.competing_figures import CompetingFigures
from heeler_toolkit._prose.grounding.figures import (
    KnownFigures,
    as_an_hour,
    figures,
    may_have_figures,
)
from heeler_toolkit._prose.grounding.names import KnownNames, names, take_identifiers
from heeler_toolkit._prose.grounding.sources import Record, SourceIndex, Statement

_MOST_COMPARED = 10  # figures of one sentence, which keeps the time linear
_LEAST_LONG_CODE = 100_000  # a bare number of this size or more is taken for a code, not an operand
_CALENDAR = frozenset(name[:3] for name in MONTHS + WEEKDAYS)

_LONGEST_QUESTION = 300  # characters of a sentence
# The user asks whether something is so: "Is it …?", "…, right?" or "I think …".
_ASKS_IF_SO = (
    r"^\W*(?:(?:so|and|but),? )?(?:is|are|was|were|am|do|does|did|have|has)\b.*\?"
    r"|(?:\b(?:right|correct|yes|no)|n't \w+)\?|^\W*i (?:think|thought|believe)\b"
)
_SUPPOSES = r"\b(?:if|when|since|because|can|could|may i|want|need|only)\b|\bto \w+ $"
_COPULA = ("is", "are", "was", "were", "s", "be", "have", "has")


class CheckedFacts(NamedTuple):
    """What came of checking one sentence."""

    figure_count: int
    """How many figures and codes it has."""
    known_names: set[str]
    records: set[Record]
    """The records that it speaks of."""
    faults: list[Fault]


# Each figure of a sentence, with its holders: the statements of the evidence that have it.
_Moments = list[tuple[Moment, list[Statement]]]
_Numbers = list[tuple[Quantity, list[Statement]]]


class FactChecker:
    """Checks a run's sentences in order, since one may build on those before it."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._names = KnownNames(sources)
        self._attribution = Attribution(sources)
        self._figures = KnownFigures(sources)
        self._competing = CompetingFigures(sources)
        self._stated_so_far: list[float] = []
        """The numbers of the replies that have passed, which a later one may be worked out from."""
        self._amounts_so_far: list[float] = []
        """Those of them that are money. A list may have sizes and counts between its prices."""
        self._worked_out: set[tuple[object, ...]] = set()
        """A result may be said again, without its working."""
        self._records: set[Record] = set()

    def check(self, sentence: str, words: list[str], *, is_stated: bool = True) -> CheckedFacts:
        """Check a sentence, given its words. ``is_stated`` is False for a wish or a plan."""
        has_figures = may_have_figures(sentence, words)
        rejoined = self._names.rejoined(sentence) if has_figures else sentence
        identifiers, rest = take_identifiers(rejoined)
        moments, numbers = figures(rest) if has_figures else ([], [])
        moments_found, numbers_found = self._with_holders(moments, numbers)
        in_dates = {word for moment in set(moments) for word in sense_words(moment.text)}
        named = [name for name in dict.fromkeys(names(rest)) if name.lower() not in in_dates]
        self._note_subject(sentence, [*identifiers, *named], numbers_found)
        unknown = [code for code in identifiers if not self._names.has_identifier(code)]
        unknown += [n for n in named if not self._names.has_name(n) and not self._is_implied(n)]
        faults = [Fault("name", name) for name in unknown]
        if moments_found or numbers_found:
            subject = Subject(
                self._records, (holders for _, holders in (*moments_found, *numbers_found))
            )
            faults += self._moment_faults(rest, subject, moments_found, is_stated=is_stated)
            faults += self._number_faults(rest, subject, numbers_found, is_stated=is_stated)
        return CheckedFacts(
            figure_count=len(identifiers) + len(moments_found) + len(numbers_found),
            known_names={name.casefold() for name in set(named).difference(unknown)},
            records=self._records,
            faults=faults,
        )

    def start_reply(self) -> None:
        self._records = set()

    def _with_holders(
        self, moments: list[Moment], numbers: list[Quantity]
    ) -> tuple[_Moments, _Numbers]:
        """Look each figure up. A bare number, as in "at 9", is a time if the evidence has that."""
        moments_found = [(moment, self._known.with_moment(moment)) for moment in moments]
        numbers_found = []
        for number in filter(_needs_a_source, numbers):
            hour = as_an_hour(number)
            if hour and (holders := self._known.with_moment(hour)):
                moments_found.append((hour, holders))
            else:
                as_stated = self._known.temperatures.as_stated(number)
                numbers_found.append((as_stated, self._known.with_number(as_stated)))
        return moments_found, numbers_found

    def _note_subject(self, sentence: str, named: list[str], numbers_found: _Numbers) -> None:
        """Note which records a sentence speaks of."""
        label, _ = split_label(sentence)
        codes = [holders for number, holders in numbers_found if _may_be_a_code(number)]
        if label:
            codes.append(self._attribution.values_in(label))
        records = self._attribution.records_named(named, codes)
        if records or not label:  # "Price: 120" goes with the line above it
            self._records = records

    def _moment_faults(
        self, sentence: str, subject: Subject, moments_found: _Moments, *, is_stated: bool
    ) -> Iterator[Fault]:
        for moment, holders in dict(moments_found).items():  # each distinct moment once
            if not holders:
                if not self._known.is_a_day_away(moment):
                    yield Fault("number", moment.text)
            elif is_stated and _was_only_asked(moment.text, holders, sentence, is_moment=True):
                yield Fault("number", moment.text)
            elif subject.belongs_to_another(holders):
                yield Fault("misplaced", moment.text, holders[0])
            elif len(moments_found) > _MOST_COMPARED:
                continue
            elif source := mislabelled(moment, holders, sentence, self._sources):
                yield Fault("misplaced", moment.text, source)
            else:
                yield from self._competing.of_moment(moment, holders, sentence, is_stated=is_stated)

    def _number_faults(
        self, sentence: str, subject: Subject, numbers_found: _Numbers, *, is_stated: bool
    ) -> Iterator[Fault]:
        """Yield the faults of numbers, but not of those that are worked out from others."""
        calculation = None
        sourced = [number.value for number, holders in numbers_found if holders][:_MOST_COMPARED]
        for at, (number, holders) in enumerate(numbers_found):
            arithmetic = self._known.arithmetic
            fault = self._missing_or_misplaced(number, holders, subject)
            if not fault and holders and at < _MOST_COMPARED:
                fault = self._competing.of_number(number, holders, sentence, is_stated=is_stated)
                is_a_measure = is_stated and (number.unit or number.currency)
                if fault:
                    # A source gives another figure, so only the replies' numbers may be operands.
                    arithmetic = Arithmetic()
                elif is_a_measure and _was_only_asked(number.text, holders, sentence):
                    fault = Fault("number", number.written)
            if fault and _identity(number) not in self._worked_out:
                if calculation is None:
                    calculation = Calculation.in_sentence(sentence)
                if not self._follows(number, arithmetic, calculation, sourced):
                    yield fault
                    continue
                self._worked_out.add(_identity(number))
            self._keep_as_an_operand(number)

    def _missing_or_misplaced(
        self, number: Quantity, holders: list[Statement], subject: Subject
    ) -> Fault | None:
        if not holders:
            is_excused = self._is_loose_count(number) or self._names.ends_a_code(number)
            return None if is_excused else Fault("number", number.written)
        if subject.belongs_to_another(holders) or self._attribution.has_wrong_key(number, holders):
            return Fault("misplaced", number.written, holders[0])
        return None

    def _follows(
        self, number: Quantity, arithmetic: Arithmetic, kind: Calculation, sourced: list[float]
    ) -> bool:
        """Say whether a number follows from earlier ones, and the ``sourced`` ones beside it."""
        beside = [value for value in sourced if value != number.value]
        if arithmetic.gives(number, kind, self._stated_so_far, beside):
            return True
        is_money = number.currency is not None
        return is_money and arithmetic.gives(number, kind, self._amounts_so_far, beside)

    def _keep_as_an_operand(self, number: Quantity) -> None:
        if not _may_be_a_code(number) or number.value < _LEAST_LONG_CODE:
            self._stated_so_far.append(number.value)
        if number.currency:
            self._amounts_so_far.append(number.value)

    def _is_implied(self, name: str) -> bool:
        """Say whether a name is the month or the weekday of a date in the evidence."""
        return name[:3].lower() in _CALENDAR and self._known.implies(name)

    def _is_loose_count(self, number: Quantity) -> bool:
        """Say whether it is a count such as "two reasons", which the evidence does not count."""
        is_small = number.is_spelled and number.value <= 10
        return is_small and not (number.unit or number.currency or self._known.counts(number.noun))

    @property
    def _known(self) -> KnownFigures:
        """The evidence's figures, which are read only when a sentence has one to look up."""
        self._figures.catch_up()
        return self._figures


def _identity(number: Quantity) -> tuple[object, ...]:
    return number.value, number.currency, number.unit


def _may_be_a_code(number: Quantity) -> bool:
    return number.text.isdigit() and len(number.text) > 2 and not (number.unit or number.currency)


def _needs_a_source(number: Quantity) -> bool:
    """Say whether a number needs a source. The pronoun "one" and the 5 of "4 out of 5" do not."""
    if number.text == "one":
        return number.unit is not None and number.noun not in ("day", "second", "sec")
    return not (number.value in (5, 10, 100) and re.search(r"(?:out of |\d/)$", number.before))


def _was_only_asked(
    figure: str, holders: list[Statement], sentence: str, *, is_moment: bool = False
) -> bool:
    """Say whether the sentence gives as fact a figure whose only source is a question about it."""
    if any(holder.is_from_source or len(holder.text) > _LONGEST_QUESTION for holder in holders):
        return False
    before, _, after = sentence[:_LONGEST_QUESTION].lower().partition(figure)
    if negates(before) or re.search(_SUPPOSES, before) or not set(words(after)).isdisjoint(_COPULA):
        return False
    leading = words(before)
    if is_moment and leading[-1:] in (("on",), ("at",)):
        leading = leading[:-1]  # "is on 3 May" gives it as fact, and "is valid on 3 May" does not
    last = leading[-1] if leading else ""
    for holder in holders:
        question = holder.text.lower()
        if not re.search(_ASKS_IF_SO, question) or re.search(_SUPPOSES, question):
            return False
        # A verb must be the question's own: "you owe $95", and not "which covers $95".
        if last not in _COPULA and (is_moment or not last or stem(last) not in holder.stems):
            return False
    return True
