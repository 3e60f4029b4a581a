"""Recognising secrets in text."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from heeler._json import as_text
from heeler._language.text import canonical

Patterns = dict[str, re.Pattern[str]]
"""Each pattern under the words that a report uses for it."""

REDACTED = "[redacted-"
"""How each mark that ``convert --redact`` leaves begins."""

_CARD = "a payment card number"
_FORMATS = {
    "an API key": r"(?<![\w-])(?:sk|rk)[-_](?=[\w-]{0,200}\d)[\w-]{20,}",
    "an AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a Google API key": r"\bAIza[\w-]{35}",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "a Slack token": r"\bxox[abeprs]-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    "an access token": (
        r"\b(?:glpat-|hf_|npm_|pypi-|gsk_|lsv2_|xai-)(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}"
    ),
    "a JSON web token": r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    "a bearer token": r"(?i:\bbearer) (?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*",
    "a private key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:(?!-----)[\s\S])*",
    "a password in a URL": r"(?<=://)[^\s/:@]{0,100}:[^\s/@]{3,100}(?=@)",
    "a password or key": (
        r"(?i:password|passwd|secret(?:[_-]access)?(?:[_-]?key)?|api[_-]?key"
        r"|(?:access|auth)[_-]?token)"
        r"""\\?["']? ?[:=] ?\\?["']?(?!\[redacted-)"""
        r"""(?=[^\s"',]{0,200}\d)(?=[^\s"',]{0,200}[A-Za-z])[^\s"',\\]{6,}"""
    ),
    "a US social security number": (
        r"(?<![\w-])(?!000|666|9)\d{3}-(?!00)\d{2}-(?!0000)\d{4}(?![\w-])"
    ),
    _CARD: (
        r"(?<![\w.-])(?:(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6011)(?:[ -]?\d{4}){3}"
        r"|3[47]\d\d[ -]?\d{6}[ -]?\d{5})(?![\w-])"
    ),
}


@cache
def known_formats() -> Patterns:
    return {label: re.compile(pattern, re.ASCII) for label, pattern in _FORMATS.items()}


def given_patterns(patterns: Sequence[str], *, use_regex: bool) -> Patterns:
    return {
        f"pattern {number}": re.compile(pattern if use_regex else _literal(pattern), re.IGNORECASE)
        for number, pattern in enumerate(patterns, 1)
    }


def find_secrets(patterns: Patterns, text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the label, start and end of each secret in canonical text."""
    # In JSON text, the "n" of an escaped line break would seem to be part of what follows.
    for spelling in dict.fromkeys([text, re.sub(r"\\[nrt]", "  ", text)]):
        for label, pattern in patterns.items():
            for match in pattern.finditer(spelling):
                if match[0] and (label != _CARD or _passes_luhn(match[0])):
                    yield label, *match.span()


def _literal(secret: str) -> str:
    """Match the text with any spacing, and also as JSON would escape it."""
    spellings = dict.fromkeys([as_text([canonical(secret)])[2:-2], canonical(secret)])
    return "|".join(r"\s+".join(map(re.escape, spelling.split())) for spelling in spellings)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
