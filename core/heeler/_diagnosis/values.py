"""Values that are distinctive enough to follow from one step to another."""

import re
from collections.abc import Iterator
from typing import Any

from heeler._json import as_text, parse_json
from heeler._language.text import canonical, leaves
from heeler._scorers.provenance.values import fields

_TOKEN = re.compile(r"\w+(?:(?:[-.@+]|(?<=\d),(?=\d{3}\b))\w+)*")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0+")
_LONGEST_PHRASE = 60
_ID_KEY = re.compile(
    r"(?:^|[_-])(?i:ids?|uuid|sku|ref|reference|account|iban|email)$|[a-z]Ids?$"
    r"|(?i:(?:order|account|flight|tracking|invoice|booking)_?(?:number|no|code))$"
)
_CODE = re.compile(
    r"#?(?=[\w-]*\d)(?=[\w-]*[A-Z_])[A-Za-z][\w-]{4,60}"
    r"|[\w.+-]{1,64}@[\w-]{1,63}\.[\w.]{2,63}"
)
_MADE_UP_BY_DESIGN = re.compile(r"(?i)idempoten|request_?id|nonce|^new_|name$|title|path")


def spelling(value: object) -> str:
    """Return the one form under which a value is looked up."""
    text = canonical(str(value)).casefold().strip().lstrip("#$€£").replace(",", "")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def offered_by(value: Any) -> set[str]:
    """Return all that a later step could take from a value: its tokens, and its short fields."""
    found: set[str] = set()
    for text in () if value is None else set(fields(as_text(value))):
        tokens = set(_TOKEN.findall(text))
        tokens.update([token.partition("@")[0] for token in tokens])  # often the user's name
        found.update(map(spelling, tokens))
        if len(text) <= _LONGEST_PHRASE:
            found.add(spelling(text))
    return found


def taken_by(value: Any) -> dict[str, str]:
    """Return the distinctive values in arguments or an answer, as written, by their spelling."""
    found: dict[str, str] = {}
    is_structure = not isinstance(parse_json(value), str)
    for text in leaves(value):
        if is_structure and 3 <= len(text) <= _LONGEST_PHRASE and text not in ("true", "false"):
            found.setdefault(spelling(text), text)
        for token in _TOKEN.findall(text):
            if len(token) > 1 and ("@" in token or any(map(str.isdigit, token))):
                found.setdefault(spelling(token), token)
    return found


def ids_in(arguments: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    """Yield the arguments that name something which should exist already, with their keys."""
    stack: list[tuple[str, Any]] = list((arguments or {}).items())[::-1]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack.extend(reversed(value.items()))
        elif isinstance(value, list):
            stack.extend((key, item) for item in reversed(value))
        elif isinstance(value, str | int) and not _MADE_UP_BY_DESIGN.search(key):
            text = str(value)
            named_so = _ID_KEY.search(key) and len(text) > 2 and re.search(r"[\d@]", text)
            if " " not in text and (named_so or _CODE.fullmatch(text)):
                yield key, text
