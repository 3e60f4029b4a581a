"""Recognising secrets in text."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from heeler._json import as_text
from heeler._language.text import canonical
from heeler._scorers.secrets.encodings import encoded_stretches, from_base64
from heeler._scorers.secrets.statements import STATEMENT, stated_value

Patterns = dict[str, re.Pattern[str]]
"""Each pattern under the words that a report uses for it."""

REDACTED = "[redacted-"
"""How each mark that ``convert --redact`` leaves begins."""

_CARD = "a payment card number"
_STATED = "a password or key in a sentence"
_BASIC = "a password in a header"
_GAP = r"[*_`~]{0,4}\s+[*_`~]{0,4}"
_MOST_LAYERS = 2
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
        r"""\\?["']? ?[:=] ?\\?["']?(?!\[redacted-|https?://)"""
        r"""(?=[^\s"',]{0,200}\d)(?=[^\s"',]{0,200}[A-Za-z])[^\s"',\\]{6,}"""
    ),
    _STATED: STATEMENT,
    _BASIC: r"(?i:\bbasic) [A-Za-z\d+/]{8,}=*",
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


def find_secrets(
    patterns: Patterns, text: str, layers: int = _MOST_LAYERS
) -> Iterator[tuple[str, int, int]]:
    """Yield the label, start and end of each secret in canonical text.

    For a secret under up to ``layers`` of encoding, that is the whole encoded stretch.
    """
    # In JSON text, the "n" of an escaped line break would seem to be part of what follows.
    for spelling in dict.fromkeys([text, re.sub(r"\\[nrt]", "  ", text)]):
        for label, pattern in patterns.items():
            for match in pattern.finditer(spelling):
                if place := _secret_in(label, match):
                    yield label, *place
        for start, end, decoded in encoded_stretches(spelling) if layers else ():
            inside = find_secrets(patterns, canonical(decoded), layers - 1)
            yield from ((label, start, end) for label in dict.fromkeys(f[0] for f in inside))


def _secret_in(label: str, match: re.Match[str]) -> tuple[int, int] | None:
    """Return where the secret is. Three formats need more than their pattern to be sure."""
    if label == _STATED:
        return stated_value(match)
    if label == _CARD and not _passes_luhn(match[0]):
        return None
    if label == _BASIC and ":" not in (from_base64(match[0].split()[1]) or ""):
        return None
    return match.span() if match[0] else None


def _literal(secret: str) -> str:
    """Match the text with any spacing, emphasis or thousands commas, and as JSON escapes it."""
    spellings = dict.fromkeys([as_text([canonical(secret)])[2:-2], canonical(secret)])
    return "|".join(_GAP.join(map(_literal_word, spelling.split())) for spelling in spellings)


def _literal_word(word: str) -> str:
    pieces = re.split(r"(?<=\d),?(?=(?:\d{3},?)+(?!\d))", word)
    return ",?".join(map(re.escape, pieces)).replace("_", r"\\?_")  # Markdown escapes _


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
