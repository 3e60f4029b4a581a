"""How received spans and whole traces are encoded in their rows.

A whole trace is its stored form, compressed. A received span is JSON, as it was before any dialect
read it.

A model call's span has the whole conversation so far, so the spans of a long run repeat one
another. To keep that text once without parsing it, a large span is cut into chunks at places that
its content decides. Equal text then gives equal chunks wherever it stands. The span's row holds the
digests of its chunks, and the run has each chunk once.
"""

import zlib
from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Any

import msgspec
from pyfastcdc import FastCDC
from sqlalchemy import Connection, insert, select

from heeler import AgentTrace, HeelerError
from heeler.plugin import Span
from heeler_monitor._store import tables
from heeler_monitor._store.database import in_batches
from heeler_otel.otlp import Exported
from heeler_toolkit.internals import dumps, from_stored, loads, to_line

_LARGEST_WHOLE_SPAN = 16 << 10
_LARGEST_DIGEST_LIST = 4 << 10
_CHUNK_BYTES = 2 << 10
_DIGEST_BYTES = 16
_DIGESTS_FOLLOW = b"\0"  # marks a list of digests, since no JSON starts with NUL

Chunks = dict[bytes, bytes]
"""Chunks by their digests."""


class _ReceivedSpan(msgspec.Struct, omit_defaults=True):
    span: Span
    resource: dict[str, Any] = {}
    remote: bool = False


_span_decoder = msgspec.json.Decoder(_ReceivedSpan)


def encode_trace(trace: AgentTrace) -> bytes:
    return zlib.compress(to_line(trace), 1)


def decode_trace(body: bytes) -> AgentTrace:
    try:
        return from_stored(loads(zlib.decompress(body)))
    except (zlib.error, ValueError) as error:
        raise HeelerError(f"its trace is damaged: {error}") from None


def encode_span(entry: Exported, chunks: Chunks) -> bytes:
    """Return what the span's row is to hold. If it is large, add its chunks to ``chunks``."""
    body = dumps(_ReceivedSpan(entry.span, entry.resource, entry.remote))
    largest = _LARGEST_WHOLE_SPAN
    while len(body) > largest:
        body = _cut_into_chunks(body, chunks)
        # Lists of digests repeat one another as the spans do, so a long list is cut up too.
        largest = _LARGEST_DIGEST_LIST
    return body


def span_json(row: bytes, chunks: Mapping[bytes, bytes]) -> bytes:
    """Return the JSON of the span in a row, putting it together from its chunks if it has any."""
    while row.startswith(_DIGESTS_FOLLOW):
        starts = range(len(_DIGESTS_FOLLOW), len(row), _DIGEST_BYTES)
        try:
            row = b"".join([chunks[row[start : start + _DIGEST_BYTES]] for start in starts])
        except (KeyError, zlib.error):
            raise HeelerError("a span is damaged: a part of its text is missing") from None
    return row


def decode_span(json: bytes, trace_id: str) -> Exported:
    try:
        found = _span_decoder.decode(json)
    except (msgspec.MsgspecError, ValueError) as error:
        raise HeelerError(f"a span is damaged: {error}") from None
    return Exported(trace_id, found.span, found.resource, found.remote)


def digest_of(data: bytes | memoryview) -> bytes:
    return sha256(data).digest()[:_DIGEST_BYTES]


def _cut_into_chunks(body: bytes, chunks: Chunks) -> bytes:
    """Add the body's chunks to ``chunks``, and return the list of their digests."""
    digests = [_DIGESTS_FOLLOW]
    for chunk in FastCDC(_CHUNK_BYTES).cut_buf(body):
        digest = digest_of(chunk.data)
        digests.append(digest)
        if digest not in chunks:
            chunks[digest] = bytes(chunk.data)
    return b"".join(digests)


class StoredChunks(dict[bytes, bytes]):
    """A run's chunks by their digests. Each is decompressed when it is first asked for."""

    def __init__(self) -> None:
        self.compressed: dict[bytes, bytes] = {}

    def __missing__(self, digest: bytes) -> bytes:
        return self.setdefault(digest, zlib.decompress(self.compressed[digest]))


def read_chunks(connection: Connection, trace_ids: Collection[str]) -> dict[str, StoredChunks]:
    """Return the chunks of those runs that have any."""
    found: dict[str, StoredChunks] = {}
    query = select(tables.chunks).where(tables.chunks.c.trace_id.in_(trace_ids))
    for row in connection.execute(query):
        found.setdefault(row.trace_id, StoredChunks()).compressed[row.digest] = row.body
    return found


def write_chunks(connection: Connection, trace_id: str, chunks: Chunks) -> None:
    """Add the chunks that a run does not have yet. The caller holds the lock on its row."""
    column = tables.chunks.c
    for digests in in_batches(chunks):
        query = select(column.digest).where(column.trace_id == trace_id, column.digest.in_(digests))
        stored = set(connection.scalars(query))
        rows = [
            {"trace_id": trace_id, "digest": digest, "body": zlib.compress(chunks[digest], 1)}
            for digest in digests
            if digest not in stored
        ]
        if rows:
            connection.execute(insert(tables.chunks), rows)
