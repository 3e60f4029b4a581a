"""Text in one spelling, so that it can be compared the way a reader would.

There are three steps. ``canonical`` gives NFKC, no invisible characters, and plain quotes and
hyphens. ``folded`` also lowers the case, and ``normalise`` also leaves single spaces.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from heeler._json import as_text, parse_json
from heeler._shared_list import SharedList

_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_PLAIN = {
    **dict.fromkeys(_INVISIBLE, ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2010\u2013\u2212", "-"),
}
_ASCII = bytes(range(128))

# Between spaces these are bullets or operators, and inside "2*3" or "user_id" they are no emphasis.
_EMPHASIS = r"""(?x)(?=[*_`~\\])(?:
    `+ | ~~ | \\(?=[_$])
  | (?<!\*)(?!(?<=\s)\*+\s|(?<=\d)\*+\d|(?<=[A-Za-z\d])\*[A-Za-z\d])\*+
  | (?<![\w\\])_++(?=\S) | (?<![\s_\\])_++(?!\w))"""


def canonical(text: str) -> str:
    """Return text with one spelling for each character. Case and spacing are kept."""
    if text.isascii():
        return text
    # Every shortened quotation has an ellipsis, which alone would make normalising slow.
    text = unicodedata.normalize("NFKC", text.replace("…", "..."))
    for odd in _PLAIN.keys() & beyond_ascii(text):
        text = text.replace(odd, _PLAIN[odd])
    return text


def folded(text: str) -> str:
    """Return canonical text in lower case. Turkish has two letters i, and both become "i"."""
    if text.isascii():
        return text.lower()
    return canonical(text).casefold().replace("i\u0307", "i").replace("\u0131", "i")


def beyond_ascii(text: str) -> str:
    """Return only a text's characters that are not ASCII, to search those and not all of it."""
    encoded = text.encode(errors="surrogatepass")
    return encoded.translate(None, _ASCII).decode(errors="surrogatepass")


def lowered(text: str) -> str:
    """Return text in lower case, with each character where it was. Only "İ" would become two."""
    return text.replace("\u0130", "i").lower()


def normalise(text: str, *, case_sensitive: bool = False) -> str:
    return " ".join((canonical(text) if case_sensitive else folded(text)).split())


def without_emphasis(text: str) -> str:
    """Drop Markdown's marks for bold, italic, struck and code text, and its escapes of _ and $."""
    if "*" in text or "_" in text or "`" in text or "~" in text or "\\" in text:
        return re.sub(_EMPHASIS, "", text)
    return text


def with_context(text: str, start: int, end: int) -> str:
    """Return ``text[start:end]`` with a few whole words on each side, and "…" where it is cut."""
    left = text.rfind(" ", 0, max(start - 40, 0)) + 1
    if start - left > 100:  # there is no space nearby to cut at
        left = start
    right = text.find(" ", end + 40)
    shown = text[left:] if right < 0 else f"{text[left:right]}…"
    return f"…{shown}" if left else shown


def searchable_texts(value: Any) -> Iterator[str]:
    """Yield a value's text, and then each text inside it, so that no JSON escape hides one."""
    if value is not None:
        yield as_text(value)
    parsed = parse_json(value)
    if not isinstance(parsed, str) or parsed is not value:
        yield from leaves(parsed)


def leaves(value: Any) -> Iterator[str]:
    """Yield the scalars of a structure as text, decoding any that are JSON themselves."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list | tuple | SharedList):
            stack.extend(reversed(item))
        elif (parsed := parse_json(item)) is not item:
            stack.append(parsed)
        elif item is not None:
            yield as_text(item)
