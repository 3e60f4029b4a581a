"""Text as words and stems. Text without spaces is read as overlapping pairs of characters."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

from heeler._scorers.grounding import english

NEGATIONS = frozenset(english.NEGATIONS.split())
_IGNORED = frozenset(f"{english.FUNCTION_WORDS} {english.COURTESIES}".split()) | NEGATIONS
_IRREGULAR = dict(pair.split(":") for pair in english.IRREGULAR.split())
_UNSPACED = "\u0e00-\u0e7f\u30a0-\u30ff\u3400-\u9fff\uac00-\ud7af"
_PARTICLES = "[\u3040-\u309f的了是在和您你我吗呢吧为]"
# Here and elsewhere "u(?<!\w.)" is "\bu", which is slower: re skips ahead only to a character.
_NEGATING = (
    r"n't\b|n(?<!\w.)on-?(?=[a-z]{4})|u(?<!\w.)n(?=[a-z]{0,20}able\b|success|paid|confirmed)"
)
_NEGATING_UNSPACED = "不(?![过過错錯同少仅])|没有?|沒有?|[无無]法?|未(?![来來])|ません|ない"
_ENDING = r"(?<=\w{3})(?:ations?|ments?|(?<=[st])ions?|ie[sd]|ings?|e[ds]|ly|(?<![su])s)$"
_SEPARATORS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
_LONGEST_STEMMED, _MOST_REMEMBERED = 30, 50_000


def words(text: str) -> list[str]:
    """Return the words in lower case, with "not" for each "n't", "non-" and the like."""
    text = text.casefold()
    if "n't" in text or "non" in text or " un" in text or text.startswith("un"):
        text = re.sub(_NEGATING, " not ", text.replace("can't", "cannot").replace("won't", "not"))
    text = text.replace("out of stock", "not in stock")
    if text.isascii():
        return text.encode().translate(_SEPARATORS).decode().split()
    text = re.sub(_PARTICLES, " ", re.sub(_NEGATING_UNSPACED, " not ", text))
    found = []
    for run, word in re.findall(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)", text):
        found += [word] if word else [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
    return found


def _stem(word: str) -> str:
    """Strip accents and endings: "booked" is "book". What carries no content gives ""."""
    if word in _IGNORED or word[0].isdigit():
        return ""
    if not word.isalpha() or len(word) > _LONGEST_STEMMED or is_unspaced(word):
        return word
    if not word.isascii():
        word = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    word = re.sub(_ENDING, "", _IRREGULAR.get(word, word))
    word = re.sub(r"(?<=\w{3})(?:(?<=\w{4})(?:ate?|al)|[eyi])$", "", word)
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


class _Stems(dict[str, str]):
    """Every word comes through here, and ``lru_cache`` takes half as long again."""

    def __missing__(self, word: str) -> str:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        root = self[word] = _stem(word)
        return root


stem = _Stems().__getitem__


def stems(found: Iterable[str]) -> set[str]:
    roots = set(map(stem, found))
    roots.discard("")
    return roots


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{_UNSPACED}]", word) is not None


@lru_cache(maxsize=1024)
def key_words(key: str) -> str:
    """Write a JSON key as words: "inStock" and "in_stock" are both "in stock"."""
    return re.sub("(?<=[a-z])(?=[A-Z])|_", " ", key).lower()


@cache
def everyday_stems() -> set[str]:
    return stems(english.EVERYDAY.split())


@cache
def reporting_stems() -> set[str]:
    return stems(english.REPORTING.split())
