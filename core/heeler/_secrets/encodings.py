"""Text that has been encoded: base64, base32, hexadecimal, and the escapes of URLs, HTML and code.

A stretch counts only if it decodes to readable text, so a hash, an id or an image hides nothing.
"""

import html
import re
import string
from base64 import b32decode, b64decode
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import unquote_plus

# A line of base64 is wrapped at 64 or 76 characters, and a report may show the break as a space.
_BASE64 = r"(?<![\w+/-])(?:[\w+/-]{60,76}+\s{1,2}(?=[\w+/=-]{4}))*[\w+/-]++={0,6}"
_RUN = re.compile(rf"(?=[\w+/-]{{7}}[\w+/=-]){_BASE64}", re.ASCII)
_PLAIN = re.compile(
    r"[A-Z]?[a-z_/-]+|[\d_/-]{1,11}"  # words, and a number
    r"|[\d-]{10}T\d\d|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"  # a time, and a UUID
)
_HEX = re.compile(r"(?:0x)?[\da-fA-F]+")
_BASE32 = re.compile(r"[A-Z2-7]+=*")
_ONE_LINE = re.compile(r"[\w+/-]{7,}={0,2}", re.ASCII)
_LINE = re.compile(r"\S{8,}")
_PART_OF_A_PATH = re.compile(r"[A-Za-z\d+]{16,}=*")
_SPACED_HEX = re.compile(r"\b[\da-fA-F]{2}(?:[ :][\da-fA-F]{2}){5,}+\b")
_ESCAPE = re.compile(r"%[\da-fA-F]{2}|&#x?[\da-fA-F]{2,6};|\\x[\da-fA-F]{2}|\\u[\da-fA-F]{4}")
_UNREADABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f]")
_SHORTEST = 8
_SHORTEST_LINE = 60


def byte_table(kept: dict[str, str]) -> bytes:
    """Return a table for ``bytes.translate`` that makes a space of all that is not ``kept``."""
    return "".join(kept.get(chr(code), " ") for code in range(256)).encode()


_ONLY_HEX = byte_table(dict.fromkeys(string.hexdigits, "h"))
# The characters that may be in an encoded word, by class: lower case, capitals, and all others.
_CLASSES = byte_table(
    dict.fromkeys(string.ascii_lowercase + "_/-", "a")
    | dict.fromkeys(string.ascii_uppercase, "A")
    | dict.fromkeys(string.digits + "+=", "0")
)
_REST_OF_AN_UNUSUAL_WORD = re.compile(b"0[a0]*")


def encoded_stretches(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start and end of each encoded stretch, and what it says.

    All text comes this way, so a quick test goes before each pattern.
    """
    if len(text) < _SHORTEST:
        return
    if any(map(_may_be_encoded, _unusual_words(text))):
        yield from _decoded_runs(text)
    if b"hh hh hh hh hh hh" in text.encode(errors="replace").translate(_ONLY_HEX):
        for run in _SPACED_HEX.finditer(text):
            if decoded := _readable(bytes.fromhex, run[0].replace(":", "")):
                yield *run.span(), decoded
    if any(start in text for start in ("%", "&#", "\\x", "\\u")) and _ESCAPE.search(text):
        for run in re.finditer(r"""[^\s"']+""", text):
            if _ESCAPE.search(run[0]):
                yield *run.span(), _unescaped(run[0])


def _unusual_words(text: str) -> set[str]:
    """Return the long words that have a digit, a + or =, or a capital after their first letter."""
    # Each character becomes its class. Then a first capital counts as "a", and any other as "0".
    classes = b" " + text.encode("ascii", errors="replace").translate(_CLASSES)
    classes = classes.replace(b" A", b" a").replace(b"A", b"0")
    words = set()
    for rest in _REST_OF_AN_UNUSUAL_WORD.finditer(classes):
        start = classes.rfind(b" ", 0, rest.start())  # the added space shifts each index by one
        if rest.end() - 1 - start >= _SHORTEST:
            words.add(text[start : rest.end() - 1])
    return words


def _may_be_encoded(word: str) -> bool:
    if _PLAIN.fullmatch(word):
        return False
    return len(word) >= _SHORTEST_LINE or _is_encoded(word)


@lru_cache(maxsize=1 << 14)
def _is_encoded(word: str) -> bool:
    return any(_decoded_runs(word))


def _decoded_runs(text: str) -> Iterator[tuple[int, int, str]]:
    for run in _RUN.finditer(text):
        written = run[0]
        if _PLAIN.fullmatch(written):
            continue
        # Where the whole is not encoded, a line of it may be, or a part of a path or a name.
        places = [(0, len(written)), *(part.span() for part in _PART_OF_A_PATH.finditer(written))]
        if len(lines := written.split()) > 1:
            places.append((0, written.rfind(lines[-1])))
            places += [line.span() for line in _LINE.finditer(written)]
        for start, end in dict.fromkeys(places):
            if decoded := _decoded("".join(written[start:end].split())):
                yield run.start() + start, run.start() + end, decoded


def from_base64(text: str) -> str | None:
    """Return what a text says, if the whole of it is base64 of readable text."""
    if not _ONE_LINE.fullmatch(text):
        return None
    return _readable(lambda digits: b64decode(f"{digits}==", altchars=b"-_"), text)


def _decoded(run: str) -> str | None:
    if _HEX.fullmatch(run):
        return _readable(bytes.fromhex, run.removeprefix("0x"))
    if _BASE32.fullmatch(run):
        digits = run.rstrip("=")
        if decoded := _readable(b32decode, digits + "=" * (-len(digits) % 8)):
            return decoded
    return from_base64(run)


def _readable(decode: Callable[[str], bytes], digits: str) -> str | None:
    try:
        text = decode(digits).decode()
    except ValueError:
        return None
    return None if _UNREADABLE.search(text) else text


def _unescaped(text: str) -> str:
    text = re.sub(
        r"\\x([\da-fA-F]{2})|\\u([\da-fA-F]{4})", lambda m: chr(int(m[1] or m[2], 16)), text
    )
    return html.unescape(unquote_plus(text))
