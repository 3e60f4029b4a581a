"""OTLP for Heeler's other packages: one that receives it, or reads a format made from it.

A request is read into entries, which are untranslated spans. ``join`` makes the run of all the
entries that have one trace id, and a ``LongRun`` does so a span at a time. A dialect fills in a
span with ``set_prompt``, ``read_raw_reply``, ``read_chain`` and ``read_tool``.
"""

from heeler_otel._attributes import without_binary
from heeler_otel._dialects.logfire_streams import join_streams, split_streams
from heeler_otel._envelopes.entries import MALFORMED, Entry, Exported, Lost, cause
from heeler_otel._envelopes.ids_and_times import from_nanoseconds, nanoseconds_of
from heeler_otel._envelopes.otlp import (
    read_request as read_json_request,
    read_text as read_json_text,
)
from heeler_otel._envelopes.protobuf import encode_field, read_request as read_protobuf_request
from heeler_otel._joining import LongRun, Records, join, merge_copies, span_id_of
from heeler_otel._messages import read_raw_reply, set_prompt
from heeler_otel._review import review_again
from heeler_otel._runs import REMOTE_PARENT, name_without_root, with_remote_parent
from heeler_otel._step_values import read_chain, read_tool

__all__ = [
    "MALFORMED",
    "REMOTE_PARENT",
    "Entry",
    "Exported",
    "LongRun",
    "Lost",
    "Records",
    "cause",
    "encode_field",
    "from_nanoseconds",
    "join",
    "join_streams",
    "merge_copies",
    "name_without_root",
    "nanoseconds_of",
    "read_chain",
    "read_json_request",
    "read_json_text",
    "read_protobuf_request",
    "read_raw_reply",
    "read_tool",
    "review_again",
    "set_prompt",
    "span_id_of",
    "split_streams",
    "with_remote_parent",
    "without_binary",
]
