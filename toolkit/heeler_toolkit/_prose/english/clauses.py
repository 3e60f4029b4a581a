"""A message as sentences and clauses, each of which has one verb to read.

The other modules here match patterns against one clause at a time, so that the "not" of "I booked
the flight but not the hotel" denies only the hotel.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from textwrap import wrap

from heeler._language.text import canonical
from heeler._language.verbs import is_listed, senses_in
from heeler._language.words import stem, words
from heeler_toolkit._prose.english import lexicon
from heeler_toolkit._prose.english.lexicon import everyday_stems, is_participle
from heeler_toolkit._prose.sentences import split_sentences

AUXILIARY = (
    r"(?:\b(?:am|is|are|was|were|ha(?:s|ve|d)|will|would|can(?:not)?|could|shall|should|may|might"
    r"|must|do|does|did|won)(?:n?'t)?\b|'(?:ve|ll|d|m|re)\b|\b(?:it|that|there|here)'s\b)"
)
ADVERB = r"(?:[a-z]{2,20}ly|now|just|also|then|already|all|both|first|since)"

_CODE_OR_QUOTED_LINE = r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)|^[ \t]*>[^\n]*"
_EMPHASIS = r"[*`]+|(?<!\w)_+|_+(?!\w)"
_LINK = r"(?:and|but|so|because|which|although|though|while|however)"
_BOUNDARY = rf"([;:()\u2014]| - |,? (?={_LINK} )|, )"
_LONGEST_CLAUSE = 800  # characters; text that runs on is read in pieces, to keep the time linear
# Only these words of two letters count as English. The rest are words of other languages too.
_SHORT_WORDS = frozenset({"it", "is", "my", "of", "if", "we", "up"})


@lru_cache(maxsize=32)  # each reply is read for several things in a row
def spoken_sentences(text: str) -> Sequence[str]:
    """Return what a speaker says in their own voice: no code, quoted lines or emphasis."""
    text = canonical(text)
    if "```" in text or ">" in text:
        text = re.sub(_CODE_OR_QUOTED_LINE, "\n", text)
    if "*" in text or "`" in text or "_" in text:
        text = re.sub(_EMPHASIS, "", text)
    return tuple(" ".join(sentence.split()) for sentence in split_sentences(text))


def clauses_of(sentence: str) -> list[str]:
    """Split a sentence where a new verb starts. A list such as "A, B and C" stays in its clause."""
    first, *rest = re.split(_BOUNDARY, sentence)
    found = [first]
    for boundary, part in zip(rest[::2], rest[1::2], strict=True):
        if len(found[-1]) < _LONGEST_CLAUSE and _continues(found[-1], boundary, part):
            found[-1] += boundary + part
        else:
            found.append(part.strip())
    if len(sentence) > _LONGEST_CLAUSE:
        wrapped = (wrap(clause, _LONGEST_CLAUSE, break_on_hyphens=False) for clause in found)
        found = [piece for pieces in wrapped for piece in pieces]
    return list(filter(None, found))


def is_english(text: str) -> bool:
    """Say whether a quarter of the words are common English ones, so that rules can read it."""
    found = [word for word in words(text) if word.isalpha()]
    found = [word for word in found if len(word) > 2 or word in _SHORT_WORDS or not word.isascii()]
    return 4 * sum(map(_is_common, found)) >= len(found)


def first_word(text: str) -> str:
    """Return a text's first word in lower case, or "" if it has none."""
    found = words(text)
    return found[0] if found else ""


def _continues(clause: str, boundary: str, part: str) -> bool:
    """Say whether the part after a boundary still belongs to the clause before it."""
    if boundary in ("(", ")") or clause.count("(") > clause.count(")"):
        return True
    if boundary == " " and re.match("and (?!I |we )", part) and not _has_verb(clause):
        return True  # "Your flight and your hotel have been booked"
    is_an_item = part.startswith("and ") or (boundary == ", " and not re.match(f"{_LINK} ", part))
    return is_an_item and not _has_verb(part)


def _has_verb(part: str) -> bool:
    text = part.lower().strip()
    if re.search(rf"{AUXILIARY}|\b(?:i|we)\b", text):
        return True
    opening = re.sub(rf"^(?:(?:{_LINK}|{ADVERB}|please) )*", "", text)
    first = first_word(opening)
    names_a_record = re.match(r"\w+ #?\w*\d", opening)  # as "order 1042" does
    return is_participle(first) or (bool(senses_in(first)) and not names_a_record)


def _is_common(word: str) -> bool:
    """Say whether a word is a common English one.

    A stem counts only under an English ending, or the German "bitte" would be "bit".
    """
    if not stem(word) or is_listed(word) or word in _everyday_words():
        return True
    has_an_ending = word.endswith(("s", "ing", "ion", "ment", "ly")) or is_participle(word)
    return has_an_ending and (stem(word) in everyday_stems() or bool(senses_in(word)))


@cache
def _everyday_words() -> frozenset[str]:
    return frozenset(lexicon.EVERYDAY.split())
