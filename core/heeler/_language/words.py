"""Text as words, stems and negations.

``words`` is the one place that decides where a word ends. Scripts that are written without spaces
have no marked words, so there each character counts as one.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

from heeler._language import english, scripts
from heeler._language.scripts import UNSPACED, is_unspaced
from heeler._language.text import beyond_ascii, folded

Words = tuple[str, ...]

NEGATIONS = frozenset(english.NEGATIONS.split())

_IGNORED = NEGATIONS.union(
    english.FUNCTION_WORDS.split(), english.COURTESIES.split(), scripts.FUNCTION_WORDS.split()
)
_IRREGULAR = dict(pair.split(":") for pair in english.IRREGULAR.split())
_WITHOUT_APOSTROPHE = (
    "dont doesnt didnt isnt wasnt arent havent hasnt cant wont couldnt wouldnt shouldnt"
)
_NEGATING_WORD = "|".join([*sorted(NEGATIONS), *_WITHOUT_APOSTROPHE.split()])
NEGATION = rf"(?!{english.NOT_NEGATING})(?:\b(?:{_NEGATING_WORD})\b|n't\b)"
"""A pattern for one negating word in lower-case text."""
_MAY_NEGATE = rf"(?:{_NEGATING_WORD}|n't)\b"  # far quicker to look for

# A negation that is part of a word, as in "isn't", "non-refundable" and "unavailable".
_NEGATING_AFFIX = (
    r"n't\b|n(?<!\w.)on-?(?=[a-z]{4})|u(?<!\w.)n(?=[a-z]{0,20}able\b|success|paid|confirmed)"
)
# A stem loses up to two endings, so that "approvals" and "approve" have the same stem.
_ENDING = r"(?<=\w{3})(?:ations?|ments?|(?<=[st])ions?|ie[sd]|ings?|e[ds]|ly|(?<![su])s)$"
_SECOND_ENDING = r"(?<=\w{3})(?:(?<=\w{4})(?:ate?|al)|[eyi])$"
_BETWEEN_CAMEL_CASE = r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
# For bytes.translate: each ASCII character that is no letter or digit becomes a space.
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_LONGEST_STEMMED = 30  # letters
_MOST_REMEMBERED = 50_000  # stems


def words(text: str) -> Words:
    """Return the runs of letters and digits, in lower case."""
    text = folded(text)
    if text.isascii() or _are_latin_letters(beyond_ascii(text)):
        # This is several times quicker than the pattern.
        return tuple(text.encode().translate(_SEPARATORS).decode().split())
    return tuple(_word_pattern().findall(text))


def _are_latin_letters(characters: str) -> bool:
    return characters.isalpha() and max(characters) < "\u0250"


@cache
def _word_pattern() -> re.Pattern[str]:
    """The vowel signs of scripts such as Hindi are part of a word, though ``re`` says otherwise."""
    marks = "".join(c for c in map(chr, range(0x300, 0xE00)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W_{UNSPACED}]"
    return re.compile(rf"[{UNSPACED}]|{letter}+(?:[{marks}]+{letter}*)*")


def name_words(name: str) -> Words:
    """Return the words of a name in code: "sendEmail" and "send_email" have the same two."""
    return words(name if name.islower() else re.sub(_BETWEEN_CAMEL_CASE, " ", name))


def sense_words(text: str) -> list[str]:
    """Return the words for comparing what two texts say.

    Each "n't", "non-" and the like becomes "not". Unspaced text becomes overlapping pairs of
    characters, since one character alone says too little.
    """
    text = folded(text)
    if "no" in text or "worry" in text:
        text = re.sub(english.NOT_NEGATING, " ", text)
    if "n't" in text or "non" in text or " un" in text or text.startswith("un"):
        text = text.replace("can't", "cannot").replace("won't", "not")
        text = re.sub(_NEGATING_AFFIX, " not ", text)
    text = text.replace("out of stock", "not in stock")
    if not scripts.has_another_script(text):
        return list(words(text))
    found: list[str] = []
    for stretch in re.findall(rf"[{UNSPACED}]+|[^{UNSPACED}]+", scripts.without_particles(text)):
        found += scripts.character_pairs(stretch) if is_unspaced(stretch) else words(stretch)
    return ["not" if word in scripts.NEGATIONS else word for word in found]


def negates(text: str) -> bool:
    """Say whether a text has a word such as "not" or "don't". "No problem" negates nothing."""
    text = folded(text)
    return re.search(_MAY_NEGATE, text) is not None and re.search(NEGATION, text) is not None


def _stem(word: str) -> str:
    """Strip accents and endings: "booked" is "book". What carries no content gives ""."""
    if word in _IGNORED or word[0].isdigit():
        return ""
    word = word if word.isascii() else scripts.without_prefix(word)
    if not word.isalpha() or len(word) > _LONGEST_STEMMED or is_unspaced(word):
        return word
    if not word.isascii():
        word = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    word = re.sub(_ENDING, "", _IRREGULAR.get(word, word))
    word = re.sub(_SECOND_ENDING, "", word)
    ends_doubled = len(word) > 3 and word[-1] == word[-2]  # as "shipp" does
    return word[:-1] if ends_doubled else word


class _Stems(dict[str, str]):
    """A bounded cache, since every word comes through here and ``lru_cache`` is slower."""

    def __missing__(self, word: str) -> str:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        root = self[word] = _stem(word)
        return root


stem = _Stems().__getitem__


def stems(found: Iterable[str]) -> set[str]:
    """Return the stems of those words that carry content."""
    roots = set(map(stem, found))
    roots.discard("")
    return roots


@lru_cache(maxsize=1024)
def key_words(key: str) -> str:
    """Write a JSON key as words: "inStock" and "in_stock" are both "in stock"."""
    return " ".join(name_words(key))
