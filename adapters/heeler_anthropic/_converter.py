"""The converter for Anthropic Messages, and for the logs of Claude Code and its SDK."""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Run, Sample, Source
from heeler_anthropic._detection import is_anthropics


class AnthropicConverter:
    """Anthropic Messages: transcripts, requests, responses, streams, batches, Claude Code logs."""

    def detect(self, sample: Sample) -> float:
        return 0.7 if is_anthropics(sample.values) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, Any]]:
        from heeler_anthropic._gathering import split

        return split(source)

    def join(self, key: str, parts: list[Any]) -> Iterator[Run]:
        from heeler_anthropic._gathering import join

        return join(key, parts)
