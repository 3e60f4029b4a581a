"""OTLP for Heeler's other packages: one that receives it, or reads a format made from it.

A request is read into entries, which are untranslated spans. ``join`` makes the run of all the
entries that have one trace id, and a ``LongRun`` does so a span at a time. A dialect fills in a
span with ``hear``, ``read_raw_reply``, ``read_chain`` and ``read_tool``.
"""

from heeler_otel._agent_names import name_without_root
from heeler_otel._attributes import without_binary
from heeler_otel._envelopes.entries import MALFORMED, Entry, Exported, Lost, cause
from heeler_otel._envelopes.joining import fuller, join
from heeler_otel._envelopes.long_runs import LongRun, Records, span_id_of
from heeler_otel._envelopes.otlp import read_request as read_json_request
from heeler_otel._envelopes.otlp_quick import read as read_usual_request
from heeler_otel._envelopes.protobuf import read_request as read_protobuf_request
from heeler_otel._envelopes.times import from_nanoseconds, nanoseconds_of
from heeler_otel._envelopes.wire import encode_field
from heeler_otel._logfire import join_streams, split_streams
from heeler_otel._messages import hear, read_raw_reply
from heeler_otel._review import review_again
from heeler_otel._spans import REMOTE_PARENT, under_its_caller
from heeler_otel._steps import read_chain, read_tool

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
    "fuller",
    "hear",
    "join",
    "join_streams",
    "name_without_root",
    "nanoseconds_of",
    "read_chain",
    "read_json_request",
    "read_protobuf_request",
    "read_raw_reply",
    "read_tool",
    "read_usual_request",
    "review_again",
    "span_id_of",
    "split_streams",
    "under_its_caller",
    "without_binary",
]
