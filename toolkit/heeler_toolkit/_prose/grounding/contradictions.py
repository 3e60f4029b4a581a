"""Claims that the evidence contradicts.

There are four ways. A *flag*, which is a key whose value is yes or no, says the opposite. A key has
another value, as "colour: blue" against "the colour is red". Nearly the same clause stands in the
evidence with the other polarity. Or the evidence has an opposite state, as "pending" against
"approved".

Only plain assertions are compared. A condition or a question contradicts nothing.
"""

import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

from heeler._language.numbers import SPELLED
from heeler._language.words import NEGATIONS, key_words, name_words, sense_words, stem, stems
from heeler_toolkit._prose.english.lexicon import everyday_stems, is_participle
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.attribution import is_in_another_record
from heeler_toolkit._prose.grounding.sources import (
    MOST_CANDIDATES,
    Field,
    Record,
    SourceIndex,
    Statement,
    first_and_last,
)

_BETWEEN_CLAUSES = (
    r"[;()]|:(?! (?i:no|none|false|not \w+)\b(?! \w))"  # "Parking: no" is one clause
    r"|\s(?:but|although|though|while|whereas|however|because|which|who|so)\s"
    r"|(?:,| and) (?=(?:it|its|they|there|you|we|is|are|has|have|does|do)\b)"
)
_BETWEEN_CLAUSES_OR_ITEMS = rf"{_BETWEEN_CLAUSES}|,| and "
_ASIDE = r"\((?:[^ ()]{1,40}|[^()]{0,200} or [^()]{0,200})\)"  # a code, or a list of possibilities
_CONDITIONS = frozenset(
    ["if", "unless", "whether", "until", "once", "when", "except", "only", "might", "all", "either"]
)
_NOT_YET = frozenset(["be", "to", "can", "will", "ll"])
_HYPOTHETICAL = frozenset(["will", "ll", "would", "could", "may", "should"])
_KEY_IS_VALUE = r"\b([a-z]+)(?: is| was|:) ([a-z]+)[.!]?$"
_ONE_WORD = r"[A-Za-z][a-z]{2,20}"  # and not a code, which a reply may spell out
_ABILITY = frozenset(["can", "cannot", "could"])
_YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False, "none": False}
_AUXILIARIES = frozenset(["is", "has", "can", "was", "in", "for", "on", "of", "to", "with"])
_OFF = r"(?i)(?:\b(?:is|are|was|been)|:)(?: \w+)? (?:off|disabled|inactive|false)\b"
_WANTING = frozenset(["want", "need", "like", "prefer", "without", "thanks", "please"])


class _Clause(NamedTuple):
    """A clause that is neither a condition nor a question."""

    words: list[str]
    stems: set[str]
    negated: bool
    denied: list[str]
    """The stems after its negation, or all its stems if the negation is last."""


class Contradictions:
    """Checks claims against the sources as they stand."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._flags = _Flags(sources)
        self._clauses: dict[Statement, list[_Clause]] = {}
        self._records: set[Record] = set()

    def against(self, claim: str, found: list[str], records: set[Record]) -> Statement | None:
        """Return a statement that contradicts a claim with these words, about these records."""
        self._records = records
        if statement := self._flags.against(claim, records) or self._other_value(claim):
            return statement
        has_polarity = not (NEGATIONS.isdisjoint(found) and _opposites().keys().isdisjoint(found))
        if not has_polarity and self._denied_stems.isdisjoint(map(stem, found)):
            return None  # so most claims need not be split into clauses
        for clause in _split_clauses(claim):
            if statement := self._other_polarity(clause) or self._opposite_state(clause):
                return statement
        return None

    def _other_value(self, claim: str) -> Statement | None:
        """Find "colour: blue" where the claim gives the colour as red, and no source does."""
        said = re.search(_KEY_IS_VALUE, claim[-80:].lower())
        if not said:
            return None
        key, claimed = said.groups()
        root = stem(claimed)
        if not root or root in everyday_stems() or is_participle(claimed):
            return None
        if claimed in _opposites() or claimed in SPELLED or self._holders(root):
            return None
        for statement in self._holders(stem(key)):
            field = statement.field
            is_one_word = isinstance(field.value, str) and re.fullmatch(_ONE_WORD, field.value)
            is_named = is_one_word and stems(name_words(field.key)) == {stem(key)}
            if is_named and not _is_flag(field) and field.value[:3].lower() != claimed[:3]:
                return statement
        return None

    def _other_polarity(self, claimed: _Clause) -> Statement | None:
        """Find nearly the same clause with the other polarity, and none as near that agrees."""
        if not claimed.negated and self._denied_stems.isdisjoint(claimed.stems):
            return None
        if any(_is_flag(s.field) for root in claimed.denied for s in self._holders(root)):
            return None  # a flag speaks for this very case, and prose may be about any
        # A source must share two stems, or one if it may have "permitted" for "allowed".
        fewest = 1 if "allowed" in claimed.words else min(2, len(claimed.stems))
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

    def _opposite_state(self, claimed: _Clause) -> Statement | None:
        """Find "pending" where the clause has "approved", and the evidence nowhere does."""
        if claimed.negated or not _NOT_YET.isdisjoint(claimed.words):
            return None
        for word in sorted(_opposites().keys() & claimed.words):
            same, others = _opposites()[word]
            if any(map(self._has_the_word, same)):
                continue
            for other in others:
                for statement in self._holders(stem(other)):
                    is_value = str(statement.field.value)[:20].lower() == other
                    is_close = 2 * len(statement.stems & claimed.stems) >= len(claimed.stems)
                    affirms = other in statement.vocabulary and not statement.is_negated
                    if affirms and (is_value or is_close) and not _is_a_rule(statement):
                        return statement
        return None

    def _has_the_word(self, word: str) -> bool:
        return any(word in statement.vocabulary for statement in self._holders(stem(word)))

    def _holders(self, root: str) -> list[Statement]:
        """Return the sources' statements with a stem, but not those about another record."""
        return [
            s for s in self._sources.holders(root) if not is_in_another_record(s, self._records)
        ]

    def _clauses_of(self, statement: Statement) -> list[_Clause]:
        if statement not in self._clauses:
            found = [] if _is_flag(statement.field) else list(_split_clauses(statement.text))
            if statement.is_prose:  # a word on its own there is one item of a list
                found = [clause for clause in found if len({*clause.words} - {"or"}) > 1]
            self._clauses[statement] = found[:MOST_CANDIDATES]
        return self._clauses[statement]

    @property
    def _denied_stems(self) -> set[str]:
        return self._sources.gathered(_near_a_negation)


def _near_a_negation(statement: Statement) -> Iterator[str]:
    """Yield the stems near a negation, which are the only ones that can be wrongly affirmed."""
    found = _with_one_word_for_allowed(statement.words) if statement.is_negated else []
    for at, word in enumerate(found):
        if word in NEGATIONS:
            yield from stems(found[at : at + 4] if at + 1 < len(found) else found[-3:])


def _is_a_rule(statement: Statement) -> bool:
    """Say whether a statement is a condition or a heading, and so does not say what is so."""
    return "if" in statement.vocabulary or statement.text.startswith("#")


def _may_oppose(statement: Statement, claimed: _Clause) -> bool:
    """Say whether a statement could oppose a claim, so that most need not be split up."""
    if not claimed.negated:
        return statement.is_negated and not _is_a_rule(statement)
    # That one order was cancelled does not show that another can be.
    if not statement.is_prose and not _ABILITY.isdisjoint(claimed.words):
        return False
    denied = set(claimed.denied) - {stem("allowed")}  # "can" may stand for that
    return denied <= statement.stems and not _is_a_rule(statement)


def _deny_the_same(claimed: _Clause, stated: _Clause) -> bool:
    """Say whether a clause and a negated one are about the same thing.

    The stems of one must lie within the other's, and the negation must fall on what they share.
    """
    shared = claimed.stems & stated.stems
    denial = claimed if claimed.negated else stated
    shorter, longer = sorted([len(claimed.stems), len(stated.stems)])
    is_contained = len(shared) == shorter and shorter >= min(2, longer)
    is_of_like_length = longer <= 2 * shorter
    negates_shared = not shared.isdisjoint(denial.denied[:1])
    denies_only_shared = not claimed.negated or shared.issuperset(claimed.denied)
    return is_contained and is_of_like_length and negates_shared and denies_only_shared


@cache
def _opposites() -> dict[str, tuple[list[str], list[str]]]:
    """For each word of a state: the words for the same state, and those for the others."""
    found: dict[str, tuple[list[str], list[str]]] = {}
    for line in vocabulary.OPPOSITES.strip().splitlines():
        states = [state.split("/") for state in line.split()]
        for state in states:
            for word in state:
                same, others = found.setdefault(word, ([], []))
                same += state
                others += [other for rest in states if rest is not state for other in rest]
    return found


class _Key:
    """What the evidence says under one key. A value other than yes or no, such as "RGB", is yes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.words = sense_words(key_words(name))
        self.stems: set[str] = set()
        self.is_flag = False
        self._states: dict[Record | None, dict[bool, Statement]] = defaultdict(dict)

    @property
    def longest_stem(self) -> str:
        return max(sorted(self.stems), key=len)

    def add(self, statement: Statement) -> None:
        value = statement.field.value
        if isinstance(value, str):
            is_set = _YES_OR_NO.get(value[:6].lower(), not statement.is_negated)
        else:
            is_set = bool(value)
        for record in (None, statement.field.record):
            self._states[record].setdefault(is_set, statement)

    def is_in(self, records: set[Record]) -> bool:
        return not self._states.keys().isdisjoint(records)

    def states(self, records: set[Record]) -> dict[bool, Statement]:
        """Return a statement for each state that it has in these records, or else in any."""
        own = [self._states[record] for record in sorted(records) if record in self._states]
        return dict(ChainMap(*own)) or self._states[None]


class _Flags:
    """The keys whose value is yes or no. Null counts as no, since it affirms nothing."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources
        self._keys: dict[str, _Key] = {}
        self._by_stem: dict[str, list[_Key]] = defaultdict(list)
        self._first_words: Counter[str] = Counter()
        self._statements_read = 0

    def _catch_up(self) -> None:
        """Index the keys of the statements that have come since the last time."""
        statements = self._sources.statements[self._statements_read :]
        self._statements_read += len(statements)
        new = []
        for statement in statements:
            name = statement.field.key
            if not name or isinstance(statement.field.value, dict):
                continue
            if name not in self._keys:
                self._keys[name] = _Key(name)
            key = self._keys[name]
            key.add(statement)
            if not key.is_flag and _is_flag(statement.field):
                key.is_flag = True
                new.append(key)
        self._first_words.update(key.words[0] for key in new if len(key.words) > 1)
        for key in new:
            named = key.words
            if len(named) > 1 and self._first_words[named[0]] > 1 and stems(named[1:]):
                named = named[1:]  # a prefix that several keys share tells none of them apart
            if stems(named) and NEGATIONS.isdisjoint(named):
                key.stems = {stem(word) or word for word in named if word not in _AUXILIARIES}
                for root in {*stems(named), stem("".join(named))}:
                    self._by_stem[root].append(key)

    def against(self, claim: str, records: set[Record]) -> Statement | None:
        """Return a flag that says the opposite of a claim about these records."""
        self._catch_up()
        if not self._by_stem:
            return None
        claim = re.sub(_OFF, " not", claim)
        found = sense_words(claim)
        if not self._keys_among(found):
            return None
        if statement := self._wrongly_affirmed(claim, records):
            return statement
        return None if NEGATIONS.isdisjoint(found) else self._wrongly_denied(claim, records)

    def _wrongly_affirmed(self, claim: str, records: set[Record]) -> Statement | None:
        for clause in _split_clauses(claim, whole_lists=True):
            if not clause.negated and _HYPOTHETICAL.isdisjoint(clause.words):
                for key, states in self._named(clause, records):
                    if True not in states and not self._is_affirmed_elsewhere(key):
                        return states[False]
        return None

    def _wrongly_denied(self, claim: str, records: set[Record]) -> Statement | None:
        for clause in _split_clauses(claim):
            if clause.negated:
                for key, states in self._named(clause, records):
                    is_denied = not key.stems.isdisjoint(clause.denied[:2]) or _denies_its_subject(
                        clause
                    )
                    if is_denied and False not in states and not self._was_declined(key, records):
                        return states[True]
        return None

    def _keys_among(self, found: list[str]) -> list[str]:
        joined = map("".join, pairwise(found))  # "wi-fi"
        return sorted(self._by_stem.keys() & {*map(stem, found), *joined})

    def _named(
        self, clause: _Clause, records: set[Record]
    ) -> Iterator[tuple[_Key, dict[bool, Statement]]]:
        """Yield each key that the clause names, with the states of all that go by that name."""
        present = clause.stems | set(clause.words)
        for root in self._keys_among(clause.words):
            keys = first_and_last(self._by_stem[root])
            keys = [key for key in keys if key.stems <= present or root not in key.stems]
            if keys:
                yield keys[0], dict(ChainMap(*(key.states(records) for key in keys)))

    def _was_declined(self, key: _Key, records: set[Record]) -> bool:
        """Say whether the user turned a thing down, so that an old order's flag does not apply."""
        return not key.is_in(records) and any(
            not said.is_from_source and said.is_negated and not _WANTING.isdisjoint(said.words)
            for said in first_and_last(self._sources.with_stem.get(key.longest_stem, []))
        )

    def _is_affirmed_elsewhere(self, key: _Key) -> bool:
        """Say whether some other part of the evidence affirms the same words."""
        return any(
            other.field.key != key.name
            and not _is_flag(other.field)
            and key.stems <= other.stems
            and not other.is_negated
            for other in self._sources.holders(key.longest_stem)
        )


def _is_flag(field: Field) -> bool:
    value = field.value
    spelled = isinstance(value, str) and value[:6].lower() in _YES_OR_NO
    return bool(field.key) and (spelled or value is None or isinstance(value, bool))


def _denies_its_subject(clause: _Clause) -> bool:
    """Say whether it is like "parking is not available", which denies its subject."""
    return stems(["available", "included", "offered", "allowed"]).issuperset(clause.denied)


def _split_clauses(sentence: str, *, whole_lists: bool = False) -> Iterator[_Clause]:
    """Yield the clauses that assert plainly. ``whole_lists`` keeps "no A, B or C" together."""
    if sentence.endswith("?"):
        return
    if "(" in sentence:
        sentence = re.sub(_ASIDE, "", sentence)
    for text in re.split(_BETWEEN_CLAUSES if whole_lists else _BETWEEN_CLAUSES_OR_ITEMS, sentence):
        found = _with_one_word_for_allowed(sense_words(text))
        if not _CONDITIONS.isdisjoint(found):
            continue
        roots = stems([*found, "allowed"] if "can" in found else found)
        if NEGATIONS.isdisjoint(found):
            yield _Clause(found, roots, negated=False, denied=[])
        else:
            at = next(at for at, word in enumerate(found) if word in NEGATIONS)
            denied = [root for root in map(stem, found[at:]) if root]
            yield _Clause(found, roots, negated=True, denied=denied or sorted(roots))


def _with_one_word_for_allowed(found: list[str]) -> list[str]:
    return ["allowed" if word == "permitted" else word for word in found]
