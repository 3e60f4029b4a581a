"""Which of a step's values are worth following, and which are ids that should exist already.

A short argument is followed whole. Of prose, only the addresses, dates, codes and numbers are,
since ordinary words are shared by chance. Where a value came from is for ``Origins`` to say.
"""

import re
from collections.abc import Iterator
from typing import Any

from heeler._json import parse_json
from heeler._language.numbers import quantities
from heeler._language.text import canonical, leaves
from heeler._language.words import name_words
from heeler_toolkit._prose.english.moments import extract_moments
from heeler_toolkit._prose.provenance.values import addresses

_SHORTEST_PHRASE = 3  # characters
_LONGEST_PHRASE = 60
# A word in which a digit follows a letter, such as "AZ1" or "INV-2026-7", or a very long number.
_CODE_IN_TEXT = re.compile(
    r"(?a)(?<![\w-])(?:(?=[\w-]{0,60}?[A-Za-z][-_]?\d)\w+(?:-\w*\d\w*|-[A-Za-z]+(?=-\w*\d))*|\d{16,})"
)
_ID_WORDS = frozenset(
    {"id", "ids", "uuid", "guid", "ref", "reference", "sku", "iban", "account", "email"}
)
_NUMBER_WORDS = frozenset({"number", "numbers", "no", "nr"})
_NUMBERED_BY_POSITION = frozenset({"page", "line", "row", "column", "port"})
# A whole value that is shaped like a code or an e-mail address.
_CODE = re.compile(
    r"#?(?=[\w-]*\d)(?=[\w-]*[A-Z_])[A-Za-z][\w-]{4,60}"
    r"|[\w.+-]{1,64}@[\w-]{1,63}\.[\w.]{2,63}"
)
# The keys whose values the model is meant to choose.
_MADE_UP_BY_DESIGN = re.compile(r"(?i)idempoten|request_?id|nonce|^new_|name$|title|path")


def values_in(used: Any) -> Iterator[tuple[str, bool]]:
    """Yield each text in arguments or an answer, and whether it is short enough to follow whole."""
    is_structure = not isinstance(parse_json(used), str)
    for text in leaves(used):
        shortest = 2 if text.isdigit() else _SHORTEST_PHRASE
        if len(text) >= shortest and text not in ("true", "false"):
            yield text, is_structure and len(text) <= _LONGEST_PHRASE


def values_mentioned(text: str) -> list[str]:
    """Return the addresses, dates, codes and numbers in a text, as they are written there."""
    written = canonical(text)
    found = addresses(written) if "@" in written else []
    rest = _without(written, found)
    if any(map(str.isdigit, rest)):
        moments, _ = extract_moments(_without_codes(rest).lower())
        dates_and_times = [moment.text for moment in moments]
        rest = _without(rest, dates_and_times)
        found += [*dates_and_times, *_CODE_IN_TEXT.findall(rest)]
        for number in quantities(_CODE_IN_TEXT.sub(" ; ", rest).lower()):
            if not number.is_spelled and len(number.text) > 1:
                found.append(f"-{number.text}" if number.is_negative else number.text)
    lowered = written.lower()
    return [_as_written(value, written, lowered) for value in dict.fromkeys(found)]


def _without_codes(text: str) -> str:
    """Leave out the codes that open with a letter, as "INV-2026-05-03" holds no date."""
    return _CODE_IN_TEXT.sub(lambda code: " ; " if code[0][0].isalpha() else code[0], text)


def _without(text: str, values: list[str]) -> str:
    if not values:
        return text
    longest_first = sorted(set(values), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), " ; ", text, flags=re.IGNORECASE)


def _as_written(value: str, written: str, lowered: str) -> str:
    """Give a value that was found in lower case the capitals that it has in the text."""
    start = lowered.find(value) if value.islower() and len(written) == len(lowered) else -1
    return value if start < 0 else written[start : start + len(value)]


def ids_in(arguments: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    """Yield the arguments that name something which should exist already, with their keys.

    An id is known by its key, or under any key by its shape: a code, or an email address.
    """
    stack: list[tuple[str, Any]] = list((arguments or {}).items())[::-1]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack.extend(reversed(value.items()))
        elif isinstance(value, list):
            stack.extend((key, item) for item in reversed(value))
        elif isinstance(value, str | int) and not _MADE_UP_BY_DESIGN.search(str(key)):
            text = str(value)
            if " " not in text and (_CODE.fullmatch(text) or _is_named_an_id(str(key), text)):
                yield key, text


def _is_named_an_id(key: str, value: str) -> bool:
    """Say whether a key names an id, as ``order_number`` does and ``page_number`` does not."""
    if len(value) < 3 or not re.search(r"[\d@]", value):
        return False
    *thing, last = name_words(key) or ("",)
    is_a_things_number = (
        last in _NUMBER_WORDS and bool(thing) and thing[-1] not in _NUMBERED_BY_POSITION
    )
    return last in _ID_WORDS or is_a_things_number
