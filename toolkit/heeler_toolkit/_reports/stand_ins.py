"""Telling a reader that a cassette or a mock stood in for some of a run.

A pass on a replay shows less than a pass on a real run, so every report and view says which it was.
"""

from collections.abc import Iterable
from typing import Literal

from heeler._capture.keeping import RECORDING_KEY
from heeler._schema.spans import STAND_IN, Span
from heeler._schema.trace import AgentTrace
from heeler._text import counted

StandIn = Literal["replay", "replayed_tools", "mocks"]
"""A "replay" had its model's replies from a cassette. With "replayed_tools", the model was live."""

_WORDS: dict[StandIn, str] = {
    "replay": "replayed from a cassette, so the model was not called",
    "replayed_tools": "given tool results from a cassette",
    "mocks": "given mocked results",
}


def mark_of(span: Span | None) -> str | None:
    """Return "replayed" or "mocked", or None if the step really happened."""
    mark = span.attributes.get(STAND_IN) if span else None
    return mark if mark in ("replayed", "mocked") else None


def recording_of(trace: AgentTrace) -> str | None:
    recording = trace.metadata.get(RECORDING_KEY)
    return None if recording is None else str(recording)


def stand_ins_among(marks: Iterable[str | None], recording: str | None) -> tuple[StandIn, ...]:
    """Return what stood in for a run, given the marks of its steps."""
    seen = set(marks)
    found: list[StandIn] = []
    if recording:
        found.append("replay")
    elif "replayed" in seen:
        found.append("replayed_tools")
    if "mocked" in seen:
        found.append("mocks")
    return tuple(found)


def note_on_runs(stand_in: StandIn, runs: int, total: int) -> str:
    """Return a note such as "2 of 3 runs were given mocked results"."""
    if runs == total:
        which = "the run was" if total == 1 else "every run was"
    else:
        which = f"{runs:,} of {counted(total, 'run')} {'was' if runs == 1 else 'were'}"
    return f"{which} {_WORDS[stand_in]}"


def notes_on_trace(trace: AgentTrace) -> list[str]:
    stand_ins = stand_ins_among(map(mark_of, trace.spans), recording_of(trace))
    return [note_on_runs(stand_in, 1, 1) for stand_in in stand_ins]
