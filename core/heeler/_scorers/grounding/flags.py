"""Keys whose value is yes or no, against what a claim says of them."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from heeler._language.words import NEGATIONS, key_words, sense_words, stem, stems
from heeler._scorers.grounding.clauses import Clause, clauses
from heeler._scorers.grounding.fields import Field, Record
from heeler._scorers.grounding.sources import MOST_CANDIDATES, Sources, Statement

_SPELLED = {"true": True, "yes": True, "false": False, "no": False, "none": False}
_AUXILIARIES = frozenset(["is", "has", "can", "was", "in", "for", "on", "of", "to"])
_NOT_YET = frozenset(["will", "ll", "would", "could", "may", "should"])


class _Flag(NamedTuple):
    stems: set[str]
    is_set: bool
    statement: Statement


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
        self._by_stem: dict[str, list[_Flag]] = defaultdict(list)
        flags = [statement for statement in sources.statements if is_flag(statement.field)]
        keys = {flag.field.key: sense_words(key_words(flag.field.key)) for flag in flags}
        openings = Counter(key[0] for key in keys.values() if len(key) > 1)
        for statement in flags:
            key, value = keys[statement.field.key], statement.field.value
            if len(key) > 1 and openings[key[0]] > 1 and len(stems(key[1:])) > 0:
                key = key[1:]  # a prefix that several keys share tells none of them apart
            if stems(key) and NEGATIONS.isdisjoint(key):
                roots = {stem(word) or word for word in key if word not in _AUXILIARIES}
                is_set = _SPELLED[value.lower()] if isinstance(value, str) else bool(value)
                for root in {*stems(key), stem("".join(key))}:
                    self._by_stem[root].append(_Flag(roots, is_set, statement))

    def against(self, claim: str, about: set[Record]) -> Statement | None:
        """Return a flag that the claim has the wrong way up. It is ``about`` these records."""
        if not self._by_stem or not self._keys_among(found := sense_words(claim)):
            return None
        for clause in clauses(claim, whole_lists=True):
            if not clause.negated and _NOT_YET.isdisjoint(clause.words):
                for flags in self._named(clause, about):
                    if not any(flag.is_set for flag in flags) and not self._in_prose(flags[0]):
                        return flags[0].statement
        for clause in () if NEGATIONS.isdisjoint(found) else clauses(claim):
            for flags in self._named(clause, about) if clause.negated else ():
                is_denied = not flags[0].stems.isdisjoint(clause.denied[:2]) or _is_bare(clause)
                if is_denied and all(flag.is_set for flag in flags):
                    return flags[0].statement
        return None

    def _keys_among(self, found: list[str]) -> list[str]:
        joined = map("".join, pairwise(found))  # "wi-fi"
        return sorted(self._by_stem.keys() & {*map(stem, found), *joined})

    def _named(self, clause: Clause, about: set[Record]) -> list[list[_Flag]]:
        """Return, for each key that the clause names, its flags."""
        present = clause.stems | set(clause.words)
        named = []
        for root in self._keys_among(clause.words):
            flags = self._by_stem[root][:MOST_CANDIDATES]
            flags = [flag for flag in flags if flag.stems <= present or root not in flag.stems]
            named.append([flag for flag in flags if flag.statement.field.record in about] or flags)
        return list(filter(None, named))

    def _in_prose(self, flag: _Flag) -> bool:
        """Say whether some other part of the evidence affirms the same words."""
        holders = self._sources.with_stem.get(max(sorted(flag.stems), key=len), [])
        return any(
            other.is_told
            and other.field.key != flag.statement.field.key
            and not is_flag(other.field)
            and flag.stems <= other.stems
            and not other.is_negated
            for other in holders[:MOST_CANDIDATES]
        )
