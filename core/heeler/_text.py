"""Showing untrusted text: short, on one line, and with nothing that a terminal would obey."""

import re
import string
from collections.abc import Iterable
from typing import Any

from heeler._json import as_text

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What GitHub, Azure and TeamCity obey in a job's log, and Jenkins and GitLab in a JUnit report.
_CI_COMMAND = re.compile(r"##(?:vso|teamcity)?\[|\[\[(?=ATTACHMENT\|)|^\s*::(?=[a-z-]+[ :])")
_TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_-+=.@"
_MOST_LISTED = 12
_LONGEST_ADDRESS = 320
_AT_SIGNS = ("@", "\uff20", "%40", "\\u0040", "&#64;")
_AT = f"(?:{'|'.join(map(re.escape, _AT_SIGNS))})"
_MAILBOX = r"""(?:"[^"@\n]{1,64}"|\w[\w.%+'\u2019&#$*~-]{0,254})"""
_DOMAIN = r"(?:[\w.-]{0,254}[^\W\d_]\w*|\[[\w.:]+\])"
EMAIL_ADDRESS = _MAILBOX + _AT + _DOMAIN
"""Also as a URL, JSON or HTML may write it. A version, as in ``left-pad@1.3.0``, is no address."""


def printable(text: str) -> str:
    """Write each control character as its escape, so that it shows and does not act."""
    text = _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    if "##" in text or "::" in text or "[[" in text:
        return _CI_COMMAND.sub(_with_last_character_escaped, text)
    return text


def _with_last_character_escaped(command: re.Match[str]) -> str:
    return f"{command[0][:-1]}\\x{ord(command[0][-1]):x}"


def shorten(text: str, limit: int = 160) -> str:
    """Cut text to about ``limit`` characters, but never inside a word or an email address.

    So a secret is either shown whole, and can then be masked, or is not shown at all.
    """
    if len(text) <= limit:
        return text
    head = text[:limit]
    near_the_cut = text[: limit + _LONGEST_ADDRESS]
    if any(sign in near_the_cut for sign in _AT_SIGNS):
        for address in re.finditer(EMAIL_ADDRESS, near_the_cut):
            if address.start() < limit <= address.end():
                head = text[: address.start()]
    return head.rstrip(_TOKEN_CHARACTERS).rstrip() + "…"


def quote(value: Any, limit: int = 160) -> str:
    """Show a value in a sentence: text in quotes, anything else as JSON."""
    text = shorten(as_text(value), limit)
    return f'"{text}"' if isinstance(value, str) else text


def listing(items: Iterable[str]) -> str:
    """Join items with commas. A long list ends in "and 3 more"."""
    names = list(items)
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
