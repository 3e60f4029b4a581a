"""Clauses that the evidence has the other way up: negated, or with an opposite state."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain

from heeler._language import english
from heeler._language.numbers import SPELLED
from heeler._language.verbs import is_participle
from heeler._language.words import NEGATIONS, everyday_stems, name_words, stem, stems
from heeler_toolkit._prose.grounding.attribution import is_a_neighbours
from heeler_toolkit._prose.grounding.clauses import Clause, clauses, with_one_word_for_allowed
from heeler_toolkit._prose.grounding.fields import Record
from heeler_toolkit._prose.grounding.flags import is_flag
from heeler_toolkit._prose.grounding.sources import MOST_CANDIDATES, Sources, Statement

_NOT_YET = frozenset(["be", "to", "can", "will", "ll"])
_KEY_IS_VALUE = r"\b([a-z]+)(?: is| was|:) ([a-z]+)[.!]?$"
_ONE_WORD = r"[A-Za-z][a-z]{2,20}"  # and not a code, which a reply may spell out
_ABLE = frozenset(["can", "cannot", "could"])


class Contradictions:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._clauses: dict[Statement, list[Clause]] = {}
        self._about: set[Record] = set()

    def against(self, claim: str, found: list[str], about: set[Record]) -> Statement | None:
        """Return a statement that contradicts a claim with these words, about these records."""
        self._about = about
        if statement := self._other_value(claim):
            return statement
        if (
            NEGATIONS.isdisjoint(found)
            and _opposites().keys().isdisjoint(found)
            and self._denied.isdisjoint(map(stem, found))
        ):
            return None
        for clause in clauses(claim):
            if statement := self._flipped(clause) or self._opposite_state(clause):
                return statement
        return None

    def _other_value(self, claim: str) -> Statement | None:
        """Find "colour: blue" where the claim gives the colour as red, and no source does."""
        said = re.search(_KEY_IS_VALUE, claim[-80:].lower())
        root = stem(said[2]) if said else ""
        if not said or not root or root in everyday_stems() or is_participle(said[2]):
            return None
        if said[2] in _opposites() or said[2] in SPELLED or self._holders(root):
            return None
        for statement in self._holders(stem(said[1])):
            key, value, *_ = statement.field
            is_one_word = isinstance(value, str) and re.fullmatch(_ONE_WORD, value)
            is_named = is_one_word and stems(name_words(key)) == {stem(said[1])}
            if is_named and not is_flag(statement.field) and value[:3].lower() != said[2][:3]:
                return statement
        return None

    def _flipped(self, claimed: Clause) -> Statement | None:
        """Find nearly the same clause with the other polarity, and none as near that agrees."""
        if not claimed.negated and self._denied.isdisjoint(claimed.stems):
            return None
        if any(is_flag(s.field) for root in claimed.denied for s in self._holders(root)):
            return None  # a flag speaks for this very case, and prose may be about any
        fewest = 1 if "allowed" in claimed.words else min(2, len(claimed.stems))  # or "permitted"
        holders = (self._holders(root) for root in sorted(claimed.stems))
        near = [s for s in dict.fromkeys(chain(*holders)) if len(s.stems & claimed.stems) >= fewest]
        opposed = [
            (len(clause.stems & claimed.stems), statement)
            for statement in near
            if _may_oppose(statement, claimed)
            for clause in self._clauses_of(statement)
            if clause.negated != claimed.negated and _deny_the_same(claimed, clause)
        ]
        if not opposed:
            return None
        # "Cats are allowed" does not outweigh "dogs are not allowed", in a claim about dogs.
        subject = {stem(claimed.words[0])}.intersection(*(s.stems for _, s in opposed))
        shared, agrees = max(
            (len(clause.stems & claimed.stems), clause.negated == claimed.negated)
            for statement in near
            if subject <= statement.stems or not statement.is_prose
            for clause in self._clauses_of(statement)
        )
        return None if agrees else next((s for count, s in opposed if count == shared), None)

    def _opposite_state(self, claimed: Clause) -> Statement | None:
        """Find "pending" where the clause has "approved", and the evidence nowhere does."""
        if claimed.negated or not _NOT_YET.isdisjoint(claimed.words):
            return None
        for word in sorted(_opposites().keys() & claimed.words):
            same, others = _opposites()[word]
            if any(
                synonym in s.vocabulary for synonym in same for s in self._holders(stem(synonym))
            ):
                continue
            for other in others:
                for statement in self._holders(stem(other)):
                    is_value = str(statement.field.value)[:20].lower() == other
                    is_close = 2 * len(statement.stems & claimed.stems) >= len(claimed.stems)
                    affirms = other in statement.vocabulary and not statement.is_negated
                    if affirms and (is_value or is_close) and not _is_a_rule(statement):
                        return statement
        return None

    def _holders(self, root: str) -> list[Statement]:
        return [s for s in self._sources.holders(root) if not is_a_neighbours(s, self._about)]

    def _clauses_of(self, statement: Statement) -> list[Clause]:
        if statement not in self._clauses:
            found = [] if is_flag(statement.field) else list(clauses(statement.text))
            if statement.is_prose:  # a word on its own there is one item of a list
                found = [clause for clause in found if len({*clause.words} - {"or"}) > 1]
            self._clauses[statement] = found[:MOST_CANDIDATES]
        return self._clauses[statement]

    @property
    def _denied(self) -> set[str]:
        return self._sources.gathered(_near_a_negation)


def _near_a_negation(statement: Statement) -> Iterator[str]:
    """Only the stems that stand near a negation can be wrongly affirmed."""
    found = with_one_word_for_allowed(statement.words) if statement.is_negated else []
    for at, word in enumerate(found):
        if word in NEGATIONS:
            yield from stems(found[at : at + 4] if at + 1 < len(found) else found[-3:])


def _is_a_rule(statement: Statement) -> bool:
    """A condition or a heading does not say what is so."""
    return "if" in statement.vocabulary or statement.text.startswith("#")


def _may_oppose(statement: Statement, claimed: Clause) -> bool:
    """A quick test that spares most statements the splitting into clauses."""
    if claimed.negated:
        could = statement.stems >= {*claimed.denied} - {stem("allowed")}  # "can" may stand for it
        # That one order was cancelled does not show that another can be.
        could = could and (statement.is_prose or _ABLE.isdisjoint(claimed.words))
    else:
        could = statement.is_negated
    return could and not _is_a_rule(statement)


def _deny_the_same(claimed: Clause, stated: Clause) -> bool:
    """One clause must lie within the other, and the negation must fall on what they share."""
    shared = claimed.stems & stated.stems
    denial = claimed if claimed.negated else stated
    shorter, longer = sorted([len(claimed.stems), len(stated.stems)])
    return (
        len(shared) == shorter >= min(2, longer)
        and longer <= 2 * shorter
        and not shared.isdisjoint(denial.denied[:1])
        and (not claimed.negated or shared.issuperset(claimed.denied))
    )


@cache
def _opposites() -> dict[str, tuple[list[str], list[str]]]:
    """For each word of a state: the words for the same state, and those for the others."""
    found: dict[str, tuple[list[str], list[str]]] = {}
    for line in english.OPPOSITES.strip().splitlines():
        states = [state.split("/") for state in line.split()]
        for state in states:
            for word in state:
                same, others = found.setdefault(word, ([], []))
                same += state
                others += [other for rest in states if rest is not state for other in rest]
    return found
