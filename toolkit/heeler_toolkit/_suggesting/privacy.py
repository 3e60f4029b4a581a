"""What of a trace's text may be written into a suite, which will be committed.

This is stricter than masking. It also holds back what only might be a secret, and contact details,
since the cost of a mistake here is only that a check or an input is not suggested.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from heeler._language.marks import MARK_START
from heeler._language.words import key_words, name_words, words
from heeler._schema.trace import AgentTrace
from heeler._secrets.leaks import NUMBER_LABEL
from heeler._secrets.names import may_name_a_secret
from heeler._secrets.redaction import Redactor
from heeler._text import EMAIL_ADDRESS
from heeler_toolkit._prose.english.moments import extract_moments

_LONGEST_QUOTE = 400
_LONGEST_VALUE = 60
_MOST_ITEMS = 6
_LARGEST_SETTING = 100_000  # a larger number is an id or a time

_SECRET_WORD = (
    r"(?:pass(?:word|wd|code|phrase)?|pwd|pin|otp|secret|token|key|auth|credential|cvv|ssn)s?"
)
# Such a word may announce a secret that has no format of its own: "my password is hunter2". It
# does not if the text ends there, or goes on as in "my password please" with no value in sight.
_ANNOUNCES_A_SECRET = re.compile(
    rf"(?i)(?<![a-z]){_SECRET_WORD}(?![a-z])(?![.?!]*\s*\Z| (?:and|for|please|reset)\b[^\d:=]*\Z)"
)
# The words of an argument's name, such as "order id" or "account number".
_NAMES_AN_ID = re.compile(r"(?:.* )?(?:ids?|[ug]uid|ref|reference|session|year)|.* (?:no|number)")
_LONG_TOKEN = re.compile(r"[A-Za-z0-9+/=_-]{20,}")
_PLAIN_WORDS = re.compile(r"[^\W\d_][\w ,./+-]*")  # a letter first, and only mild punctuation
# With a country's prefix, or nine digits or more in groups, or a local number such as 555-0134.
_PHONE = re.compile(
    r"\+\d(?:[ ().-]{0,2}\d){7}|(?<![\w#-])(?:\d(?:[ ()./-]{0,2}\d){8}|\d{3}-\d{4}\b)"
)
# As 2026-03-14 or 14/03/2026.
_DATE = re.compile(r"\b(?:\d{4}([/.-])\d\d?\1\d\d?|\d\d?([/.-])\d\d?\2\d{4})(?![/.-]?\d)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_quotable(text: str) -> bool:
    """Say whether an input or a name may be written whole."""
    if len(text) > _LONGEST_QUOTE or not words(text):
        return False
    if MARK_START in text or _SURROGATE.search(text):  # it is not the text that the agent got
        return False
    may_hold_a_key = any(re.search(r"\d", token) for token in _LONG_TOKEN.findall(text))
    return not (may_hold_a_key or _ANNOUNCES_A_SECRET.search(text) or _has_contact_details(text))


def _has_contact_details(text: str) -> bool:
    # A date is not a phone number, and nor is a number that is called an order's or the like.
    rest = re.sub(NUMBER_LABEL + r"\d[\d-]*", ",", _DATE.sub(",", text))
    return bool(re.search(EMAIL_ADDRESS, text) or _PHONE.search(rest))


def may_pin(name: str, value: Any, *, quoted: bool = False) -> bool:
    """Say whether a check may require an argument to have this value.

    It may for a setting or a plain word, and not for an id, a time or a secret. A ``quoted`` value
    is in an input that the suite holds anyway, so it may be an id or a time too.
    """
    if name.startswith("$"):  # a suite would read it as a matcher
        return False
    has_a_secret_word = any(re.fullmatch(_SECRET_WORD, word) for word in name_words(name))
    if has_a_secret_word or may_name_a_secret(name):
        return False
    if not quoted and _NAMES_AN_ID.fullmatch(key_words(name)):
        return False
    if isinstance(value, dict):
        inner = (may_pin(str(key), item, quoted=quoted) for key, item in value.items())
        return 0 < len(value) <= _MOST_ITEMS and all(inner)
    if isinstance(value, list):
        items = (may_pin(name, item, quoted=quoted) for item in value)
        return len(value) <= _MOST_ITEMS and all(items)
    if isinstance(value, str):
        return len(value) <= _LONGEST_VALUE and (quoted or _is_plain(value)) and is_quotable(value)
    if isinstance(value, int | float):
        return abs(value) < (float("inf") if quoted else _LARGEST_SETTING)
    return False


def _is_plain(text: str) -> bool:
    """Say whether a text is words, with no date or time and at most two digits."""
    if sum(character.isdigit() for character in text) > 2 or not _PLAIN_WORDS.fullmatch(text):
        return False
    moments, _ = extract_moments(text.casefold())
    return not moments


def is_free_of_secrets(value: Any, trace: AgentTrace) -> bool:
    return all(which_are_free_of_secrets([value], [trace]))


def which_are_free_of_secrets(values: Sequence[Any], traces: Iterable[AgentTrace]) -> list[bool]:
    """Say of each value whether it is free of secrets, including those that the traces name.

    A trace may show that some ordinary word is a password. So the values are redacted as a part of
    each trace, in its metadata, and must come out unchanged.
    """
    are_free = [True] * len(values)
    redactor = Redactor()
    for trace in traces:
        with_values = replace(trace, metadata={"": [trace.metadata, *values, None]})
        redacted = redactor.redact(with_values).metadata[""][1:-1]
        for index, value in enumerate(values):
            if redacted[index] != value:
                are_free[index] = False
    return are_free
