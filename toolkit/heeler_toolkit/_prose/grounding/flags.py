"""Keys whose value is yes or no, against what a claim says of them."""

import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from heeler._language.words import NEGATIONS, key_words, sense_words, stem, stems
from heeler_toolkit._prose.grounding.clauses import Clause, clauses
from heeler_toolkit._prose.grounding.fields import Field, Record
from heeler_toolkit._prose.grounding.sources import Sources, Statement, few

_SPELLED = {"true": True, "yes": True, "false": False, "no": False, "none": False}
_AUXILIARIES = frozenset(["is", "has", "can", "was", "in", "for", "on", "of", "to", "with"])
_OFF = r"(?i)(?:\b(?:is|are|was|been)|:)(?: \w+)? (?:off|disabled|inactive|false)\b"
_WANTING = frozenset(["want", "need", "like", "prefer", "without", "thanks", "please"])
_NOT_YET = frozenset(["will", "ll", "would", "could", "may", "should"])


class _Key:
    """What the evidence says under one key. A value other than yes or no, such as "RGB", is yes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.words = sense_words(key_words(name))
        self.stems: set[str] = set()
        self.is_flag = False
        self._states: dict[Record | None, dict[bool, Statement]] = defaultdict(dict)

    def add(self, statement: Statement) -> None:
        value = statement.field.value
        if isinstance(value, str):
            is_set = _SPELLED.get(value[:6].lower(), not statement.is_negated)
        else:
            is_set = bool(value)
        for record in (None, statement.field.record):
            self._states[record].setdefault(is_set, statement)

    def is_in(self, records: set[Record]) -> bool:
        return not self._states.keys().isdisjoint(records)

    def states(self, about: set[Record]) -> dict[bool, Statement]:
        """Return a statement for each state that it has in these records, or else in any."""
        own = [self._states[record] for record in sorted(about) if record in self._states]
        return dict(ChainMap(*own)) or self._states[None]


def is_flag(field: Field) -> bool:
    value = field.value
    spelled = isinstance(value, str) and value[:6].lower() in _SPELLED
    return bool(field.key) and (spelled or value is None or isinstance(value, bool))


def _is_bare(clause: Clause) -> bool:
    """Say whether it is like "parking is not available", which denies its subject."""
    return stems(["available", "included", "offered", "allowed"]).issuperset(clause.denied)


class Flags:
    """Null counts as no: the evidence gives no ground to affirm such a key."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._keys: dict[str, _Key] = {}
        self._by_stem: dict[str, list[_Key]] = defaultdict(list)
        self._openings: Counter[str] = Counter()
        self._taken = 0

    def _catch_up(self) -> None:
        statements = self._sources.statements[self._taken :]
        self._taken += len(statements)
        new = []
        for statement in statements:
            if not (name := statement.field.key) or isinstance(statement.field.value, dict):
                continue
            key = self._keys.get(name) or self._keys.setdefault(name, _Key(name))
            key.add(statement)
            if not key.is_flag and is_flag(statement.field):
                key.is_flag = True
                new.append(key)
        self._openings.update(key.words[0] for key in new if len(key.words) > 1)
        for key in new:
            named = key.words
            if len(named) > 1 and self._openings[named[0]] > 1 and stems(named[1:]):
                named = named[1:]  # a prefix that several keys share tells none of them apart
            if stems(named) and NEGATIONS.isdisjoint(named):
                key.stems = {stem(word) or word for word in named if word not in _AUXILIARIES}
                for root in {*stems(named), stem("".join(named))}:
                    self._by_stem[root].append(key)

    def against(self, claim: str, about: set[Record]) -> Statement | None:
        """Return a flag that the claim has the wrong way up. It is ``about`` these records."""
        self._catch_up()
        claim = re.sub(_OFF, " not", claim) if self._by_stem else claim
        if not self._by_stem or not self._keys_among(found := sense_words(claim)):
            return None
        for clause in clauses(claim, whole_lists=True):
            if not clause.negated and _NOT_YET.isdisjoint(clause.words):
                for key, states in self._named(clause, about):
                    if True not in states and not self._in_prose(key):
                        return states[False]
        for clause in () if NEGATIONS.isdisjoint(found) else clauses(claim):
            for key, states in self._named(clause, about) if clause.negated else ():
                is_denied = not key.stems.isdisjoint(clause.denied[:2]) or _is_bare(clause)
                if is_denied and False not in states and not self._was_declined(key, about):
                    return states[True]
        return None

    def _keys_among(self, found: list[str]) -> list[str]:
        joined = map("".join, pairwise(found))  # "wi-fi"
        return sorted(self._by_stem.keys() & {*map(stem, found), *joined})

    def _named(
        self, clause: Clause, about: set[Record]
    ) -> Iterator[tuple[_Key, dict[bool, Statement]]]:
        """Yield each key that the clause names, with the states of all that go by that name."""
        present = clause.stems | set(clause.words)
        for root in self._keys_among(clause.words):
            keys = few(self._by_stem[root])
            if keys := [key for key in keys if key.stems <= present or root not in key.stems]:
                yield keys[0], dict(ChainMap(*(key.states(about) for key in keys)))

    def _was_declined(self, key: _Key, about: set[Record]) -> bool:
        """What the user has turned down may be denied of a new order, whatever an old one had."""
        return not key.is_in(about) and any(
            not said.is_told and said.is_negated and not _WANTING.isdisjoint(said.words)
            for said in few(self._sources.with_stem.get(max(sorted(key.stems), key=len), []))
        )

    def _in_prose(self, key: _Key) -> bool:
        """Say whether some other part of the evidence affirms the same words."""
        return any(
            other.field.key != key.name
            and not is_flag(other.field)
            and key.stems <= other.stems
            and not other.is_negated
            for other in self._sources.holders(max(sorted(key.stems), key=len))
        )
