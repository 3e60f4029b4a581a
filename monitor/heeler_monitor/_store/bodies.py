"""WRITE THIS DOCSTRING."""

import zlib
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

import msgspec
from pyfastcdc import FastCDC
from sqlalchemy import Connection, insert, select

from heeler import AgentTrace, HeelerError
from heeler.plugin import Span
from heeler_monitor._store.database import in_batches
from heeler_monitor._store.tables import chunks
from heeler_otel.otlp import Exported
from heeler_toolkit.internals import dumps, from_stored, loads, to_line

# FORMER MODULE bodies: How a span and a whole trace are written in their rows.


class _Received(msgspec.Struct, omit_defaults=True):
    span: Span
    resource: dict[str, Any] = {}
    remote: bool = False


_decode = msgspec.json.Decoder(_Received).decode


def span_body(entry: Exported) -> bytes:
    return dumps(_Received(entry.span, entry.resource, entry.remote))


def span_in(body: bytes, trace_id: str) -> Exported:
    try:
        found = _decode(body)
    except (msgspec.MsgspecError, ValueError) as error:
        raise HeelerError(f"a span is damaged: {error}") from None
    return Exported(trace_id, found.span, found.resource, found.remote)


def trace_body(trace: AgentTrace) -> bytes:
    return zlib.compress(to_line(trace), 1)


def trace_in(body: bytes) -> AgentTrace:
    try:
        return from_stored(loads(zlib.decompress(body)))
    except (zlib.error, ValueError) as error:
        raise HeelerError(f"its trace is damaged: {error}") from None


# FORMER MODULE chunks: Keeping once the text that a run's received spans repeat, without reading them.
#
# A model call's span has the whole conversation so far, in whatever vocabulary. So a large span is
# cut into chunks at places that its content decides, which makes equal text give equal chunks
# wherever it stands. The span's row then holds their digests, and the run has each chunk once.

_LARGEST_BODY, _LARGEST_LIST = 16 << 10, 4 << 10
_CHUNK_BYTES, _DIGEST_BYTES = 2 << 10, 16
_DIGESTS_FOLLOW = b"\0"  # no JSON opens with this


def cut(body: bytes, pieces: dict[bytes, bytes]) -> bytes:
    """Return what a span's row is to hold, and add its chunks to ``pieces``, by their digests."""
    largest = _LARGEST_BODY
    while len(body) > largest:
        digests = [_DIGESTS_FOLLOW]
        for chunk in FastCDC(_CHUNK_BYTES).cut_buf(body):
            digests.append(digest := digest_of(chunk.data))
            if digest not in pieces:
                pieces[digest] = bytes(chunk.data)
        # The lists of digests repeat one another as the bodies do, so a long one is cut in turn.
        body, largest = b"".join(digests), _LARGEST_LIST
    return body


def whole(row: bytes, pieces: Mapping[bytes, bytes]) -> bytes:
    """Return the body that ``cut`` was given."""
    while row.startswith(_DIGESTS_FOLLOW):
        starts = range(1, len(row), _DIGEST_BYTES)
        try:
            row = b"".join([pieces[row[start : start + _DIGEST_BYTES]] for start in starts])
        except (KeyError, zlib.error):
            raise HeelerError("a span is damaged: a part of its text is missing") from None
    return row


def digest_of(data: bytes | memoryview) -> bytes:
    return sha256(data).digest()[:_DIGEST_BYTES]


class StoredChunks(dict[bytes, bytes]):
    """A run's chunks by their digests. Each is decompressed when it is first asked for."""

    def __init__(self) -> None:
        self.compressed: dict[bytes, bytes] = {}

    def __missing__(self, digest: bytes) -> bytes:
        return self.setdefault(digest, zlib.decompress(self.compressed[digest]))


def read_chunks(connection: Connection, trace_ids: list[str]) -> dict[str, StoredChunks]:
    """Return the chunks of those runs that have any."""
    found: dict[str, StoredChunks] = {}
    for row in connection.execute(select(chunks).where(chunks.c.trace_id.in_(trace_ids))):
        found.setdefault(row.trace_id, StoredChunks()).compressed[row.digest] = row.body
    return found


def write_chunks(connection: Connection, trace_id: str, pieces: Mapping[bytes, bytes]) -> None:
    """Add the chunks that a run does not have. The caller holds the lock on its row."""
    rows = [
        {"trace_id": trace_id, "digest": digest, "body": zlib.compress(pieces[digest], 1)}
        for digest in _absent(connection, trace_id, pieces)
    ]
    if rows:
        connection.execute(insert(chunks), rows)


def _absent(
    connection: Connection, trace_id: str, pieces: Mapping[bytes, bytes]
) -> Iterator[bytes]:
    of_the_run = select(chunks.c.digest).where(chunks.c.trace_id == trace_id)
    for digests in in_batches(pieces):
        stored = set(connection.scalars(of_the_run.where(chunks.c.digest.in_(digests))))
        yield from (digest for digest in digests if digest not in stored)
