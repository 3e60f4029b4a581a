"""Names, codes and addresses in a sentence, and whether the evidence has them."""

import re
from collections.abc import Iterator
from functools import cached_property

from heeler._language import english
from heeler._language.numbers import Quantity
from heeler._language.units import CURRENCIES, UNITS
from heeler._language.words import everyday_stems, reporting_stems, stem
from heeler._scorers.grounding.sentences import split_label
from heeler._scorers.grounding.sources import Sources

_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,8}|https?://[^\s<>\"')\]]+"
_CODE = (
    r"(?a)(?<![A-Za-z\d])(?:[A-Za-z]+\d[A-Za-z\d]*|\d+[A-Z]+\d[A-Z\d]*|\d{1,3}[AC-FHJ]\b|\d{16,})"
)
_IN_A_CODE = r"[0-9](?:(?<=[A-Za-z].)|[A-Z]|[0-9]{15})"
_CAPITALISED = r"[A-ZÀ-Þ\u0410-\u042f](?<![\w'].)[^\W\d_]+\b"
_GLOSSED = r"(?:[ /][A-Z]\w+){0,3} \([A-Z]{2,4}\)"
_TWO_CAPITALS = r"([A-Z])(?<!\w.)[a-z]{0,20}[ .](?=([A-Z]))"
_ABBREVIATION = r"[A-Z](?<!\w.)(?:[A-Z]{2}|(?<=[:,] .)[A-Z])\b"
_NOT_NAMES = frozenset([*CURRENCIES, *UNITS, *english.NOT_NAMES.split()])
_GERMAN = frozenset(["das", "Der", "ein", "eine", "für", "Ihr", "Ihre", "ist", "nicht", "und"])
_OF_A_PLACE = r"(?<=\w{3})(?:[ie]?ans?|ese|ish)$"
_PLACE_ENDINGS = ("", "a", "as", "e", "ea", "ia", "o", "y")
_LONGEST_PART = 64
_ACTS = (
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


def names(sentence: str) -> Iterator[str]:
    """Yield the words that have a capital where prose would not, or that act as a name would."""
    if sentence.startswith("#") or not _GERMAN.isdisjoint(sentence.split()):
        return  # headings, and German, give a capital to any noun
    label, _ = split_label(sentence)
    for match in re.compile(_CAPITALISED).finditer(sentence, len(label)):
        if _is_ordinary(match[0].casefold()):
            continue
        before = sentence[max(match.start() - 4, 0) : match.start()].rstrip()
        after = sentence[match.end() : match.end() + 50]
        if _stands_as_a_name(before, match[0], after):
            yield match[0]


def _is_ordinary(word: str) -> bool:
    root = stem(word)
    return not root or word in _NOT_NAMES or root in everyday_stems() or root in reporting_stems()


def _stands_as_a_name(before: str, word: str, after: str) -> bool:
    if "(" in after and not word.isupper() and re.match(_GLOSSED, after):
        return False  # in "New York (JFK)", the code is what must be known
    if before and before[-1] not in "\"'.!?-•:|":
        return True
    if before.endswith(":") and len(after.split()) <= 2:
        return True
    return re.match(_ACTS, after) is not None and not word.endswith(("s", "ing", "ion", "ly"))


class KnownNames:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def rejoined(self, sentence: str) -> str:
        """Write "FR 8342" as one word if the evidence does."""

        def join(match: re.Match[str]) -> str:
            code = match[1] + match[2]
            return code if code.lower() in self._sources.words else match[0]

        return re.sub(r"([A-Z](?<!\w.)[A-Z]{0,3})[ -](\d{1,12})\b", join, sentence)

    def ends_a_code(self, number: Quantity) -> bool:
        """Allow for "the card ending in 5678"."""
        is_ending = re.search(
            r"\b(?:end(?:s|ing)(?: in| with)?|digits:?) $|[•.]{3} ?$", number.before
        )
        return bool(is_ending) and number.text in self._endings

    def has_identifier(self, identifier: str) -> bool:
        text = identifier.casefold()
        if not text.isalnum():
            return text.rstrip("/") in self._addresses
        return text in self._sources.words or self._has_in_two(text)

    def has_name(self, name: str) -> bool:
        """Allow for "Italian" from "Italy", "EU" from "European Union" and "Denver" from "DEN"."""
        word = name.casefold()
        if stem(word) in self._sources.with_stem:
            return True
        root = re.sub(_OF_A_PLACE, "", word)
        places = [root + ending for ending in _PLACE_ENDINGS] if root != word else []
        if not self._sources.words.isdisjoint(places) or self._has_in_two(word):
            return True
        if sum(map(str.isupper, name)) > 1 and len(name) <= 5:
            return word in self._initials
        rest = range(1, min(len(word), 12))
        short = (word[0] + word[i] + word[j] for i in rest for j in rest if i < j)
        return not self._abbreviations.isdisjoint([*short, *(word[0] + word[i] for i in rest)])

    def _has_in_two(self, word: str) -> bool:
        """Say whether the evidence writes the word in two: "FR 8342", "wi-fi"."""
        known = self._sources.words
        cuts = range(1, min(len(word), _LONGEST_PART))
        return any(word[:at] in known and word[at:] in known for at in cuts) and word in self._pairs

    @cached_property
    def _endings(self) -> set[str]:
        return {word[-length:] for word in self._sources.words for length in (3, 4, 5)}

    @cached_property
    def _addresses(self) -> set[str]:
        found = re.findall(_ADDRESS, self._sources.text.casefold())
        return {address.rstrip(".,;:!?").rstrip("/") for address in found}

    @cached_property
    def _pairs(self) -> set[str]:
        pairs = (zip(s.words, s.words[1:], strict=False) for s in self._sources.statements)
        return {first + second for pair in pairs for first, second in pair}

    @cached_property
    def _initials(self) -> set[str]:
        """Any two words begin with almost any two letters, so two must both be capitals."""
        found = set(map(str.lower, map("".join, re.findall(_TWO_CAPITALS, self._sources.text))))
        for statement in self._sources.statements:
            for kept in (statement.words, [w for w in statement.words if w not in ("of", "and")]):
                letters = "".join(word[0] for word in kept)
                found |= {letters[at : at + n] for n in (3, 4, 5) for at in range(len(letters) - 2)}
        return found

    @cached_property
    def _abbreviations(self) -> set[str]:
        found = re.findall(_ABBREVIATION, self._sources.text)
        return {word for word in map(str.lower, found) if word not in _NOT_NAMES and stem(word)}
