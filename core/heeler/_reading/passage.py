"""The slow road of a scan: documents that span or share lines, and what is left of broken ones."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from heeler._json import end_of_document
from heeler._reading import limits
from heeler._reading.decoding import (
    TOO_DEEP,
    decode_plain,
)
from heeler._reading.pieces import Damage, Found, Noise, Piece, text_of, too_large

_FIRST_READ = 1 << 14
_BLANK = re.compile("[\\s\ufeff\x1e,]*")
# A line that opens with a brace is meant as JSON. Elsewhere, "[INFO]" and "{name}" are prose.
_OPENS_LINE = re.compile(r'\{|\[\s*(?:[{"\]]|\[\s*[{\[]|\Z)')
_OPENS_MID_LINE = re.compile(r'(?:\[\s*)?\{\s*"|[{\[][ \t\r]*$', re.MULTILINE)
# Not a log message, but the remains of a record: its punctuation, or bytes that are no text.
_DEBRIS = re.compile(r'[\w\\]"\s*:\s*["{\[\dtfn-]|["}\]][}\]]+,?\s*$|^\s*[}\]]|[\x00-\x06]')
_NEXT_UNINDENTED = re.compile(r"\n(?=[^\s}\]])")
_FIRST_KEY = re.compile(r'\{\s*"[^"\n]*"\s*:')
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Passage:
    """Lines that are not one document each. It reads on until a record ends with a line."""

    def __init__(
        self, stream: IO[bytes], first: bytes, line: int, decode: Callable[[bytes], Any]
    ) -> None:
        self.text = text_of(first)
        self.gave_up = False
        self._stream, self._decode = stream, decode
        self._line, self._counted = line, 0

    def line_at(self, position: int) -> int:
        if position >= self._counted:
            self._line += self.text.count("\n", self._counted, position)
        else:
            self._line -= self.text.count("\n", position, self._counted)
        self._counted = position
        return self._line

    def pieces(self) -> Iterator[Piece]:
        piece: Piece
        position = 0
        while (position := _end_of(_BLANK, self.text, position)) < len(self.text):
            if position > limits.MIB and position * 2 > len(self.text):
                self.line_at(position)
                self.text, self._counted, position = self.text[position:], 0, 0
            start = self._next_opening(position)
            stop = self._line_end(position) if start is None else start
            if _DEBRIS.search(self.text[position:stop]):
                piece = self._damage("not valid JSON: its start is missing", position)
                position += len(piece.text)
            elif start is None:
                piece, position = Noise(self.line_at(position)), stop
            else:
                piece, position = self._document(start, in_prose=start > position)
            yield piece
            if self.gave_up:
                return

    def _next_opening(self, position: int) -> int | None:
        if _OPENS_LINE.match(self.text, position):
            return position
        found = _OPENS_MID_LINE.search(self.text, position, self._line_end(position))
        return found.start() if found else None

    def _line_end(self, position: int) -> int:
        end = self.text.find("\n", position)
        return len(self.text) if end < 0 else end

    def _read_more(self, start: int) -> bool:
        """Add whole lines, and many at once: what is pending gets parsed again each time."""
        pending = len(self.text) - start
        if pending > limits.RECORD_BYTES:
            self.gave_up = True
            return False
        more = self._stream.read(min(max(_FIRST_READ, 7 * pending), limits.RECORD_BYTES // 2))
        if more and not more.endswith(b"\n"):
            more += self._stream.readline(limits.RECORD_BYTES)
        self.text += text_of(more)
        return bool(more)

    def _end_of_document(self, start: int) -> int:
        while True:
            try:
                return end_of_document(self.text, start)
            except json.JSONDecodeError as error:
                if not (self._runs_out(error) and self._read_more(start)):
                    raise

    def _runs_out(self, error: json.JSONDecodeError) -> bool:
        return error.pos >= len(self.text) or error.msg.startswith("Unterminated")

    def _document(self, start: int, *, in_prose: bool) -> tuple[Piece, int]:
        try:
            end = self._end_of_document(start)
        except json.JSONDecodeError as error:
            if self.gave_up:
                return too_large(self.text[start:], self.line_at(start)), len(self.text)
            if in_prose and '"' not in self.text[start : error.pos]:
                return Noise(self.line_at(start)), self._line_end(start)
            damage = self._broken(start, error)
        except (RecursionError, ValueError) as error:
            why = TOO_DEEP if isinstance(error, RecursionError) else f"not valid JSON: {error}"
            damage = self._damage(why, start)
        else:
            return self._decoded(start, end), end
        return damage, start + len(damage.text)

    def _decoded(self, start: int, end: int) -> Found | Damage:
        text = self.text[start:end]
        try:
            data = text.encode()
            return Found(self._decode(data), data, self.line_at(start))
        except UnicodeError:
            line = self.line_at(start + len(_NOT_UTF8.split(text, maxsplit=1)[0]))
            return Damage("not UTF-8 text; save the file as UTF-8", text, line)
        except RecursionError:
            return Damage(TOO_DEEP, text, self.line_at(start))

    def _broken(self, start: int, error: json.JSONDecodeError) -> Damage:
        items, at = self._whole_items(start) if self.text[start] == "[" else (None, start)
        end = self._resumption(start, at)
        next_record = items is None and error.pos >= end and self.text[end + 1 : end + 2] != '"'
        if self._runs_out(error) or next_record:
            why, fault = "it is cut off", start + len(self.text[start:end].rstrip())
        else:
            why, fault = f"{error.msg.removesuffix(' at')} at column {error.colno}", error.pos
        text = self.text[start:end]
        return Damage(f"not valid JSON: {why}", text, self.line_at(fault), items)

    def _damage(self, why: str, start: int) -> Damage:
        end = self._resumption(start, start)
        return Damage(why, self.text[start:end], self.line_at(start))

    def _resumption(self, start: int, at: int) -> int:
        """Return where the next record opens, given that the one at ``start`` breaks after ``at``.

        That is the next line with no indent, unless a writer that was killed had its successor
        append to the same line.
        """
        line_end = self._line_end(start)
        if key := _FIRST_KEY.match(self.text, start, line_end):
            again = self.text.rfind(key[0], key.end(), line_end)
            if again > 0 and self._fills_line(again, line_end):
                return again
        while not (found := _NEXT_UNINDENTED.search(self.text, at)):
            at = max(at, len(self.text) - 1)
            if not self._read_more(start):
                return len(self.text)
        return found.start()

    def _fills_line(self, start: int, line_end: int) -> bool:
        rest = self.text[start:line_end].rstrip()
        try:
            return end_of_document(rest, 0) == len(rest)
        except (ValueError, RecursionError):
            return False

    def _whole_items(self, start: int) -> tuple[list[Any] | None, int]:
        """Return the items of a broken array that are whole, and where the last one tried opens."""
        items: list[Any] = []
        position = last = _end_of(_BLANK, self.text, start + 1)
        if "\n" not in self.text[start:position]:
            sibling, last = None, start
        else:
            indent = self.text[self.text.rfind("\n", start, position) : position]
            sibling = re.compile(rf"{re.escape(indent)}(?=[{{\[])|\n(?=[^\s}}])")
        while self.text.startswith(("{", "["), position):
            last = position if sibling else last
            try:
                end = self._end_of_document(position)
                items.append(decode_plain(self.text[position:end].encode()))
            except (ValueError, RecursionError):
                found = self._search(sibling, position) if sibling else None
                if found is None or found[0] != indent:
                    break
                end = found.end()
            position = self._past_blank(end)
            if sibling is None and "," not in self.text[end:position]:
                break
        return items or None, last

    def _search(self, pattern: re.Pattern[str], position: int) -> re.Match[str] | None:
        while not (found := pattern.search(self.text, position)) and self._read_more(position):
            pass
        return found

    def _past_blank(self, position: int) -> int:
        while (end := _end_of(_BLANK, self.text, position)) == len(self.text):
            if not self._read_more(position):
                break
        return end


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
