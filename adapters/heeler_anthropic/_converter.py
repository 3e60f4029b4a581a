"""The converter for Claude Code's logs, and for any other log of Anthropic's messages.

A session may be spread over several files, since each sub-agent has its own. So lines are keyed by
their session, and its runs are built once every file has been read.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from heeler.plugin import File, Record, Run, Sample, Source
from heeler_anthropic._lines import (
    Line,
    is_agent_line,
    is_from_claude_code,
    lines_in,
    read_line,
    unwrap_lines,
)
from heeler_anthropic._runs import agent_runs
from heeler_logs import is_span_export, provider_of, read_runs

_FIRST_RECORDS = 64

_Part = Line | Run


class AnthropicConverter:
    """Anthropic Messages: transcripts, requests, responses, streams, batches, Claude Code logs."""

    def detect(self, sample: Sample) -> float:
        if any(map(is_span_export, sample.values)):
            return 0.0
        if any(is_from_claude_code(line) for value in sample.values for line in lines_in(value)):
            return 0.71  # just above the confidence of a log of any provider
        return 0.7 if provider_of(sample) == "anthropic" else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, _Part]]:
        others = []
        for file in source.files:
            if _is_agent_log(file):
                yield from _split(file)
            else:
                others.append(file)
        for number, run in enumerate(read_runs(others, "anthropic")):
            yield f"conversation-{number}", run

    def join(self, key: str, parts: list[_Part]) -> Iterator[Run]:
        yield from (part for part in parts if isinstance(part, Run))
        if lines := [part for part in parts if isinstance(part, Line)]:
            yield from agent_runs(lines, {})


def _is_agent_log(file: File) -> bool:
    records = (item.value for document in file.records() for item in document.items())
    found = list(map(lines_in, islice(records, _FIRST_RECORDS)))
    return all(found) or any(is_from_claude_code(line) for lines in found for line in lines)


def _split(file: File) -> Iterator[tuple[str, _Part]]:
    """Yield each line under its session, which may go on in other files, such as a sub-agent's."""
    sessions = _SessionAssigner()
    for document in file.records():
        is_one_log = isinstance(document.value, list) and any(map(is_agent_line, document.value))
        for record in [document] if is_one_log else document.items():
            if _holds_many_lines(record.value):
                yield from ((record.id, run) for run in record.runs(_whole_runs))
            else:
                with record.guard():
                    yield from sessions.add(read_line(record.value, record.id))
    yield from sessions.without_session()


def _holds_many_lines(value: Any) -> bool:
    """Tell a list of lines, or a user's record around one, from a single line."""
    return isinstance(value, list) or any(path != "" for path in unwrap_lines(value).found)


def _whole_runs(record: Record) -> Iterator[Run]:
    """Read a record that holds all the lines of a query."""
    found, metadata = unwrap_lines(record.value)
    lines: list[Any] = max(found.values(), key=len, default=record.value)
    return agent_runs([read_line(line, record.id, strict=False) for line in lines], metadata)


class _SessionAssigner:
    """Keys lines by session. A line that names none joins the line before it, or else the next."""

    def __init__(self) -> None:
        self._latest: Line | None = None
        self._session: str | None = None
        self._unassigned: list[Line] = []

    def add(self, line: Line) -> Iterator[tuple[str, Line]]:
        if self._latest and not line.message and line.session in (None, self._session):
            line.time = line.time or self._latest.time
        self._latest = line
        self._session = line.session or self._session
        self._unassigned.append(line)
        if self._session:
            yield from ((f"session {self._session}", line) for line in self._unassigned)
            self._unassigned = []

    def without_session(self) -> Iterator[tuple[str, Line]]:
        return ((self._unassigned[0].id, line) for line in self._unassigned)
