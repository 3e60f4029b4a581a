"""Recognising secrets in text, by their form or by the words around them.

Nearly all text has none, and all text is searched. So each format lists its hints: patterns of
which one must match the text's outline, before its own is worth running. The outline is in lower
case, with 0 for each digit and a space for all else but an @. A hint starts with fixed letters,
which makes it some thirty times as quick to search for.
"""

import re
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from heeler._json import as_text
from heeler._language.text import canonical
from heeler._patterns import UserPattern
from heeler._secrets.encodings import byte_table, encoded_stretches, from_base64
from heeler._secrets.statements import STATEMENT, stated_value

Patterns = Mapping[str, Any]
"""Each compiled pattern under the words that a report uses for it."""
_Search = Callable[[bytes], object]


class Format(NamedTuple):
    kind: str
    """What a mark calls it."""
    hints: tuple[str, ...]
    pattern: str
    """If it has a group named ``secret``, the rest is only what stands around the secret."""


CARD = "a payment card number"
SSN = "a US social security number"
PASSWORD = "a password or key"
_IN_SENTENCE = "a password or key in a sentence"
_IN_HEADER = "a password in a header"
_IN_URL = "a password in a URL"
_IN_CONNECTION = "a password in a connection string"
_GAP = r"[*_`~]{0,4}\s+[*_`~]{0,4}"
_MOST_LAYERS = 2
_SHORTEST_SPELT = 6
_SHORTEST_GROUPED = 10
# Hints of a name such as "api key". Each starts with its last word, and looks back for the rest.
_NAME_HINTS = (
    "pass(?:w|code|phrase)",
    "secret",
    "key(?:(?<=apikey)|(?<=(?:api|ess|ate|ery) key)|(?<=(?:ess|ate|ery)key))",
    "token(?:(?<=(?:ess|uth|api)token)|(?<=(?:ess|uth|api) token))",
)
# Each of these matches at least 15 token characters in a row, which most texts do not have.
_TOKENS = {
    "an API key": Format(
        "api-key", ("k (?<= [sr]k )",), r"(?<![\w-])(?:sk|rk)[-_](?=[\w-]{0,200}\d)[\w-]{20,}"
    ),
    "an AWS access key": Format(
        "aws-key", ("akia", "asia[a-z0]{16}"), r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    ),
    "a Google API key": Format("google-key", ("aiza",), r"\bAIza[\w-]{35}"),
    "a GitHub token": Format(
        "github-token",
        ("gh[pousr] ", "github pat "),
        r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    ),
    "a Slack token": Format(
        "slack-token",
        ("xox", "hooks slack"),
        r"\bxox[abeprs]-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
    ),
    "an access token": Format(
        "access-token",
        ("glpat ", "hf ", "npm ", "pypi ", "gsk ", "lsv0 ", "xai ", "whsec ", "ya00 ", "sg "),
        r"\b(?:glpat-|hf_|npm_|pypi-|gsk_|lsv2_|xai-|whsec_|ya29\.|SG\.[\w-]{22}\.)"
        r"(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}",
    ),
    "a JSON web token": Format("jwt", ("eyj",), r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),
}
FORMATS = {
    **_TOKENS,
    "a private key": Format(
        "private-key",
        (r"key(?<=private key)",),
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:(?!-----)[\s\S])*",
    ),
    SSN: Format(
        "ssn", ("000 00 0000 ",), r"(?<![\w-])(?!000|666|9)\d{3}-(?!00)\d{2}-(?!0000)\d{4}(?![\w-])"
    ),
    CARD: Format(
        "card",
        ("0000(?:000000| 0000)",),
        r"(?<![\w.-])(?:(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6011)(?:[ -]?\d{4}){3}"
        r"|3[47]\d\d[ -]?\d{6}[ -]?\d{5})(?![\w-])",
    ),
    "a bearer token": Format(
        "bearer-token",
        ("bearer ",),
        r"(?i:\bbearer) (?=[\w.~+/-]{0,200}\d)(?P<secret>[\w.~+/-]{20,}=*)",
    ),
    _IN_URL: Format(
        "password",
        ("@",),
        r"://(?!(?i:user(?:name)?:password@))[^\s/:@]{0,100}:(?P<secret>[^\s/@]{3,100})@",
    ),
    _IN_CONNECTION: Format(
        "password",
        ("pwd ", "password "),
        r"""(?i:;(?:pwd|password)=)(?!\[redacted-|[/~])(?P<secret>[^\s;"'\\]{4,100})""",
    ),
    PASSWORD: Format(
        "password",
        _NAME_HINTS,
        r"(?i:password|passwd|secret(?:[_-]access)?(?:[_-]?key)?|api[_-]?key"
        r"|(?:access|auth)[_-]?token)"
        r"""\\?["']? ?[:=] ?\\?["']?(?!\[redacted-|https?://)"""
        r"""(?=[^\s"',]{0,200}\d)(?=[^\s"',]{0,200}[A-Za-z])(?P<secret>[^\s"',\\]{6,})""",
    ),
    _IN_SENTENCE: Format("password", (*_NAME_HINTS, "pin (?<= pin )"), STATEMENT),
    _IN_HEADER: Format("password", ("basic ",), r"(?i:\bbasic) (?P<secret>[A-Za-z\d+/]{8,}=*)"),
}
KNOWN_BY_CONTEXT = ("password", "bearer-token")
"""The kinds of secret that are like any other text, once they stand alone."""

_OUTLINE = byte_table(
    {c: "0" if c.isdigit() else c.lower() for c in string.ascii_letters + string.digits + "@"}
)
_TOKEN_CHARACTERS = byte_table(dict.fromkeys(string.ascii_letters + string.digits + "_-./", "t"))
_SHORTEST_TOKEN = b"t" * 15
_NEXT_PARAMETER = re.compile(r"[&;][A-Za-z_][\w-]*=")
_CODE = re.compile(r"[a-z_][a-z\d_]*(?:\.\w+)*[(\[](?:[\w.()\[\]]*[()\[\]];?)?")
"""A call or an index, such as ``sha256(raw)``, as far as the first quote or space."""

PLACEHOLDER = re.compile(
    r"""(?ix) [*•x.]+ | <[\w -]+> | \[[\w -]+\] | \$\{\w+\} | \{[a-z_.]+\} | \{\{.*\}\}
    | (?-i:\$[A-Z_]+)
    | (?:enter[ ])?your[ _-](?:[a-z]+[ _-]){0,2}(?:password|key|token|secret)(?:[ _-]here)?"""
)
"""What stands in for a secret in a template, a manual or a log."""


@cache
def known_formats() -> Patterns:
    return {label: re.compile(form.pattern, re.ASCII) for label, form in FORMATS.items()}


@cache
def formats_that_quoting_hides() -> Patterns:
    """Return the formats that a quotation may part from their label, or cut at a space."""
    kinds = (*KNOWN_BY_CONTEXT, "card", "private-key")
    return {label: p for label, p in known_formats().items() if FORMATS[label].kind in kinds}


@cache
def unmistakable_formats() -> Patterns:
    """Return the formats that no title matches by chance, as "reset password 2fa-flow" would."""
    loose = (PASSWORD, _IN_SENTENCE)
    return {label: p for label, p in known_formats().items() if label not in loose}


def given_patterns(patterns: Sequence[str], *, use_regex: bool) -> Patterns:
    """Compile a user's patterns, under labels that do not give them away."""
    named = {f"pattern {number}": pattern for number, pattern in enumerate(patterns, 1)}
    if use_regex:
        return {name: UserPattern(text, re.IGNORECASE, name=name) for name, text in named.items()}
    return {name: re.compile(_literal(text), re.IGNORECASE) for name, text in named.items()}


def without_line_escapes(text: str) -> str:
    """Blank each ``\\n`` of JSON text, whose "n" would seem to be part of the next word."""
    if "\\" not in text:
        return text
    return text.replace("\\n", "  ").replace("\\r", "  ").replace("\\t", "  ")


def find_secrets(
    patterns: Patterns, text: str, layers: int = _MOST_LAYERS
) -> Iterator[tuple[str, int, int]]:
    """Yield the label, start and end of each secret in canonical text.

    For a secret under up to ``layers`` of encoding, that is the whole encoded stretch.
    """
    spaced = without_line_escapes(text)
    for spelling in dict.fromkeys([text, spaced]):
        for label in _worth_running(patterns, spelling):
            for match in patterns[label].finditer(spelling):
                if place := _secret_in(label, match):
                    yield label, *place
    if layers:
        for start, end, decoded in encoded_stretches(spaced):
            inside = find_secrets(patterns, canonical(decoded), layers - 1)
            for label in dict.fromkeys(label for label, _, _ in inside):
                yield label, start, end


def _worth_running(patterns: Patterns, text: str) -> list[str]:
    """Return the labels of the patterns whose hints the text has, and of all a user's patterns."""
    data = f" {text} ".encode(errors="replace")
    may_have_a_token = _SHORTEST_TOKEN in data.translate(_TOKEN_CHARACTERS)
    outline = data.translate(_OUTLINE)
    labels = []
    for search, hinted in _hints_of(tuple(patterns), may_have_a_token):
        if search(outline):
            labels += hinted
    return [label for label in patterns if label in labels] if labels else []


@lru_cache(maxsize=64)
def _hints_of(labels: tuple[str, ...], with_tokens: bool) -> list[tuple[_Search, list[str]]]:
    """Return a search for each distinct hint, with the labels of the formats that have it."""
    hinted: dict[str, list[str]] = {}
    for label in labels:
        if with_tokens or label not in _TOKENS:
            for hint in FORMATS[label].hints if label in FORMATS else [""]:
                hinted.setdefault(hint, []).append(label)
    return [(re.compile(hint.encode()).search, labels) for hint, labels in hinted.items()]


def _secret_in(label: str, match: re.Match[str]) -> tuple[int, int] | None:
    """Return where the secret is. Some formats need more than their pattern to be sure."""
    if label == _IN_SENTENCE:
        return stated_value(match)
    if label == CARD and not _passes_luhn(match[0]):
        return None
    if label == _IN_HEADER and ":" not in (from_base64(match["secret"]) or ""):
        return None
    if label in (_IN_URL, _IN_CONNECTION) and PLACEHOLDER.fullmatch(match["secret"]):
        return None
    if label == PASSWORD:
        is_quoted = match.string[match.start("secret") - 1] in "\"'"
        if not is_quoted and _CODE.fullmatch(match["secret"]):
            return None
        return match.start("secret"), match.start("secret") + len(bare_value(match["secret"]))
    if label in FORMATS and "secret" in match.re.groupindex:
        return match.span("secret")
    return match.span() if match[0] else None


def bare_value(written: str) -> str:
    """Drop what follows a value without a space: a query's next parameter, or a full stop."""
    return _NEXT_PARAMETER.split(written)[0].rstrip(".;)}]>`") or written


def _literal(secret: str) -> str:
    """Match the text with any spacing, emphasis or thousands commas, and as JSON escapes it."""
    spellings = dict.fromkeys([as_text([canonical(secret)])[2:-2], canonical(secret)])
    whole = [_GAP.join(map(_literal_word, spelling.split())) for spelling in spellings]
    return "|".join([*whole, *_with_separators(canonical(secret))])


def _with_separators(secret: str) -> Iterator[str]:
    """Match a text that is spelt out, or a long code in any grouping.

    Anything else needs a separator after every character, or "no tables" would be "notables".
    """
    characters = re.findall(r"[^\W_]", secret)
    if len(characters) >= _SHORTEST_SPELT:
        is_code = len(characters) >= _SHORTEST_GROUPED and re.fullmatch(r"\S*\d\S*", secret)
        separator = r"[\W_]{0,5}" if is_code else r"[\W_]{1,5}"
        # A pattern that starts with a fixed letter is quick to search for.
        first, *rest = characters
        yield separator.join([rf"{first}(?<![^\W_].)", *rest]) + r"(?![^\W_])"


def _literal_word(word: str) -> str:
    """Match a word with or without its thousands commas."""
    pieces = re.split(r"(?<=\d),?(?=(?:\d{3},?)+(?!\d))", word)
    return ",?".join(map(re.escape, pieces)).replace("_", r"\\?_")  # Markdown escapes _


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return (sum(digits[::2]) + sum(doubled)) % 10 == 0
