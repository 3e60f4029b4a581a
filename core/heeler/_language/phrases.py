"""Finding a phrase in a text, as a reader would.

A phrase that is required must be there as whole words, though its last word may have a regular
ending (``contains``). A phrase that is forbidden is found anywhere (``find``). So a doubtful match
never earns a pass.

Both see through case, spacing, Markdown emphasis and thousands marks. In both, a number matches
only as a whole and with its sign: "12%" is not in "112%", "1.12%" or "-12%", and "$120" is not in
"$120.50" or "-$120", though it is in "$120.00".
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from heeler._language.marks import blanked, search_despite_marks
from heeler._language.numbers import (
    CURRENCY_SIGN,
    MINUS,
    has_thousands_marks,
    plain_numbers,
    quantities,
)
from heeler._language.text import (
    folded,
    normalise,
    searchable_texts,
    with_context,
    without_emphasis,
)
from heeler._language.words import Words, name_words, negates, sense_words, words

_DIGITS = r"(\d+(?:\.\d+)*)"
_CONTEXT = 12  # characters on each side of a match that show whether it is a whole word


def find(needle: str, value: Any, *, case_sensitive: bool = False) -> bool:
    """Say whether ``needle`` is anywhere in a text, or in any text inside a structure or JSON."""
    return search_despite_marks(
        lambda text: any(_anywhere(needle, text, case_sensitive)), needle, searchable_texts(value)
    )


def contains(needle: str, value: Any, *, case_sensitive: bool = False, prose: bool = False) -> bool:
    """Say whether a text, or any text inside a structure or JSON, has ``needle`` as whole words.

    A value may be a name in code, so "timeout" is in "ReadTimeoutError" and "AZ" in "AZ12". In
    ``prose`` each of those is one word, as "JavaScript" is.
    """

    def is_in(text: str) -> bool:
        spellings = (needle, *_changed_endings(needle))
        matches = (m for spelling in spellings for m in _matches(spelling, text, case_sensitive))
        return any(_is_whole(match, prose) for match in matches)

    return search_despite_marks(is_in, needle, searchable_texts(value))


def find_inside_numbers(needle: str, value: Any, *, case_sensitive: bool = False) -> bool:
    """Find as ``find`` does, but "12" in "112" too."""
    wanted = normalise(needle, case_sensitive=case_sensitive)
    for text in searchable_texts(value):
        written = normalise(blanked(text), case_sensitive=case_sensitive)
        if wanted in written or plain_numbers(wanted) in plain_numbers(without_emphasis(written)):
            return True
    return find(needle, value, case_sensitive=case_sensitive)


def excerpt(needle: str, text: str) -> str:
    """Return the words around the first place where ``text`` holds ``needle``, as it has them."""
    shown = normalise(text, case_sensitive=True)
    matches = list(_anywhere(needle, text, case_sensitive=False))
    if not matches:
        return shown
    match = next((match for match in matches if _is_whole(match, prose=True)), matches[0])
    # The searched text lacks some punctuation of the shown one, so count letters and digits.
    offsets = [index for index, character in enumerate(shown) if character.isalnum()]
    offsets.append(len(shown))

    def in_shown(index: int) -> int:
        return offsets[min(sum(map(str.isalnum, match.text[:index])), len(offsets) - 1)]

    return with_context(shown, in_shown(match.start), in_shown(match.end))


class _Match(NamedTuple):
    """Where a phrase stands in the text as it was searched, which keeps its case if it can."""

    text: str
    start: int
    end: int


class _Phrase(NamedTuple):
    """A needle, made ready to search for. See ``plain_numbers`` for the two ways to read it."""

    cautious: re.Pattern[str]
    bold: re.Pattern[str]
    letters: str
    """Its longest run of letters, whose absence rules a text out at little cost."""
    has_digits: bool
    has_emphasis: bool
    """The needle has Markdown's marks, as "*.py" does, so they are not dropped from the text."""


def _anywhere(needle: str, text: str, case_sensitive: bool) -> Iterator[_Match]:
    """Yield every match, even inside a word.

    A changed ending counts only as a whole word, or "rate" would be found in "frustrating".
    """
    yield from _matches(needle, text, case_sensitive)
    for changed in _changed_endings(needle):
        for match in _matches(changed, text, case_sensitive):
            if _is_whole(match, prose=False):
                yield match


def _matches(needle: str, text: str, case_sensitive: bool) -> Iterator[_Match]:
    phrase = _phrase(needle, case_sensitive)
    text = normalise(text, case_sensitive=True)
    if not phrase.has_emphasis:
        text = without_emphasis(text)
    if phrase.letters not in (text if case_sensitive else folded(text)):
        return
    spellings = [(phrase.cautious, plain_numbers(text) if phrase.has_digits else text)]
    if phrase.has_digits and (phrase.cautious != phrase.bold or has_thousands_marks(text)):
        spellings.append((phrase.bold, plain_numbers(text, boldly=True)))
    for pattern, cased in spellings:
        searched = cased if case_sensitive else _in_lower_case(cased)
        match = pattern.search(searched)
        while match and match[0]:
            yield _Match(cased if len(cased) == len(searched) else searched, *match.span())
            match = pattern.search(searched, match.start() + 1)


def _in_lower_case(text: str) -> str:
    """Fold the case, but keep ``MINUS``, which ``folded`` would turn into a hyphen."""
    return MINUS.join(map(folded, text.split(MINUS)))


@lru_cache(maxsize=1024)
def _phrase(needle: str, case_sensitive: bool) -> _Phrase:
    written = normalise(needle, case_sensitive=True)

    def pattern(boldly: bool) -> re.Pattern[str]:
        plain = plain_numbers(written, boldly=boldly)
        return re.compile(_pattern(plain if case_sensitive else _in_lower_case(plain)))

    letters = re.findall(r"[^\W\d_]+", written if case_sensitive else folded(written))
    return _Phrase(
        cautious=pattern(boldly=False),
        bold=pattern(boldly=True),
        letters=max(letters, key=len, default=""),
        has_digits=re.search(_DIGITS, written) is not None,
        has_emphasis=without_emphasis(written) != written,
    )


def _pattern(needle: str) -> str:
    """Match a needle whose numbers are plain, but not as part of a longer number."""
    parts = re.split(_DIGITS, needle)
    pattern = re.escape(parts[0])
    for before, digits, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        if digits.count(".") == 1 and re.search(CURRENCY_SIGN, before[-2:] + after[:2]):
            digits = digits.rstrip("0").rstrip(".")  # $3.10 is $3.1, but version 3.10 is not 3.1
        # Trailing zeros change no value: "120" is in "120.00", and "4.2" is in "4.20".
        zeros = {0: r"(?:\.0+)?", 1: "0*"}.get(digits.count("."), "")
        pattern += re.escape(digits) + zeros + re.escape(after)
    if needle[:1].isdecimal():  # it may not follow a digit, a minus or a decimal point
        pattern = rf"(?<![\d{MINUS}])(?<!\d\.)(?<!(?<![\w.)\]])\.){pattern}"
    if needle[-1:].isdecimal():
        pattern += r"(?!\.?\d)"
    # Between short runs of digits a comma may be a decimal point. Beside a long one it is not.
    if re.match(r"\d{1,3}(?!\d)", needle):
        pattern = rf"(?<!\d,){pattern}"
    if re.search(r"(?<![\d.])\d{1,3}\Z", needle):
        pattern += r"(?!,\d)"
    if needle.startswith(MINUS):  # "-1042" may be the end of a code
        return rf"(?:{MINUS}|(?<!\d)-){pattern.replace(MINUS, '', 1)}"
    return pattern


def _is_whole(match: _Match, prose: bool) -> bool:
    """Say whether a match is of whole words, though the last may have a regular ending."""
    text, start, end = match
    found = text[start:end]
    before = text[max(start - _CONTEXT, 0) : start]
    after = text[end : end + _CONTEXT]
    split = words if prose else name_words
    starts_inside = _runs_on(before, found, split)
    if starts_inside and not _is_next_part(before[-1], found[0], split(found)[:1]):
        return False
    if _is_negated(before, found, after, split):
        return False
    if not _runs_on(found, after, split):
        return not _is_scaled(found, after)
    last = split(found)[-1]
    if last.isalpha() and not after[0].isdecimal():
        return _is_inflection(last, split(found[-len(last) :] + after)[0])
    if starts_inside and len(split(found)) == 1:  # the middle of a code, as "42" is of "a42f9"
        return False
    is_part = _is_next_part(found[-1], after[0], (last,)) and not (prose and last.isalpha())
    return is_part and not _is_scaled(found, after)


def _runs_on(left: str, right: str, split: Callable[[str], Words]) -> bool:
    """Say whether the last word of one text goes on in the next."""
    if not left or not right or left[-1] == " " or right[0] in " .,":
        return False
    left = left[-_CONTEXT:]
    right = right[:_CONTEXT]
    return split(left + right) != split(left) + split(right)


def _is_next_part(left: str, right: str, own_word: Words) -> bool:
    """Say whether letters meet digits here, as in "5kg". A code such as "AZ1" cannot go on."""
    is_code = not all(word.isalpha() or word.isdecimal() for word in own_word)
    return left.isdecimal() != right.isdecimal() and not is_code


def _is_negated(before: str, found: str, after: str, split: Callable[[str], Words]) -> bool:
    """Say whether a negation is joined to it: "non-refundable", "not_eligible", "can't"."""
    if after[:2].lower() == "'t" and found[-1] in "nN":
        return True
    if not found[0].isalpha() or not (before[-1:].isalpha() or before[-1:] in ("-", "_")):
        return False
    prefix = "".join(split(before)[-1:])
    # The "no" of "order_no_AB" and of "no-fee account" leaves what follows it as it is.
    return prefix != "no" and (negates(prefix) or sense_words(f"{prefix}-word")[0] == "not")


def _is_scaled(found: str, after: str) -> bool:
    """Say whether an amount is only the start of a larger one, as "$5" is of "$5 million"."""
    if not found[-1].isdecimal() or not re.search(rf"{CURRENCY_SIGN} ?{MINUS}?[\d.]+\Z", found):
        return False
    amount = next(quantities(f"1{after.lower()}"))
    return amount.text != "1" and amount.value >= 100


@lru_cache(maxsize=1024)
def _changed_endings(needle: str) -> tuple[str, ...]:
    """Return the regular forms that change a needle's last letter: "policies", "closing"."""
    if re.search(r"(?i)[a-z]{2}[b-df-hj-np-tv-z]y\Z", needle):
        return f"{needle[:-1]}ies", f"{needle[:-1]}ied"
    if re.search(r"(?i)[a-z]{2}[b-df-hj-np-z]e\Z", needle):
        return (f"{needle[:-1]}ing",)
    return ()


def _is_inflection(base: str, word: str) -> bool:
    """Say whether ``word`` is ``base`` with a regular ending.

    A stem will not do here, since "care" and "car" have the same one.
    """
    ending = word.removeprefix(base)
    if not re.search("[a-z]", base):  # Heeler knows no endings in other alphabets
        return len(base) >= 5 and len(ending) <= 2
    if len(base) < 3:
        return False
    if ending == "es":
        return base.endswith(("s", "x", "z", "ch", "sh", "o"))
    if ending == "d":
        return base.endswith("e") and not re.fullmatch(".ee", base)  # not "fee" in "feed"
    if ending in ("ed", "ing"):  # "car" would double its r, so "cared" is from "care"
        return not re.fullmatch("[^aeiou]*[aeiou][^aeiouwxy]", base)
    return ending in ("s", f"{base[-1]}ed", f"{base[-1]}ing")
