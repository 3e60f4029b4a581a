"""The parts of a sentence that the evidence must have exactly: figures, codes and names."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from heeler._language.moments import MONTHS, WEEKDAYS, Moment
from heeler._language.numbers import Quantity
from heeler._language.words import sense_words, stems
from heeler._scorers.grounding.arithmetic import Calculation
from heeler._scorers.grounding.attribution import Attribution, Subject
from heeler._scorers.grounding.claims import Fault
from heeler._scorers.grounding.fields import Record
from heeler._scorers.grounding.figures import KnownFigures, figures, may_have_figures
from heeler._scorers.grounding.names import KnownNames, names, take_identifiers
from heeler._scorers.grounding.sentences import split_label
from heeler._scorers.grounding.sources import Sources, Statement

_MOST_COUNTED = 10
_CALENDAR = frozenset(name[:3] for name in MONTHS + WEEKDAYS)


class Checked(NamedTuple):
    figures: int
    """How many figures and codes the sentence has."""
    known_names: set[str]
    about: set[Record]
    """The records that it speaks of."""
    faults: list[Fault]


class Facts:
    """Checks an answer's sentences in order, since one may build on those before it."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._names = KnownNames(sources)
        self._attribution = Attribution(sources)
        self._shown: list[float] = []
        self._about: set[Record] = set()

    def check(self, sentence: str, found: list[str]) -> Checked:
        """Check a sentence, whose words are ``found``."""
        has_figures = may_have_figures(sentence, found)
        identifiers, rest = take_identifiers(
            self._names.rejoined(sentence) if has_figures else sentence
        )
        moments, numbers = figures(rest) if has_figures else ([], [])
        numbers = [number for number in numbers if _is_a_fact(number)]
        dated = {word for moment in moments for word in sense_words(moment.text)}
        named = [name for name in dict.fromkeys(names(rest)) if name.lower() not in dated]
        about = self._attribution.records_named([*identifiers, *named])
        if about or not split_label(sentence)[0]:  # "Price: 120" goes with the line above it
            self._about = about
        unknown = [code for code in identifiers if not self._names.has_identifier(code)]
        unknown += [n for n in named if not self._names.has_name(n) and not self._is_implied(n)]
        faults = [Fault("name", name) for name in unknown]
        if moments or numbers:
            faults += self._figure_faults(sentence, moments, numbers)
        count = len(identifiers) + len(moments) + len(numbers)
        return Checked(
            count, {name.casefold() for name in {*named} - {*unknown}}, self._about, faults
        )

    def _figure_faults(
        self, sentence: str, moments: list[Moment], numbers: list[Quantity]
    ) -> Iterator[Fault]:
        dated = [(moment, self._known.with_moment(moment)) for moment in moments]
        counted = [(number, self._known.with_number(number)) for number in numbers]
        subject = Subject(self._about, (holders for _, holders in (*dated, *counted)))
        for moment, holders in dated:
            if not holders and not self._known.is_a_day_away(moment):
                yield Fault("number", moment.text)
            elif holders and subject.is_anothers(holders):
                yield Fault("misplaced", moment.text, holders[0])
        calculation = None
        stated = [number.value for number, holders in counted if holders][:_MOST_COUNTED]
        for number, holders in counted:
            fault = None
            if not holders:
                excused = self._is_loose_count(number) or self._names.ends_a_code(number)
                fault = None if excused else Fault("number", number.written)
            elif subject.is_anothers(holders) or self._attribution.has_wrong_key(number, holders):
                fault = Fault("misplaced", number.written, holders[0])
            elif len(numbers) == 1 and (original := self._with_another(number, holders, sentence)):
                fault = Fault("misplaced", number.written, original)
            if fault:
                calculation = calculation or Calculation.in_sentence(sentence)
                if not self._known.arithmetic.gives(number, calculation, self._shown, stated):
                    yield fault
                    continue
            self._shown.append(number.value)

    def _with_another(
        self, number: Quantity, holders: list[Statement], sentence: str
    ) -> Statement | None:
        """Find the same sentence in the evidence, with a different price or measure in it."""
        if not (number.currency or number.unit):
            return None
        same = self._attribution.restated(stems(sense_words(sentence)))
        if not set(holders).isdisjoint(same):
            return None
        return next((s for s in same if s.is_told and self._known.has_like(number, s)), None)

    def _is_implied(self, name: str) -> bool:
        """Reading the evidence's dates is slow, and only a month or a weekday needs them."""
        return name[:3].lower() in _CALENDAR and self._known.implies(name)

    def _is_loose_count(self, number: Quantity) -> bool:
        """Prose may count "two reasons" for itself, unless the evidence has counted them."""
        is_small = number.is_spelled and number.value <= _MOST_COUNTED
        return is_small and not (number.unit or number.currency or self._known.counts(number.noun))

    @cached_property
    def _known(self) -> KnownFigures:
        return KnownFigures(self._sources)


def _is_a_fact(number: Quantity) -> bool:
    """Leave out the pronoun "one", and the top of a scale: "4 out of 5"."""
    if number.text == "one":
        return number.unit is not None and number.noun != "day"
    return not (number.value in (5, 10, 100) and re.search(r"(?:out of |\d/)$", number.before))
