"""What of a trace's text may be written into a suite, which will be committed."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from heeler._language.marks import MARK_START
from heeler._language.words import key_words, name_words, words
from heeler._schema.trace import AgentTrace
from heeler._secrets.leaks import NUMBER_LABEL
from heeler._secrets.names import may_name_a_secret
from heeler._secrets.redaction import Redactor
from heeler._text import EMAIL_ADDRESS
from heeler_toolkit._prose.english.moments import extract_moments

_LONGEST_LABEL, _LONGEST_VALUE, _MOST_ITEMS = 400, 60, 6
_LARGEST_SETTING = 100_000  # a larger number is an id or a time
# These announce a secret that has no format of its own: "my password is hunter2".
_TELLING = (
    r"(?:pass(?:word|wd|code|phrase)?|pwd|pin|otp|secret|token|key|auth|credential|cvv|ssn)s?"
)
_ANNOUNCES = re.compile(
    rf"(?i)(?<![a-z]){_TELLING}(?![a-z])(?![.?!]*\s*\Z| (?:and|for|please|reset)\b[^\d:=]*\Z)"
)
_IDENTIFIES = re.compile(r"(?:.* )?(?:ids?|[ug]uid|ref|reference|session|year)|.* (?:no|number)")
_OPAQUE = re.compile(r"[A-Za-z0-9+/=_-]{20,}")
_PLAIN = re.compile(r"[^\W\d_][\w ,./+-]*")
# With a country's prefix, or nine digits or more in groups, or a local number such as 555-0134.
_PHONE = re.compile(
    r"\+\d(?:[ ().-]{0,2}\d){7}|(?<![\w#-])(?:\d(?:[ ()./-]{0,2}\d){8}|\d{3}-\d{4}\b)"
)
_DATE = re.compile(r"\b(?:\d{4}([/.-])\d\d?\1\d\d?|\d\d?([/.-])\d\d?\2\d{4})(?![/.-]?\d)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_quotable(text: str) -> bool:
    """Say whether an input or a name may be written whole."""
    if len(text) > _LONGEST_LABEL:
        return False
    opaque = any(re.search(r"\d", token) for token in _OPAQUE.findall(text))
    unfit = opaque or MARK_START in text or _SURROGATE.search(text) or not words(text)
    return not (unfit or _ANNOUNCES.search(text) or _has_contact_details(text))


def _has_contact_details(text: str) -> bool:
    """A date is no phone number, and nor is one that is called an order's or the like."""
    rest = re.sub(NUMBER_LABEL + r"\d[\d-]*", ",", _DATE.sub(",", text))
    return bool(re.search(EMAIL_ADDRESS, text) or _PHONE.search(rest))


def may_pin(name: str, value: Any, *, quoted: bool = False) -> bool:
    """Say whether an argument is a setting or a plain word, and no id, time or secret.

    A ``quoted`` value is in an input that the suite holds anyway. No name may read as a matcher.
    """
    is_telling = any(re.fullmatch(_TELLING, word) for word in name_words(name))
    if name.startswith("$") or may_name_a_secret(name) or is_telling:
        return False
    if not quoted and _IDENTIFIES.fullmatch(key_words(name)):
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
        return abs(value) < (math.inf if quoted else _LARGEST_SETTING)
    return False


def _is_plain(text: str) -> bool:
    few_digits = sum(map(str.isdigit, text)) <= 2
    return bool(few_digits and _PLAIN.fullmatch(text)) and not extract_moments(text.casefold())[0]


def without_secrets(values: Sequence[Any], traces: Iterable[AgentTrace]) -> list[bool]:
    """Say of each value whether it is free of secrets, including those that the traces name."""
    clean, redactor = [True] * len(values), Redactor()
    for trace in traces:
        beside = msgspec.structs.replace(trace, metadata={"": [trace.metadata, *values, None]})
        masked = redactor.redact(beside).metadata[""][1:-1]
        clean = [ok and a == b for ok, a, b in zip(clean, values, masked, strict=True)]
    return clean
