"""Keeping a replay's traces from being uploaded to OpenAI, as the Agents SDK does by default.

They would show refunds that never happened. The SDK's own switch cannot be used: it is read once
for the whole process, and would silence the user's other processors too. So a replay's spans are
left out of the queue for OpenAI, and nothing else is touched.
"""

from typing import Any

from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor

from heeler.plugin import Method, current_stand_in, patch


def install() -> None:
    patch(BatchTraceProcessor, "on_trace_start", _unless_replayed)
    patch(BatchTraceProcessor, "on_span_end", _unless_replayed)


def _unless_replayed(original: Method) -> Method:
    def enqueue(processor: Any, *args: Any, **kwargs: Any) -> None:
        stand_in = current_stand_in()
        is_for_openai = isinstance(processor._exporter, BackendSpanExporter)
        if not (is_for_openai and stand_in and stand_in.is_replaying):
            original(processor, *args, **kwargs)

    return enqueue
