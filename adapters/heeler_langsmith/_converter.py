"""The entry point for LangSmith's exports.

Every converter is imported to detect a file's format, so what only reading needs is imported later.
"""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import Run, Sample, Source
from heeler_langsmith._records import holds_runs, split_by_trace


class LangSmithConverter:
    """LangSmith's runs: nested or flat, posts and patches, CSV, and the Parquet of bulk export."""

    def detect(self, sample: Sample) -> float:
        return 0.96 if any(map(holds_runs, sample.values)) else 0.0

    def split(self, source: Source) -> Iterable[tuple[str, Any]]:
        return split_by_trace(source)

    def join(self, key: str, parts: list[Any]) -> Iterable[Run]:
        from heeler_langsmith._traces import join

        return [join(key, parts)]

    def join_large(self, key: str, parts: Iterable[Any]) -> Iterable[Run]:
        from heeler_payloads.values import RepeatedItems

        return self.join(key, list(map(RepeatedItems().share, parts)))
