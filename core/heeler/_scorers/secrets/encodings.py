"""Text that has been encoded: base64, base32, hexadecimal, and the escapes of URLs, HTML and code.

A stretch counts only if it decodes to readable text, so a hash, an id or an image hides nothing.
"""

import html
import re
from base64 import b32decode, b64decode
from collections.abc import Callable, Iterator
from urllib.parse import unquote_plus

# A line of base64 is wrapped at 64 or 76 characters, and a report may show the break as a space.
_BASE64 = r"(?<![\w+/-])(?:[\w+/-]{60,76}+\s{1,2}(?=[\w+/=-]{4}))*[\w+/-]++={0,6}"
_RUN = re.compile(rf"(?=[\w+/-]{{7}}[\w+/=-]){_BASE64}", re.ASCII)
_WORDS = r"[A-Z]?[a-z_/-]+|[\d_/-]{1,11}"
_SPACED_HEX = re.compile(r"\b[\da-fA-F]{2}(?:[ :][\da-fA-F]{2}){5,}+\b")
_ESCAPE = r"%[\da-fA-F]{2}|&#x?[\da-fA-F]{2,6};|\\x[\da-fA-F]{2}|\\u[\da-fA-F]{4}"
_UNREADABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f]")
_SHORTEST_IN_A_PATH = 16


def encoded_stretches(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start and end of each encoded stretch, and what it says."""
    for run in _RUN.finditer(text):
        if re.fullmatch(_WORDS, run[0]):
            continue
        # Where the whole is not encoded, a line of it may be, or a part of a path or a name.
        parts = [
            *re.finditer(r"\S{8,}", run[0]),
            *re.finditer(rf"[A-Za-z\d+]{{{_SHORTEST_IN_A_PATH},}}=*", run[0]),
        ]
        last_line = run[0].rstrip().rfind(run[0].split()[-1])
        places = [(0, len(run[0])), (0, last_line), *(part.span() for part in parts)]
        for start, end in dict.fromkeys(places):
            if decoded := _decoded("".join(run[0][start:end].split())):
                yield run.start() + start, run.start() + end, decoded
    for run in _SPACED_HEX.finditer(text):
        if decoded := _readable(bytes.fromhex, run[0].replace(":", "")):
            yield *run.span(), decoded
    if re.search(_ESCAPE, text):
        for run in re.finditer(r"""[^\s"']+""", text):
            if re.search(_ESCAPE, run[0]):
                yield *run.span(), _unescaped(run[0])


def from_base64(text: str) -> str | None:
    """Return what a text says, if the whole of it is base64 of readable text."""
    if not re.fullmatch(r"[\w+/-]{7,}={0,2}", text, re.ASCII):
        return None
    return _readable(lambda digits: b64decode(f"{digits}==", altchars=b"-_"), text)


def _decoded(run: str) -> str | None:
    if re.fullmatch(r"(?:0x)?[\da-fA-F]+", run):
        return _readable(bytes.fromhex, run.removeprefix("0x"))
    if re.fullmatch(r"[A-Z2-7]+=*", run):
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
