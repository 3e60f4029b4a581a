"""Names, codes and addresses in a sentence, and whether the evidence has them.

A code or an address must match exactly. A name is a word with a capital where prose would have
none, and may be in the evidence in another form, such as "Italy" for "Italian".
"""

import re
from collections.abc import Iterator
from itertools import combinations, pairwise

from heeler._language.numbers import CURRENCIES, UNITS, Quantity
from heeler._language.words import stem
from heeler_toolkit._prose.english.lexicon import everyday_stems
from heeler_toolkit._prose.grounding import vocabulary
from heeler_toolkit._prose.grounding.assertions import split_label
from heeler_toolkit._prose.grounding.novelty import has_another_form, is_foreign
from heeler_toolkit._prose.grounding.sources import SourceIndex, Statement
from heeler_toolkit._prose.grounding.vocabulary import script_of

_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,8}|https?://[^\s<>\"')\]]+"
# Such as "AZ12", "4X4B", the seat "12C", or a very long number.
_CODE = (
    r"(?a)(?<![A-Za-z\d])(?:[A-Za-z]+\d[A-Za-z\d]*|\d+[A-Z]+\d[A-Z\d]*|\d{1,3}[AC-FHJ]\b|\d{16,})"
)
_IN_A_CODE = r"[0-9](?:(?<=[A-Za-z].)|[A-Z]|[0-9]{15})"  # far quicker to look for
# A word that starts with a Latin, Greek or Cyrillic capital.
_CAPITALISED = r"[A-ZÀ-Þ\u0386-\u03a9\u0410-\u042f](?<![\w'].)[^\W\d_]+\b"
_TITLE = r"\b[A-Z][a-z]{1,3}\.$"  # as "Dr." is, if its stop did not end the sentence
# A name that spells out the code after it, as in "New York (JFK)".
_GLOSS = r"(?:[A-Z](?<!\w.)[a-z][\w']{0,20}[ /-]){1,6}\(([A-Z]{2,4})\)"
# The initials of two capitalised words in a row.
_TWO_CAPITALS = r"([A-Z])(?<!\w.)[a-z]{0,20}[ .](?=([A-Z]))"
# Three capitals, or two after a comma or a colon, as in "DEN" or "Denver, CO".
_ABBREVIATION = r"[A-Z](?<!\w.)(?:[A-Z]{2}|(?<=[:,] .)[A-Z])\b"
_NOT_NAMES = frozenset([*CURRENCIES, *UNITS, *vocabulary.NOT_NAMES.split()])
_GERMAN = frozenset(["das", "Der", "ein", "eine", "für", "Ihr", "Ihre", "ist", "nicht", "und"])
# The ending of "Italian" or "Japanese", and what the name of the place may have instead.
_OF_A_PLACE = r"(?<=\w{3})(?:[ie]?ans?|ese|ish)$"
_PLACE_ENDINGS = ("", "a", "as", "e", "ea", "ia", "o", "y")
_LONGEST_PART = 64
# What follows a name that opens a sentence: "Ann has", "Ann sent the".
_DOES_SOMETHING = (
    r"(?:'s| (?:is|was|has|will|said|says|who|[a-z]{3,20}(?:ed|s) (?:the|your|it|an?|on|in|to)))\b"
)


def take_identifiers(sentence: str) -> tuple[list[str], str]:
    """Return a sentence's addresses and codes, which must match exactly, and the rest of it."""
    found = []
    for pattern, sign in ((_ADDRESS, "[@/]"), (_CODE, _IN_A_CODE)):
        if re.search(sign, sentence) and (texts := re.findall(pattern, sentence)):
            found += [text.rstrip(".,;:!?") for text in texts]
            sentence = re.sub(pattern, " _ ", sentence)
    return found, sentence


def without_glosses(sentence: str) -> str:
    """Leave only the code of "New York (JFK)", since that is what a source must have."""
    return re.sub(_GLOSS, r"(\1)", sentence) if "(" in sentence else sentence


def names(sentence: str) -> Iterator[str]:
    """Yield the words that have a capital where prose would not, or that act as a name would."""
    if sentence.startswith("#") or not _GERMAN.isdisjoint(sentence.split()):
        return  # headings, and German, give a capital to any noun
    label, _ = split_label(sentence)
    for match in re.compile(_CAPITALISED).finditer(sentence, len(label)):
        if _is_ordinary(match[0].casefold()):
            continue
        before = sentence[max(match.start() - 6, 0) : match.start()].rstrip()
        after = sentence[match.end() : match.end() + 50]
        is_a_wish = sentence.endswith(("Happy ", "Merry "), 0, match.start())
        if not is_a_wish and _stands_as_a_name(before, match[0], after):
            yield match[0]


def _is_ordinary(word: str) -> bool:
    root = stem(word)
    return (
        not root
        or word in _NOT_NAMES
        or root in everyday_stems()
        or root in vocabulary.REPORTING_STEMS
    )


def _stands_as_a_name(before: str, word: str, after: str) -> bool:
    """Say whether a capitalised word is a name, given the text around it.

    At the start of a sentence any word has a capital, so there the words after it must tell.
    """
    if (before and before[-1] not in "\"'.!?-•:|¡¿«") or re.search(_TITLE, before):
        return True
    if before.endswith(":") and len(after.split()) <= 2:
        return True
    has_a_common_ending = word.endswith(("s", "ing", "ion", "ly"))
    return not has_a_common_ending and re.match(_DOES_SOMETHING, after) is not None


class KnownNames:
    """Looks names and codes up in the sources as they stand."""

    def __init__(self, sources: SourceIndex) -> None:
        self._sources = sources

    def rejoined(self, sentence: str) -> str:
        """Write "FR 8342" as one word if the evidence does."""

        def join(match: re.Match[str]) -> str:
            code = match[1] + match[2]
            return code if code.lower() in self._sources.words else match[0]

        return re.sub(r"([A-Z](?<!\w.)[A-Z]{0,3})[ -](\d{1,12})\b", join, sentence)

    def ends_a_code(self, number: Quantity) -> bool:
        """Say whether a number is the end of a known code, as in "the card ending in 5678"."""
        is_ending = re.search(
            r"\b(?:end(?:s|ing)(?: in| with)?|digits:?) $|[•.]{3} ?$", number.before
        )
        return bool(is_ending) and number.text in self._sources.gathered(_endings)

    def has_identifier(self, identifier: str) -> bool:
        text = identifier.casefold()
        if not text.isalnum():
            return text.rstrip("/") in self._sources.gathered(_addresses)
        return text in self._sources.words or self._has_as_two_words(text)

    def has_name(self, name: str) -> bool:
        """Allow for "Italian" from "Italy", "EU" from "European Union" and "Denver" from "DEN"."""
        word = name.casefold()
        if stem(word) in self._sources.with_stem:
            return True
        if script_of(word) != "LATIN":  # a name takes endings there, or is written in other letters
            return has_another_form(stem(word), self._sources) or is_foreign(word, self._sources)
        root = re.sub(_OF_A_PLACE, "", word)
        places = [root + ending for ending in _PLACE_ENDINGS] if root != word else []
        if not self._sources.words.isdisjoint(places) or self._has_as_two_words(word):
            return True
        if sum(map(str.isupper, name)) > 1 and len(name) <= 5:
            return word in self._sources.gathered(_initials)
        # An abbreviation has the first letter, and then one or two of the others in their order.
        later = word[1:12]
        endings = [*later, *map("".join, combinations(later, 2))]
        known = self._sources.gathered(_abbreviations)
        return any(word[0] + ending in known for ending in endings)

    def _has_as_two_words(self, word: str) -> bool:
        """Say whether the evidence writes the word in two: "FR 8342", "wi-fi"."""
        known = self._sources.words
        cuts = range(1, min(len(word), _LONGEST_PART))
        may_have = any(word[:at] in known and word[at:] in known for at in cuts)
        return may_have and word in self._sources.gathered(_pairs)


def _endings(statement: Statement) -> Iterator[str]:
    return (word[-length:] for word in statement.words for length in (3, 4, 5))


def _addresses(statement: Statement) -> Iterator[str]:
    found = re.findall(_ADDRESS, statement.text.casefold())
    return (address.rstrip(".,;:!?").rstrip("/") for address in found)


def _pairs(statement: Statement) -> Iterator[str]:
    return map("".join, pairwise(statement.words))


def _initials(statement: Statement) -> Iterator[str]:
    """Yield the initials of each run of three to five words, or of two capitalised words."""
    yield from map(str.lower, map("".join, re.findall(_TWO_CAPITALS, statement.text)))
    for kept in (statement.words, [word for word in statement.words if word not in ("of", "and")]):
        letters = "".join(word[0] for word in kept)
        yield from (letters[at : at + n] for n in (3, 4, 5) for at in range(len(letters) - 2))


def _abbreviations(statement: Statement) -> Iterator[str]:
    found = map(str.lower, re.findall(_ABBREVIATION, statement.text))
    return (word for word in found if word not in _NOT_NAMES and stem(word))
