"""The converter for AgentEval's traces, and for its JSON reports, which hold them."""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import Record, Run, Sample, Source, Unwrapped, unwrap
from heeler_agenteval._traces import is_trace, read_trace

# A report has scenarios, and each of those its runs.
_REPORT_LISTS = ("scenarios", "perRun")


class AgentEvalConverter:
    """AgentEval's JSON traces, and the runs in its JSON reports."""

    def detect(self, sample: Sample) -> float:
        entries = (entry for value in sample.values for _, entry in _entries(value, ""))
        return 0.92 if any(unwrap(entry, is_trace).found for entry in entries) else 0.0

    def read(self, source: Source) -> Iterator[Run]:
        for document in source.records():
            for record in document.items():
                yield from record.runs(_runs)


def _entries(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    inner = [
        item
        for key, items in (value.items() if isinstance(value, dict) else ())
        if isinstance(items, list) and (key in _REPORT_LISTS or any(map(is_trace, items[:1])))
        for item in items
    ]
    if not inner:
        yield place, value
    for index, item in enumerate(inner):
        yield from _entries(item, f"{place}-{index}")


def _runs(record: Record) -> Iterator[Run]:
    for place, entry in _entries(record.value, record.id):
        found, metadata = unwrap(entry, is_trace)
        if len(found) != 1:
            raise HeelerError("it is not an AgentEval trace, with a finalText and toolCalls")
        run = read_trace(*found.values())
        ids = Unwrapped({}, metadata | run.metadata)
        run.id, run.session_id, run.metadata = ids.run_id or place, ids.session_id, ids.metadata
        run.name = metadata.get("scenarioId") and str(metadata["scenarioId"])
        yield run
