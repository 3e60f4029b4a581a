"""The entry point for Langfuse's exports, API replies and ingestion batches.

Every converter is imported to detect a file's format, so what only reading needs is imported later.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from heeler.plugin import Run, Sample, Source, unwrap
from heeler_langfuse._records import Splitter, is_langfuse

_CONFIDENCE = 0.95


class LangfuseConverter:
    """Langfuse: downloads, API replies, batch and blob exports, and ingestion batches."""

    def detect(self, sample: Sample) -> float:
        found = (unwrap(value, is_langfuse).found for value in sample.values)
        return _CONFIDENCE if any(found) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, Any]]:
        splitter = Splitter()
        for record in source.records():
            yield from splitter.split(record)
        yield from splitter.finish()

    def join(self, key: str, parts: list[Any]) -> Iterator[Run]:
        from heeler_langfuse._runs import make_run

        yield make_run(key, parts)

    def join_large(self, key: str, parts: Iterable[Any]) -> Iterator[Run]:
        from heeler_langfuse._runs import with_shared_content

        return self.join(key, list(with_shared_content(parts)))
