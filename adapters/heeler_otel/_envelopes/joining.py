"""From everything that was exported under one trace id to its run."""

from collections.abc import Iterable

from heeler.plugin import Run
from heeler_otel._envelopes.entries import Exported, Logged
from heeler_otel._spans import interpret, to_run


def join(trace_id: str, entries: Iterable[Exported | Logged]) -> Run:
    exported = {e.span.id: e for e in entries if isinstance(e, Exported)}
    spans = [interpret(entry.span) for entry in exported.values()]
    resources = {span_id: entry.resource for span_id, entry in exported.items()}
    remote = {span_id for span_id, entry in exported.items() if entry.remote}
    return to_run(trace_id, spans, resources, remote)
