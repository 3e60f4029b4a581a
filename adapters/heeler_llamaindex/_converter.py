"""The converter for what LlamaIndex's objects write as JSON."""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Run, Sample, Source
from heeler_llamaindex._dumps.shapes import dumps_in, is_own, items_of

# A span often holds dumps, but is one step of a run and not a run.
_SPAN_KEYS = {"run_type", "observations", "spans", "span_data", "attributes"}


class LlamaIndexConverter:
    """LlamaIndex: chat histories and stores, agent results and events, and engine responses."""

    def detect(self, sample: Sample) -> float:
        if any(isinstance(value, dict) and value.keys() & _SPAN_KEYS for value in sample.values):
            return 0.0
        found = (dump for value in sample.values for dump in dumps_in(value).found.values())
        own = any(is_own(items_of(dump[:50]) if isinstance(dump, list) else dump) for dump in found)
        return 0.75 if own else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, Any]]:
        from heeler_llamaindex._dumps.records import split

        return split(source)

    def join(self, key: str, parts: list[Any]) -> Iterator[Run]:
        from heeler_llamaindex._dumps.records import join

        return join(parts)
