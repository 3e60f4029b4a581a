"""The entry point for saved messages and states, which needs no LangChain package."""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Run, Sample, Source
from heeler_langchain._saved import contains, is_executor_result, is_span
from heeler_payloads import is_reply, is_request
from heeler_payloads.langchain import is_own_message
from heeler_payloads.values import first


class LangChainConverter:
    """LangChain's messages and AgentExecutor results; LangGraph's states, snapshots and streams."""

    def detect(self, sample: Sample) -> float:
        if any(is_span(value) or _is_model_call(value) for value in sample.values):
            return 0.0
        return 0.8 if any(contains(value, _is_own) for value in sample.values) else 0.0

    def read(self, source: Source) -> Iterator[Run]:
        from heeler_langchain._logs import LogReader

        for file in source.files:
            yield from LogReader(file).runs()


def _is_model_call(record: Any) -> bool:
    """Recognise a logged request with its reply, which another converter chains into runs."""
    return is_request(first(record, "request")) and is_reply(record.get("response"))


def _is_own(value: Any) -> bool:
    return is_own_message(value) or is_executor_result(value)
