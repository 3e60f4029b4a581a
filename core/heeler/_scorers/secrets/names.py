"""Secrets that have no form of their own, and are known by the name beside them."""

import re
from collections.abc import Iterator
from typing import Any

_NAME = (
    r"password|passwd|passphrase|secret|authorization|cookie|credential"
    r"|(?:api|private|secret|access|account|signing|encryption|subscription)[_-]?key"
)
_KEY = re.compile(
    rf"(?:(?:{_NAME})s?|(?:^|access|auth|refresh|session|bearer|api|id)[_-]?token"
    r"|(?<![a-z])(?:cvv|cvc))\Z",
    re.IGNORECASE,
)
_SHORTEST_TOKEN = 12
_INNER_KEYS = ("value", "pass", "pwd", "key")
_QUOTE = r"""\\?["']"""
_IS = rf"(?:{_QUOTE})? ?[:=] ?{_QUOTE}"
_WORD = r"[\w.~+/%!@#*=-]"
_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        # JSON or Python's repr, amid other words
        rf"""(?:{_NAME}){_IS}([^\s"'\\,:}}][^"'\\\n]{{0,4000}}){_QUOTE}""",
        rf"token{_IS}({_WORD}{{{_SHORTEST_TOKEN},}})",
        # Headers
        rf"\bauthorization: ?(?:basic|bearer|token|apikey) ({_WORD}{{6,}})",
        r"""\bcookie: ?([\w.-]{1,100}=[^\s"'\\]+(?: [\w.-]{1,100}=[^\s"'\\]+)*)""",
        # A query or an environment variable. With no digit, it may be code: password=password.
        rf"(?:{_NAME}|token|[?&](?:key|sig|signature))=(?={_WORD}{{0,200}}\d)({_WORD}{{6,}})",
        rf"(?-i:PASSWORD|SECRET|TOKEN|_KEY)=({_WORD}{{6,}})",
    )
]
_LEAD = re.compile(
    r"""(?:bearer |basic |token |[\w-]*\\?["']? ?[:=] ?\\?["']?)([^\s&;]+)""", re.IGNORECASE
)


def is_secret(key: Any, value: Any, *, within_one: bool = False) -> bool:
    """Say whether a key names a secret, given whether its mapping stands under one that does."""
    name = str(key).lower()
    if _KEY.search(name) or (within_one and name in _INNER_KEYS):
        return True
    # Any other token may be a model's, as in time_to_first_token.
    is_opaque = isinstance(value, str) and len(value) >= _SHORTEST_TOKEN and " " not in value
    return is_opaque and name.endswith("token")


def named_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value that the text itself labels as a secret."""
    for pattern in _IN_TEXT:
        yield from (match.span(1) for match in pattern.finditer(text))


def spellings(secret: str) -> Iterator[str]:
    """Yield a secret, and the x of ``password=x``, ``Bearer x`` or ``user:x``, which may recur."""
    yield secret
    parts = secret.split("; ")  # cookies, of which the short ones are settings
    for labelled in filter(None, map(_LEAD.match, parts)):
        value = labelled[1].rstrip(".)}]>")
        is_placeholder = _KEY.fullmatch(value)  # user:password
        if not is_placeholder and (len(parts) == 1 or len(value) >= _SHORTEST_TOKEN):
            yield value
