"""JavaScript's regular expressions, respelt so that Python's ``re`` gives them the same meaning."""

import re
import sys
import unicodedata
from functools import cache
from itertools import groupby

_ESCAPE = (
    r"\\u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f][\da-f]{2})|\\[pPu]\{[^}]{1,40}\}|\\k<\w+>|\\c[A-Za-z]"
    r"|\\x[\dA-Fa-f]{2}|\\u[\dA-Fa-f]{4}|\\.|\\"
)
_TOKEN = rf"(?s){_ESCAPE}|\[(?:\\.|[^\]\\])*+\]|\(\?<(?![=!])|(?:[*+?]|\{{\d+,?\d*\}})\+?|."
_LINE_END = r"\n\r\u2028\u2029"
# JavaScript's digits and word characters are ASCII, though its cases and spaces are not.
_SETS = {
    "d": "0-9",
    "D": r"\x00-/:-\U0010ffff",
    "w": "A-Za-z0-9_",
    "s": r"\s\ufeff",
    "S": r"\S",
    # Without the letters that Python's case folding would equate with I, K and S.
    "W": r"\x00-/:-@\[-^`{-\u012f\u0132-\u017e\u0180-\u2129\u212b-\U0010ffff",
}
_FLAGS = "dgimsuy"


class NotARegexError(ValueError):
    """JavaScript would refuse the pattern too."""


def check_flags(flags: object) -> str:
    if not isinstance(flags, str) or not set(flags) <= set(_FLAGS):
        raise ValueError(f"expected letters out of {_FLAGS!r}")
    return flags


@cache
def compile_javascript(source: str, flags: str) -> re.Pattern[str]:
    """Raise ValueError for what JavaScript allows and Python cannot do, rather than guess."""
    body = "".join(_token(token, flags) for token in re.findall(_TOKEN, source))
    try:
        return re.compile(rf"\A(?:{body})" if "y" in flags else body, re.I * ("i" in flags))
    except (re.error, OverflowError) as error:
        problem = getattr(error, "msg", str(error))
        if problem.startswith(("look-behind", "invalid group", "cannot refer", "the repetition")):
            raise ValueError(f"Python cannot run this regular expression: {problem}") from None
        raise NotARegexError(f"not a valid regular expression: {problem}") from None


def _token(token: str, flags: str) -> str:
    match token:
        case "." if "s" in flags:
            return r"[\s\S]"
        case ".":
            return f"[^{_LINE_END}]"
        case "^" if "m" in flags:
            return f"(?<![^{_LINE_END}])"
        case "$":
            return f"(?![^{_LINE_END}])" if "m" in flags else r"\Z"
        case "(?<":
            return "(?P<"
        case "{":
            return r"\{"
        case r"\b":
            return r"(?a:\b)"
        case r"\B":  # Python's own does not match empty text
            return r"(?!(?a:\b))"
        case _ if token.startswith(r"\k<"):
            return f"(?P={token[3:-1]})"
        case _ if token.startswith("\\"):
            members = _set(token, flags)
            return f"[{members}]" if members else _escape(token, flags)
        case _ if token == "[" or (len(token) > 1 and token.endswith("+")):  # as in "C++"
            raise NotARegexError(f"not a valid regular expression: stray {token[-1]}")
    return _class(token[1:-1], flags) if token.startswith("[") else token


def _class(body: str, flags: str) -> str:
    if body in ("", "^"):
        return r"[\s\S]" if body else "(?!)"
    opening, body = ("[^", body[1:]) if body.startswith("^") else ("[", body)
    member = f"(?:{_ESCAPE}|.)"
    parts = []
    for first, last in re.findall(f"(?s)({member})(?:-({member}))?", body):
        ends = [end for end in (first, last) if end]
        sets = [_set(end, flags) for end in ends]
        spelt = [known or _escape(end, flags) for end, known in zip(ends, sets, strict=True)]
        parts.append((r"\-" if any(sets) else "-").join(spelt))  # [\w-.] has no range
    return f"{opening}{''.join(parts)}]"


def _set(token: str, flags: str) -> str | None:
    """Return the members of a set such as ``\\d``, as they are written between brackets."""
    if token.startswith((r"\p{", r"\P{")):
        if "u" not in flags:
            raise ValueError(f"{token} needs the u flag")
        return _category(token[3:-1], wanted=token[1] == "p")
    return _SETS.get(token[1:])


def _escape(token: str, flags: str) -> str:
    """Respell one character, or a reference to a group."""
    name = token[1:]
    if not token.startswith("\\"):
        return re.escape(token)
    if name.startswith("u{"):
        if "u" not in flags:
            raise ValueError(f"{token} needs the u flag")
        return rf"\U{name[2:-1]:0>8}"
    if name.startswith("u") and "\\" in name:  # a surrogate pair
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    if len(name) == 2 and name.startswith("c"):
        return rf"\x{ord(name[1]) % 32:02x}"
    # Any other escaped letter stands for itself, even \A and \Z.
    return name if len(name) == 1 and name.isalpha() and name not in "bfnrtv" else token


@cache
def _category(name: str, *, wanted: bool) -> str:
    ranges = []
    points = range(sys.maxunicode + 1)
    for inside, run in groupby(points, lambda p: unicodedata.category(chr(p)).startswith(name)):
        if inside == wanted:
            members = list(run)
            ranges.append(rf"\U{members[0]:08x}-\U{members[-1]:08x}")
    if ranges in ([], [r"\U00000000-\U0010ffff"]):
        raise ValueError(f"only general categories, such as L or Nd, are known; not {name}")
    return "".join(ranges)
