"""Transcripts, replies, streams and logs of requests, in Chat Completions and Responses."""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import Run, Sample, Source
from heeler_openai._entries import loose_message, unwrap_piece
from heeler_openai._items import first_foreign
from heeler_openai._log_records import failure, find_chat, nested_chats
from heeler_openai._shapes import get

# A converter that knows a record's own format should always be surer than this one.
_SURE, _DOUBTFUL = 0.5, 0.1


class OpenAIConverter:
    """OpenAI Chat Completions and Responses: transcripts, replies, streams, logs and batches."""

    def detect(self, sample: Sample) -> float:
        if any(map(_is_span_export, sample.values)):
            return 0.0
        messages = [loose_message(value) for value in sample.values]
        if messages and all(messages):
            return _DOUBTFUL if first_foreign(messages) else _SURE
        return next(filter(None, map(_confidence, sample.values)), 0.0)

    def read(self, source: Source) -> Iterator[Run]:
        from heeler_openai._runs import read_runs

        return read_runs(source)


def _confidence(value: Any) -> float:
    try:
        if unwrap_piece(value) or (get(value, "custom_id") and failure(value)):
            return _SURE
        if loose_message(value):
            return _DOUBTFUL
        if logged := find_chat(value):
            return _DOUBTFUL if logged.unread or logged.reply_unread else _SURE
    except (HeelerError, ValueError, TypeError, LookupError, AttributeError):
        return _DOUBTFUL  # reading it will say what is wrong
    return _DOUBTFUL if nested_chats(value) else 0.0


def _is_span_export(value: Any) -> bool:
    """A span often holds a chat, but is one step of a run and not a run."""
    return isinstance(value, dict) and (
        not value.keys().isdisjoint(("run_type", "observations", "spans", "span_data"))
        or ("attributes" in value and "messages" not in value)
        or isinstance(get(value.get("data"), "spans"), list)
    )
