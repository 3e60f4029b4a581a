"""Making runs of what the files hold, each as soon as it is whole."""

from collections.abc import Iterator

from heeler.plugin import Run, Source
from heeler_openai._entries import Entries
from heeler_openai._exchanges import Exchange
from heeler_openai._halves import paired
from heeler_openai._logged import Entry
from heeler_openai._tool_loops import ToolLoops
from heeler_openai._transcripts import is_rollout, is_transcript, rollout_run, transcript_runs


def read_runs(source: Source) -> Iterator[Run]:
    loops = ToolLoops()
    entries = (entry for file in source.files for entry in Entries(file))
    for entry in paired(entries, several_files=len(source.files) > 1):
        yield from _read(entry, loops)
    for record, run in loops.unfinished():
        with record.guard():  # so that it is this record's file whose damage counts
            yield run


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
