"""Transcripts, replies, streams and logs of requests, in Chat Completions and Responses."""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import Run, Sample, Source
from heeler_openai._entries import Entries, loose_message, unwrap_piece
from heeler_openai._exchanges import Exchange
from heeler_openai._halves import paired
from heeler_openai._items import first_foreign
from heeler_openai._log_records import failure, find_chat, nested_chats
from heeler_openai._logged import Entry
from heeler_openai._shapes import get
from heeler_openai._tool_loops import ToolLoops
from heeler_openai._transcripts import is_rollout, is_transcript, rollout_run, transcript_runs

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
        loops = ToolLoops()
        entries = (entry for file in source.files for entry in Entries(file))
        for entry in paired(entries, several_files=len(source.files) > 1):
            yield from _read(entry, loops)
        for record, run in loops.unfinished():
            with record.guard():  # so that it is this record's file whose damage counts
                yield run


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


def _read(entry: Entry, loops: ToolLoops) -> list[Run]:
    if entry.whole:
        return entry.record.runs(lambda _: _runs(entry, loops))
    with entry.record.guard():
        return _runs(entry, loops)
    return []


def _runs(entry: Entry, loops: ToolLoops) -> list[Run]:
    logged = entry.logged
    if is_rollout(logged):
        return [rollout_run(logged, entry.id)]
    if not is_transcript(logged):
        return loops.add(Exchange(entry))
    if logged.fields.get("error") and not logged.replies and loops.awaits(retry := Exchange(entry)):
        return loops.add(retry)
    return list(transcript_runs(logged, entry.id))
