"""Cutting a stream of text into JSON documents.

Nearly always each line is one document, and is simply decoded. Anything else is searched for:
documents that span lines or share them, that lie among log messages, or that are broken. A broken
one is handed on as ``Damage``, and reading resumes at the next line that has no indent.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import IO, Any, NamedTuple

import msgspec

from heeler._json import end_of_document, loads
from heeler._reading import limits

TOO_DEEP = f"the JSON is nested too deeply: the limit is {limits.DEPTH} levels"
NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
_TOO_LARGE = (
    "the record is larger than {} MiB, so the file was read no further; export smaller records, "
    "one to a line"
)

_FIRST_WINDOW = 1 << 14
_LONGEST_TOKEN = 16  # a window may end in the middle of `-Infinity` or of an escape
# What may lie between documents: space, commas, the separator of json-seq and byte order marks.
_SEPARATORS = re.compile(r"(?:[\s,\x1e]|\xef\xbb\xbf)*+", re.ASCII)
# A line that opens with a brace is meant as JSON. Elsewhere, "[INFO]" and "{name}" are prose.
_OPENS_LINE = re.compile(r'\{|\[\s*(?:[{"\]]|\[\s*[{\[])')
_OPENS_MID_LINE = re.compile(r'(?:\[\s*)?\{\s*"|[{\[][ \t\r]*$', re.MULTILINE)
# Not a log message, but the remains of a record: its punctuation, or bytes that are no text.
_REMAINS = re.compile(r'[\w\\\x80-\xff]"\s*:\s*["{\[\dtfn-]|["}\]][}\]]+,?\s*$|^[}\]]|[\x00-\x06]')
_NEXT_UNINDENTED = re.compile(r"\n(?=[^\s}\]])", re.ASCII)
_FIRST_KEY = re.compile(r'\{\s*"[^"\n]*"\s*:')
# These turn each opening bracket into 1 and each closing one into -1, and drop all other bytes.
_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))

_Decode = Callable[[bytes], Any]


class Decoded(NamedTuple):
    """One document or row. ``offset`` is where ``text`` lies in the stream, if it lies there."""

    value: Any
    text: bytes
    line: int
    offset: int | None = None


class Damage(NamedTuple):
    """What could not be decoded. Of a broken array, ``items`` has those that are whole."""

    why: str
    text: bytes
    line: int
    items: list[Any] | None = None


def json_documents(stream: IO[bytes], shape: Any = None) -> Iterator[Decoded | Damage]:
    """Yield what the stream holds. A document that fits the type ``shape`` is decoded as one."""
    decode = _decoder(shape)
    line = 1
    offset = line_start = 0
    at_line_start = True  # nothing but separators has been read of this line
    while True:
        if at_line_start:
            data = stream.readline(limits.RECORD_BYTES)
            if whole := _whole_line(data, decode, line, offset):
                yield whole
                line += 1
                line_start = offset = offset + len(data)
                continue
        window, extent = _search(stream, offset, column=offset - line_start)
        if not window:
            return
        if extent is None:
            why = _TOO_LARGE.format(limits.RECORD_BYTES // limits.MIB)
            yield Damage(why, window[: limits.MIB], line)
            return
        if extent.start is not None:
            yield _piece(window, extent, decode, line, offset)
        if newlines := window.count(b"\n", 0, extent.end):
            line += newlines
            line_start = offset + window.rfind(b"\n", 0, extent.end) + 1
        at_line_start = extent.start is None and (at_line_start or newlines > 0)
        offset = stream.seek(offset + extent.end)


def _whole_line(data: bytes, decode: _Decode, line: int, offset: int) -> Decoded | None:
    """Decode a line that is one whole document, or return None."""
    with suppress(ValueError, RecursionError):
        if data.startswith((b"{", b"[")):
            return Decoded(decode(data), data, line, offset)
        if data.startswith((b'"{', b'"[')):  # JSON that was encoded twice
            text = loads(data).encode()
            return Decoded(decode(text), text, line)
    return None


def _decoder(shape: Any) -> _Decode:
    if shape is None:
        return _decode_untyped
    decode_typed = msgspec.json.Decoder(shape).decode

    def decode(text: bytes) -> Any:
        try:
            return decode_typed(text)
        except (msgspec.MsgspecError, UnicodeError):
            return _decode_untyped(text)

    return decode


def _decode_untyped(text: bytes) -> Any:
    value = loads(text)
    # Counting brackets is quick, but counts those inside strings too.
    steps = memoryview(text.translate(_BRACKET_STEPS, _NOT_BRACKETS)).cast("b")
    if len(steps) > limits.DEPTH and max(accumulate(steps)) > limits.DEPTH and _is_too_deep(value):
        raise RecursionError
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.DEPTH):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    return bool(level)


class _Extent(NamedTuple):
    """Where the next thing in a window lies. Separators and log messages have no ``start``."""

    end: int
    start: int | None = None
    problem: str | None = None
    problem_at: int = 0
    items: list[Any] | None = None


def _search(stream: IO[bytes], offset: int, column: int) -> tuple[bytes, _Extent | None]:
    """Read ever larger windows until one holds the next thing whole. At the limit, give None."""
    size = min(_FIRST_WINDOW, limits.RECORD_BYTES)
    while True:
        stream.seek(offset)
        window = stream.read(size)
        is_last = len(window) < size
        # Latin-1 gives each byte one character, so a position in the text is one in the window.
        extent = _next_extent(window.decode("latin-1"), column, is_last=is_last)
        if is_last or extent.end < size:
            return window, extent
        if size == limits.RECORD_BYTES:
            return window, None
        size = min(8 * size, limits.RECORD_BYTES)


def _piece(
    window: bytes, extent: _Extent, decode: _Decode, line: int, offset: int
) -> Decoded | Damage:
    """Decode what an extent holds, or describe its damage."""
    start = extent.start or 0
    text = window[start : extent.end]
    if extent.problem:
        line += window.count(b"\n", 0, extent.problem_at)
        return Damage(extent.problem, text, line, extent.items)
    try:
        return Decoded(decode(text), text, line, offset + start)
    except UnicodeDecodeError as error:
        return Damage(NOT_UTF8, text, line + text.count(b"\n", 0, error.start))
    except RecursionError:
        return Damage(TOO_DEEP, text, line)


def _next_extent(text: str, column: int, *, is_last: bool) -> _Extent:
    """Find the next document, damage or filler. If it may go on past the text, it ends there."""
    if separators_end := _past_separators(text, 0):
        return _Extent(separators_end)
    line_end = _line_end(text, 0)
    opening = _OPENS_LINE.match(text) or _OPENS_MID_LINE.search(text, 0, line_end)
    if _REMAINS.search(text, 0, opening.start() if opening else line_end):
        return _Extent(_next_record(text, 0, 0), 0, "not valid JSON: its start is missing")
    if not opening:
        return _Extent(line_end)
    start = opening.start()
    try:
        return _Extent(end_of_document(text, start), start)
    except json.JSONDecodeError as error:
        if not is_last and (_ran_out(error) or error.pos > len(text) - _LONGEST_TOKEN):
            return _Extent(len(text), start)
        if start > 0 and '"' not in text[start : error.pos]:  # a bracket in a log message
            return _Extent(line_end)
        return _broken(text, start, error, column)
    except (RecursionError, ValueError) as error:
        problem = TOO_DEEP if isinstance(error, RecursionError) else f"not valid JSON: {error}"
        return _Extent(_next_record(text, start, start), start, problem)


def _broken(text: str, start: int, error: json.JSONDecodeError, column: int) -> _Extent:
    """Return the extent of a document that failed to parse, with the likeliest cause."""
    items, last_item = _whole_items(text, start) if text[start] == "[" else ([], start)
    end = _next_record(text, start, last_item)
    # The parser goes on into the record after a cut one, and only fails there.
    failed_in_next = not items and error.pos >= end and not text.startswith('"', end + 1)
    if _ran_out(error) or failed_in_next:
        problem = "it is cut off"
        problem_at = len(text[:end].rstrip())
    else:
        column = error.colno + (column if error.lineno == 1 else 0)
        problem = f"{error.msg.removesuffix(' at')} at column {column}"
        problem_at = error.pos
    return _Extent(end, start, f"not valid JSON: {problem}", problem_at, items or None)


def _next_record(text: str, start: int, after: int) -> int:
    """Return where to go on, given that the record at ``start`` breaks somewhere past ``after``."""
    line = text[start : _line_end(text, start)].rstrip()
    # A writer that was killed in mid-line may have had its successor append to the same line.
    if (key := _FIRST_KEY.match(line)) and (again := line.rfind(key[0], key.end())) > 0:
        with suppress(ValueError, RecursionError):
            if end_of_document(line, again) == len(line):
                return start + again
    found = _NEXT_UNINDENTED.search(text, after)
    return found.start() if found else len(text)


def _whole_items(text: str, start: int) -> tuple[list[Any], int]:
    """Return the items of a broken array that are whole, and where the last one tried opens.

    If each item opens a line, those after a broken one are found by their indent.
    """
    position = _past_separators(text, start + 1)
    _, newline, indent = text[start:position].rpartition("\n")
    if not newline:
        text = text[: _line_end(text, start)]
    next_item_or_end = re.compile(rf"\n(?P<indent>{re.escape(indent)})(?=[{{\[])|\n(?=[^\s}}])")
    items = []
    last_item = start
    while text.startswith(("{", "["), position):
        last_item = position
        try:
            end = end_of_document(text, position)
            items.append(_decode_untyped(text[position:end].encode("latin-1")))
        except (ValueError, RecursionError):
            found = next_item_or_end.search(text, position)
            if found is None or found["indent"] is None:
                break
            end = found.end()
        position = _past_separators(text, end)
    return items, last_item


def _ran_out(error: json.JSONDecodeError) -> bool:
    return error.pos >= len(error.doc) or error.msg.startswith("Unterminated")


def _past_separators(text: str, position: int) -> int:
    found = _SEPARATORS.match(text, position)
    return found.end() if found else position


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
