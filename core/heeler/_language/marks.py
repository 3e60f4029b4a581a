"""The marks that stand for secrets in a masked trace, and comparing text that has one.

A mark reads ``[redacted-KIND-TAG]``. Equal secrets have equal tags, and the kind says what sort of
text is hidden. A mark with no kind, ``[redacted-1]``, may hide anything. After the tag comes a
fingerprint of each list of patterns by which the secret was a leak, if there were any.

Whether "the key is [redacted-api-key-1]" holds some given key cannot be known. Such a comparison is
an *open question*. It is noted, so that the check can be scored again with each of the two answers.
"""

import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass

MARK_START = "[redacted-"
MARK = re.compile(
    r"\[redacted-(?:(?P<kind>[a-z-]+)-)?(?P<tag>\d+|[a-z]{6})(?P<lists>(?:-[a-z]{2})*)\]"
)
_LETTERS = "bcdfghjklmnpqrstvwxz"  # a tag made of these has no word or figure for a check to find

NUMBER_KINDS = ("card", "ssn")
_TOKEN_KINDS = (
    "api-key", "aws-key", "google-key", "github-token", "access-token", "jwt",
    "bearer-token", "token",
)  # fmt: skip
"""These hide one run of random characters. Any kind in neither list may hide any text."""
SHORT_CODE_KIND = "code"
"""A secret of this kind is too short to recognise, so it is masked only where it is labelled."""

BLANK = "\ufffc"  # the object replacement character, which no search asks for
# A word, or a short number or code, which would not be mistaken for a piece of a random token.
_ORDINARY_WORD = r"[^\W\d_]{1,15}(?:['_./-][^\W\d_]{1,15})*|[A-Z]{0,4}[\d.,:/-]{1,12}"
_STARTS_A_TOKEN = r"(?i)[sr]k|akia|asia|aiza|gh[pousr]|xox.?|eyj|sk[_-].*|github_pat"


@dataclass(slots=True)
class ScoringAttempt:
    """One scoring of a trace. With an ``answer``, every open question gets that one."""

    answer: bool | None = None
    has_open_question: bool = False
    is_custom: bool = False


current_attempt: ContextVar[ScoringAttempt | None] = ContextVar(
    "heeler.scoring_attempt", default=None
)


def open_question(otherwise: bool = False) -> bool:
    """Note that a check has asked what only a masked value could tell.

    Return the answer that the current attempt assumes, or ``otherwise`` if it assumes none.
    """
    if (attempt := current_attempt.get()) is None:
        return otherwise
    attempt.has_open_question = True
    return otherwise if attempt.answer is None else attempt.answer


def as_letters(digest: bytes) -> str:
    """Spell a tag or a fingerprint, with a letter for each byte."""
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest)


def blanked(text: str) -> str:
    """Replace each mark with ``BLANK``, so that a search finds none of the mark's own words."""
    return MARK.sub(BLANK, text)


def search_despite_marks(search: Callable[[str], bool], wanted: str, texts: Iterable[str]) -> bool:
    """Say whether ``search`` finds the ``wanted`` words in any of the texts, despite marks."""
    is_open = False
    for text in texts:
        is_masked = MARK_START in text and MARK_START not in wanted
        if search(blanked(text) if is_masked else text):
            return True
        is_open |= is_masked and any(may_overlap(mark, wanted) for mark in MARK.finditer(text))
    return is_open and open_question()


def is_a_mark(value: object) -> bool:
    return isinstance(value, str) and MARK.fullmatch(value) is not None


def equals_despite_marks(expected: str, text: str) -> bool:
    """Say whether a text that may have marks is the expected one."""
    if expected == text or MARK_START not in text:
        return expected == text
    visible = blanked(text).split(BLANK)
    has_its_ends = expected.startswith(visible[0]) and expected.endswith(visible[-1])
    if not has_its_ends or not all(piece in expected for piece in visible):
        return False
    hidden = expected[len(visible[0]) : len(expected) - len(visible[-1])]
    marks = list(MARK.finditer(text))
    return bool(marks) and all(may_overlap(mark, hidden) for mark in marks) and open_question()


def may_overlap(mark: re.Match[str], wanted: str) -> bool:
    """Say whether some of the ``wanted`` text could be behind a mark."""
    if mark["kind"] in NUMBER_KINDS:
        return bool(re.search(r"\d{3}", wanted))
    if mark["kind"] in _TOKEN_KINDS:
        words = (word.strip(""".,;:!?"'()$%""") for word in wanted.split() if "@" not in word)
        return any(map(_may_be_in_a_token, filter(None, words)))
    return bool(wanted)


def _may_be_in_a_token(word: str) -> bool:
    return bool(re.fullmatch(_STARTS_A_TOKEN, word)) or not re.fullmatch(_ORDINARY_WORD, word)
