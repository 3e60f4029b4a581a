"""Finding the JSON in text: lines, documents back to back, and either among log messages.

What is broken is handed on as damage, and the scan resumes at the next record.
"""

from collections.abc import Iterator
from typing import IO, Any

from heeler._json import loads
from heeler._reading import limits
from heeler._reading.decoding import decoder
from heeler._reading.passage import Passage
from heeler._reading.pieces import Found, Piece, too_large


def scan(stream: IO[bytes], shape: Any = None) -> Iterator[Piece]:
    """Yield what the stream holds. A document that fits the type ``shape`` is decoded as one."""
    decode = decoder(shape)
    number, offset = 1, stream.tell()
    while line := stream.readline(limits.RECORD_BYTES + 1):
        if len(line) > limits.RECORD_BYTES:
            yield too_large(line, number)
            return
        text = line
        try:
            if line.startswith((b'"{', b'"[')):  # JSON that was encoded twice
                text = loads(line).encode()
            value = decode(text) if text.startswith((b"{", b"[")) else None
        except (ValueError, RecursionError):
            value = None
        if value is not None:
            yield Found(value, text, number, offset if text is line else None)
            number, offset = number + 1, offset + len(line)
            continue
        passage = Passage(stream, line, number, decode)
        yield from passage.pieces()
        if passage.gave_up:
            return
        number, offset = passage.line_at(len(passage.text)), stream.tell()
