"""A sentence's clauses, and what each denies."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heeler._language.words import NEGATIONS, sense_words, stem, stems

_WIDE = (
    r"[;()]|:(?! (?i:no|none|false|not \w+)\b(?! \w))"  # "Parking: no" is one clause
    r"|\s(?:but|although|though|while|whereas|however|because|which|who|so)\s"
    r"|(?:,| and) (?=(?:it|its|they|there|you|we|is|are|has|have|does|do)\b)"
)
_NARROW = rf"{_WIDE}|,| and "
_ASIDE = r"\((?:[^ ()]{1,40}|[^()]{0,200} or [^()]{0,200})\)"  # a code, or a list of possibilities
_CONDITIONS = frozenset(
    ["if", "unless", "whether", "until", "once", "when", "except", "only", "might", "all", "either"]
)


class Clause(NamedTuple):
    words: list[str]
    stems: set[str]
    negated: bool
    denied: list[str]
    """The stems that follow its negation or, if none does, all of them."""


def clauses(sentence: str, *, whole_lists: bool = False) -> Iterator[Clause]:
    """Yield the clauses that hold outright. ``whole_lists`` keeps "no A, B or C" together."""
    if sentence.endswith("?"):
        return
    sentence = re.sub(_ASIDE, "", sentence) if "(" in sentence else sentence
    for text in re.split(_WIDE if whole_lists else _NARROW, sentence):
        found = with_one_word_for_allowed(sense_words(text))
        if not _CONDITIONS.isdisjoint(found):
            continue
        roots = stems([*found, "allowed"] if "can" in found else found)
        if NEGATIONS.isdisjoint(found):
            yield Clause(found, roots, False, [])
        else:
            at = next(at for at, word in enumerate(found) if word in NEGATIONS)
            denied = [root for root in map(stem, found[at:]) if root]
            yield Clause(found, roots, True, denied or sorted(roots))


def with_one_word_for_allowed(found: list[str]) -> list[str]:
    return ["allowed" if word == "permitted" else word for word in found]
