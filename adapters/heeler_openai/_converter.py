"""OpenAI chat transcripts, completions, and logs of requests with their completions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Record, Run, Sample, Source
from heeler_openai._log_records import (
    RUN_KEYS,
    SESSION_KEYS,
    Logged,
    failure,
    find_chat,
    nested_chats,
)
from heeler_openai._messages import foreign_part, is_message, is_message_list, label
from heeler_openai._spans import new_run
from heeler_openai._tool_loops import ToolLoops
from heeler_openai._transcripts import is_transcript, transcript_runs

# A converter that knows a record's own format should always be surer than this one.
_SURE, _DOUBTFUL = 0.5, 0.1


class _Chat(NamedTuple):
    value: Any
    where: str
    id: str


class OpenAIConverter:
    """OpenAI Chat Completions: transcripts and completions, bare or under any key of a record."""

    def detect(self, sample: Sample) -> float:
        if any(map(_is_span_export, sample.values)):
            return 0.0
        if sample.values and all(map(is_message, sample.values)):
            return _DOUBTFUL if any(map(foreign_part, sample.values)) else _SURE
        for value in sample.values:
            try:
                if logged := find_chat(value):
                    return _DOUBTFUL if logged.unread or logged.reply_unread else _SURE
            except ValueError:
                return _DOUBTFUL  # reading it will say what is wrong
            if is_message(value) or nested_chats(value):
                return _DOUBTFUL
        return 0.0

    def read(self, source: Source) -> Iterator[Run]:
        loops = ToolLoops()
        for chat in _chats(source):
            try:
                yield from _runs(chat.value, chat.id, loops)
            except ValueError as error:
                raise HeelerError(f"{chat.where}: {error}") from error
        yield from loops.unfinished()


def _is_span_export(value: Any) -> bool:
    """A span often holds a chat, but is one step of a run and not a run."""
    return isinstance(value, dict) and (
        not value.keys().isdisjoint(("run_type", "observations", "spans", "span_data"))
        or ("attributes" in value and "messages" not in value)
    )


def _runs(value: Any, fallback_id: str, loops: ToolLoops) -> Iterator[Run]:
    logged = find_chat(value)
    if logged is None and (error := failure(value)):
        yield new_run(Logged(fields={**value, "error": error}), fallback_id)
    elif logged is None:
        if not (inner := nested_chats(value)):
            raise ValueError("it has no chat messages and no completion")
        for index, item in enumerate(inner):
            yield from _runs(item, f"{fallback_id}-{index}", loops)
    elif not is_transcript(logged):
        yield from loops.add(logged, fallback_id)
    elif not (logged.fields.get("error") and loops.add_failure(logged)):
        yield from transcript_runs(logged, fallback_id)


def _chats(source: Source) -> Iterator[_Chat]:
    """Yield each record. Messages that stand one to a line are gathered, by conversation."""
    for file in source.files:
        loose: dict[str | None, _Chat] = {}
        for document in file.records():
            whole = is_message_list(document.value)
            for record in [document] if whole else document.items():
                if message := _loose_message(record.value):
                    _gather(loose, record, message)
                else:
                    yield _Chat(record.value, record.where, record.id)
        yield from loose.values()


def _loose_message(value: Any) -> dict[str, Any] | None:
    if is_message(value):
        return dict(value)
    if not isinstance(value, dict) or not is_message(value.get("message")):
        return None
    if any(isinstance(item, list | dict) for key, item in value.items() if key != "message"):
        return None  # the rest of the conversation may be there
    ids = {key: value[key] for key in (*SESSION_KEYS, *RUN_KEYS) if key in value}
    return {**ids, **value["message"]}


def _gather(loose: dict[str | None, _Chat], record: Record, message: dict[str, Any]) -> None:
    session, run_id = label(message, *SESSION_KEYS), label(message, *RUN_KEYS)
    if (key := session or run_id) not in loose:
        ids = {"session_id": session} if session else {"id": run_id}
        loose[key] = _Chat({**ids, "messages": []}, record.where, record.id)
    loose[key].value["messages"].append(message)
