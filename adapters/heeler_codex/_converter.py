"""Sorting Codex's lines into threads, and telling rollouts from streams.

A sub-agent's thread has the key of the root thread, so the two are read together. If a thread has
a rollout and a stream, only the rollout is read, since it has all that the stream has.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import File, Run, Sample, Source
from heeler_codex._rollouts import Thread, runs_of
from heeler_codex._streams import streamed_runs
from heeler_payloads.values import Json, label, mapping

_ROLLOUT_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_STREAM_STARTS = ("thread.started", "session.created")
_STREAM_EVENTS = (*_STREAM_STARTS, "item.started", "item.completed")
# The streams of the first releases have the rollouts' events, each under "msg".
_OLDER_EVENTS = ("task_started", "exec_command_begin", "agent_reasoning", "agent_message")


class _Log(NamedTuple):
    """The lines of one thread, from one file."""

    thread_id: str
    is_stream: bool
    lines: list[Json]


class CodexConverter:
    """Codex's rollout files and ``codex exec --json`` streams, of any release."""

    def detect(self, sample: Sample) -> float:
        return 0.9 if any(_is_rollout_line(v) or _is_stream_line(v) for v in sample.values) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, _Log]]:
        for file in source.files:
            for log in _logs_in(file):
                meta = mapping(log.lines[0].get("payload"))
                origin = mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn")
                root = label(meta, "session_id") or label(origin, "parent_thread_id")
                yield root or log.thread_id, log

    def join(self, key: str, parts: list[_Log]) -> Iterator[Run]:
        by_length = sorted(parts, key=lambda log: len(log.lines))
        rollouts = {log.thread_id: log for log in by_length if not log.is_stream}
        yield from runs_of([Thread(log.lines, log.thread_id) for log in rollouts.values()])
        if key not in rollouts:
            yield from streamed_runs(key, [log.lines for log in parts if log.is_stream])


def _is_rollout_line(line: Any) -> bool:
    fields = mapping(line)
    is_wrapped = fields.get("type") in _ROLLOUT_LINES and isinstance(fields.get("payload"), dict)
    is_first = fields.keys() - {"git"} == {"id", "timestamp", "instructions"}
    return is_wrapped or is_first or fields == {"record_type": "state"}


def _is_stream_line(line: Any) -> bool:
    fields = mapping(line)
    is_older = label(fields.get("msg"), "type") in _OLDER_EVENTS and "id" in fields
    return is_older or fields.get("type") in _STREAM_EVENTS


def _logs_in(file: File) -> list[_Log]:
    """Return the threads in a file, which may be several files joined into one."""
    logs: list[list[Json]] = []
    fallback_id = ""
    for item in (item for record in file.records() for item in record.items()):
        with item.guard():
            line = item.value
            if not isinstance(line, dict):
                raise HeelerError("it is not a line of a Codex session")
            fallback_id = fallback_id or item.id
            if not logs or _starts_log(line, logs[-1]):
                logs.append([])
            logs[-1].append(line)
    return [
        _Log(_id_in(lines[0]) or f"{fallback_id}-{number}", any(map(_is_stream_line, lines)), lines)
        for number, lines in enumerate(logs)
    ]


def _starts_log(line: Json, earlier: list[Json]) -> bool:
    if line.get("type") == "session_meta" and not _is_copied_meta(line, earlier):
        return True
    return line.get("type") in _STREAM_STARTS or "workdir" in line


def _id_in(opening: Json) -> str | None:
    if opening.get("type") == "session_meta":
        return label(opening.get("payload"), "id")
    if "instructions" in opening:  # the first releases' rollouts
        return label(opening, "thread_id", "session_id", "id")
    return label(opening, "thread_id", "session_id")


def _is_copied_meta(meta: Json, lines: list[Json]) -> bool:
    """Say whether a ``session_meta`` line repeats this thread's, or that of a fork's parent."""
    earlier = (mapping(line.get("payload")) for line in lines if line.get("type") == "session_meta")
    return any(_id_in(meta) in (each.get("id"), each.get("forked_from_id")) for each in earlier)
