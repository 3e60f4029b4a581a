"""Where sentences end: at a line's end, or at a stop that closes no abbreviation.

A citation such as "[1]" after a stop stays with its sentence. A caller that knows citations of
other forms replaces their characters with NUL, and asks for ``sentence_ends``.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from heeler._language.text import beyond_ascii

_OTHER_STOPS = "\u3002\uff01\uff1f\u0964\u061f\u06d4"  # of Chinese, Hindi, Arabic and Urdu
# A stop with any closing marks after it, a line break, or the stop of another script.
_STOP = (
    f"[.!?\n{_OTHER_STOPS}]"  # one set of characters comes first, so that re can skip ahead to them
    r"""(?:(?<=[.!?])["')*]{0,3}(?=[\s\0]|$)|(?<=[!?])(?=[^\x00-\x7f])|(?<![.!?]))"""
)
_THAI = "[\u0e01-\u0e4e]"
_STOP_IN_THAI = f"{_STOP}| (?<={_THAI} )(?={_THAI}{{12}})"  # it has a space between sentences
# Abbreviations, by how likely each is to end a sentence.
_NEVER_LAST = re.compile(r"(?i)(?:\b(?:[a-z]\.[a-z]|mrs?|ms|dr|vs|approx)|^\W*\d\d?)\.$")
_SELDOM_LAST = re.compile(
    r"(?i)\b(?:[a-z]|no|inc|ltd|fig|al|pp|etc|jan|feb|aug|sept?|oct|nov|dec)\.$"
)
_IN_A_NAME = re.compile(r"(?<!°)\b(?:[A-Za-z]|St|Jr|Sr|Mt|Inc|Ltd|Gov|Sen|Rep)\.$")
_GOES_ON = re.compile(r" [a-z\d(]")
# The stop of an abbreviation ends the sentence too, as in "the U.S. The next".
_ENDS_IN_INITIALS = re.compile(r"[A-Z]\. (?:The|This|That|These|It|Its|They|We|Our|There)\b")
# A run of citations, once they have been replaced with NUL.
_CITATIONS = re.compile(r"(?:[ (]{0,2}\0++\)?)++\.?(?!\0| [a-z]|,)")
_CITATION_MARK = r"\[\^?\d[\d, -]{0,20}\]"
_LIST_MARK = r"\n[ \t>#*•-]{0,12}\(?\d{1,2}[.)](?=[ *]{1,4}[^\s\d])"


def split_sentences(text: str) -> list[str]:
    """Return a text's sentences, without the marks that number a list."""
    pieces = [text]
    if _may_have_several(text):
        text = re.sub(_LIST_MARK, "\n", f"\n{text}")
        masked = re.sub(_CITATION_MARK, _as_nul, text) if "[" in text else text
        ends = sentence_ends(masked, whole_names=True)
        pieces = [text[start:end] for start, end in pairwise([0, *ends])]
    return [sentence for piece in pieces if (sentence := piece.strip().removeprefix("- "))]


def sentence_ends(text: str, *, whole_names: bool) -> Iterator[int]:
    """Yield the end of each sentence, past the citations that follow its stop.

    "Plan B. Costs rose" and "J. Smith" look alike; ``whole_names`` takes both for a name.
    """
    end = 0
    has_thai = not text.isascii() and re.search(_THAI, beyond_ascii(text))
    for stop in re.finditer(_STOP_IN_THAI if has_thai else _STOP, text):
        if stop.start() < end:
            continue
        before = text[max(end, stop.start() - 12) : stop.end()]
        closes_an_abbreviation = stop[0] == "." and (
            _NEVER_LAST.search(before)
            or (_GOES_ON.match(text, stop.end()) and _SELDOM_LAST.search(before))
            or (whole_names and _IN_A_NAME.search(before))
        )
        if not closes_an_abbreviation or _ENDS_IN_INITIALS.match(text, stop.start() - 1):
            citations = None if stop[0] == "\n" else _CITATIONS.match(text, stop.end())
            end = (citations or stop).end()
            yield end
    yield len(text)


def _may_have_several(text: str) -> bool:
    """Most values in JSON, and many results, have no stop before their last character."""
    if any(map(text[:-1].__contains__, ".!?\n)")):
        return True
    return not text.isascii() and bool(re.search(f"[{_OTHER_STOPS}]|{_THAI}", beyond_ascii(text)))


def _as_nul(mark: re.Match[str]) -> str:
    return "\0" * len(mark[0])
