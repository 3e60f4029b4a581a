"""A date or a time that is given under its neighbour's label, such as check-out for check-in."""

import re
from itertools import pairwise

from heeler._language.words import negates, stem, stems, words
from heeler_toolkit._prose.english.moments import Day, Moment
from heeler_toolkit._prose.grounding.figures import moments_like
from heeler_toolkit._prose.grounding.rivals import with_synonyms
from heeler_toolkit._prose.grounding.sources import Sources, Statement

_LABEL = (
    r"\b(?!time|date)(?P<word>[a-z]+)(?:[ -](?P<particle>in|out|up|off))?"
    r"(?: (?:time|date|is|are|was|will|be|at|on))*:? $"
)
_LONGEST = 400  # characters of a sentence


def mislabelled(
    moment: Moment, holders: list[Statement], sentence: str, sources: Sources
) -> Statement | None:
    """Find another date or time under the word that leads up to this one in the sentence.

    It must stand beside this one, in one sentence of the evidence or in one record.
    """
    text = sentence[:_LONGEST].lower()
    label = _label_of(moment, text)
    if not label or negates(text) or not all(holder.is_told for holder in holders):
        return None
    found = words(next((part for part in text.split(" and ") if moment.text in part), text))
    named = with_synonyms(stems(found)) | {" ".join(pair) for pair in pairwise(found)}
    for holder in holders:
        own = [name for name, is_it in _labels_in(holder, moment) if is_it]
        if not own or any(not name or name in named for name in own):
            return None
    word, *particle = label.split()
    for statement in sources.holders(stem(word) if particle else word):
        is_beside = any(_are_side_by_side(statement, holder) for holder in holders)
        if is_beside and (label, False) in _labels_in(statement, moment):
            return statement
    return None


def _label_of(moment: Moment, text: str) -> str:
    """Return the stem of "opens" in "opens at 9 am", or "check in" for "check-in time: 3 pm"."""
    found = re.search(_LABEL, text[: max(text.find(moment.text), 0)][-80:])
    if not found or not stem(found["word"]) or moment.text.startswith(("until", "till")):
        return ""
    return f"{found['word']} {found['particle']}" if found["particle"] else stem(found["word"])


def _labels_in(statement: Statement, moment: Moment) -> list[tuple[str, bool]]:
    """Return the label of each like moment in a statement, and whether it is this moment."""
    text = statement.text[:_LONGEST].lower()
    others = moments_like(moment, text)
    return [(_label_of(other, text), _may_be_one(other, moment)) for other in others]


def _may_be_one(stated: Moment, claimed: Moment) -> bool:
    """The claim may leave out the year."""
    days = [day._replace(year=None) for day in stated.readings if isinstance(day, Day)]
    return not {*stated.readings, *days}.isdisjoint(claimed.readings)


def _are_side_by_side(one: Statement, other: Statement) -> bool:
    if one.is_prose or other.is_prose:
        return one is other
    is_one_record = (one.field.record, one.field.parent) == (other.field.record, other.field.parent)
    return one.given is other.given and is_one_record
