"""JavaScript's regular expressions, run by the ``regex`` package.

That package reads nearly all of JavaScript's syntax, and has a time limit. Only the tokens to
which it gives another meaning are rewritten. Its sets can nest, so ``\\W`` is written the same
between brackets as outside them.

A pattern that JavaScript would refuse raises SyntaxError. One that it would run, but that is
surely a mistake or would fill the memory, raises ValueError.
"""

import re
from functools import cache

from heeler_toolkit.suite_formats import TranslatedRegex

_FLAGS = "dgimsuy"
# ``regex`` writes out each repeat that is required, at several hundred bytes a character.
_MOST_CHARACTERS = 200_000

_SURROGATE_PAIR = r"\\u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f][\da-f]{2})"
_ESCAPE = (
    rf"{_SURROGATE_PAIR}|\\[pPu]\{{[^}}]{{1,40}}\}}|\\c[A-Za-z]"
    r"|\\x[\dA-Fa-f]{2}|\\u[\dA-Fa-f]{4}|\\."
)
_CLASS = r"\[(?:\\.|[^\]\\])*+\]"
_REPEAT = r"(?:[*+?]|\{\d+,?\d*\})"
_REFERENCE = r"\\k<\w+>|\\[1-9]\d?"
# What ``regex`` would take and JavaScript would not: C++, a repeated anchor, (?R) and (*SKIP).
_NOT_JAVASCRIPT = rf"{_REPEAT}\+|(?:[$^]|\\[bB]){_REPEAT}|\(\?(?![:=!<]|P<|[ims-]+[:)])|\(\*"
_TOKEN = re.compile(rf"(?s){_NOT_JAVASCRIPT}|{_REFERENCE}|{_ESCAPE}|{_CLASS}|{_REPEAT}|.")
_MEMBER_OR_RANGE = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)

_NOT_LINE_END = r"[^\n\r\u2028\u2029]"
# JavaScript's digits and word characters are ASCII, though its cases and spaces are not.
_WORD = "[A-Za-z0-9_]"
_NOT_WORD = "[^A-Za-z0-9_]"
# \b without negative look-around, since Heeler trusts no such match in a text that has masks.
_BOUNDARY = rf"(?:(?<={_WORD})(?={_NOT_WORD}|\Z)|(?<={_NOT_WORD}|\A)(?={_WORD}))"
_SETS = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": _WORD,
    r"\W": _NOT_WORD,
    r"\s": r"[\s\ufeff]",
    r"\S": r"[^\s\ufeff]",
}
_REWRITTEN = {
    ".": _NOT_LINE_END,
    "$": r"\Z",
    "{": r"\{",  # to ``regex``, {,2} is a repeat and {e<=1} a fuzzy match
    "[]": "(?!)",
    "[^]": "(?s:.)",
    r"\b": _BOUNDARY,
    r"\B": f"(?!{_BOUNDARY})",
}
_REWRITTEN_UNDER_FLAG = {
    "s": {".": "(?s:.)"},
    "m": {"^": f"(?<!{_NOT_LINE_END})", "$": f"(?!{_NOT_LINE_END})"},
}


def check_flags(flags: object) -> str:
    if not isinstance(flags, str) or not set(flags) <= set(_FLAGS):
        raise ValueError(f"expected letters out of {_FLAGS!r}")
    return flags


@cache
def javascript_regex(source: str, flags: str) -> TranslatedRegex:
    import regex

    tokens = _TOKEN.findall(source)
    _check_size(tokens)
    rewritten = dict(_REWRITTEN)
    for flag in flags:
        rewritten |= _REWRITTEN_UNDER_FLAG.get(flag, {})
    body = "".join(rewritten.get(token) or _rewrite_token(token, flags) for token in tokens)
    # V1 lets sets nest. Without -f it would also take "ß" for "ss", which JavaScript does not.
    options = "(?V1)(?i-f)" if "i" in flags else "(?V1)"
    try:
        regex.compile(options + body)
    except regex.error as error:
        problem = getattr(error, "msg", error)  # without a position, which is the translation's
        if re.search("group reference|unknown group|open group", str(problem)):
            raise ValueError(f"this reference to a group cannot be run: {problem}") from None
        raise SyntaxError(f"not a valid regular expression: {problem}") from None
    anchor = r"\A" if "y" in flags else ""
    return TranslatedRegex(source, flags, f"{options}{anchor}(?:{body})")


def plain_text_regex(text: str) -> TranslatedRegex:
    """Return a matcher for a text in any case, whatever signs it holds."""
    return TranslatedRegex(text, "i", f"(?i){re.escape(text)}")


def _rewrite_token(token: str, flags: str) -> str:
    if token == "[" or re.fullmatch(_NOT_JAVASCRIPT, token):
        raise SyntaxError(f"not a valid regular expression: stray {token[-1]}")
    if re.fullmatch(_REFERENCE, token):
        group = token.removeprefix(r"\k").strip("\\<>")
        return rf"(?({group})\g<{group}>)"  # a group that has not matched stands for no text
    if token.startswith("\\"):
        return _rewrite_member(token, flags)
    return _rewrite_class(token, flags) if token.startswith("[") else token


def _rewrite_class(token: str, flags: str) -> str:
    opening = "[^" if token.startswith("[^") else "["
    parts = []
    for first, last in _MEMBER_OR_RANGE.findall(token[len(opening) : -1]):
        dash = r"\-" if first in _SETS or last in _SETS else "-"  # [\w-.] has no range
        parts.append(dash.join(_rewrite_member(end, flags) for end in (first, last) if end))
    return f"{opening}{''.join(parts)}]"


def _rewrite_member(token: str, flags: str) -> str:
    """Rewrite what may stand between brackets: a character, an escape or a set such as ``\\d``."""
    if token in _SETS:
        return _SETS[token]
    if not token.startswith("\\"):
        return re.escape(token)
    if token.startswith((r"\p{", r"\P{", r"\u{")) and "u" not in flags:
        raise ValueError(f"{token} needs the u flag")
    if token.startswith(r"\u{"):
        return rf"\U{token[3:-1]:0>8}"
    if re.fullmatch(_SURROGATE_PAIR, token):
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    if token.startswith(r"\c") and len(token) == 3:
        return rf"\x{ord(token[2]) % 32:02x}"
    # Any other escaped letter stands for itself, even \A and \Z.
    name = token[1:]
    return name if len(name) == 1 and name.isalpha() and name not in "bfnrtv" else token


def _check_size(tokens: list[str]) -> None:
    """Raise ValueError if a pattern's repeats require too many characters."""
    totals = [0]  # the characters required so far, for each group that is open
    repeated = 0  # the size of the latest token or group, which a repeat multiplies
    for token in tokens:
        if token == "(":
            totals.append(0)
        elif least := re.match(r"\{(\d+)", token):
            totals[-1] += repeated * max(int(least[1]) - 1, 0)
        else:
            repeated = max(totals.pop(), 1) if token == ")" and len(totals) > 1 else 1
            totals[-1] += repeated
    if sum(totals) > _MOST_CHARACTERS:
        problem = f"a pattern's repeats may not require over {_MOST_CHARACTERS:,} characters"
        raise ValueError(f"{problem}; use smaller counts")
