"""The Agents SDK's own record of a model call.

It matters for a model that does not go through the OpenAI SDK, whose hook otherwise has a fuller
record of the same call.
"""

from typing import Any

from heeler.plugin import Span, snapshot
from heeler_openai import _responses
from heeler_openai._items import read_items
from heeler_openai._messages import read_messages, read_usage

_WITHHELD = (
    "the Agents SDK withheld a model's reply; enable its tracing with "
    "trace_include_sensitive_data=True, or capture with the openai adapter and an OpenAI client"
)


def read_generation(call: Span, data: Any) -> list[Span]:
    prompt, replies = snapshot(data.input), snapshot(data.output)
    if prompt is not None:
        call.input_messages = read_messages(prompt)
    if replies and "output" in replies[0]:  # a streamed reply is kept as a response
        call.output_messages = read_items(replies[0]["output"])
    elif replies is not None:
        call.output_messages = read_messages(replies)
    call.model = snapshot(data.model)
    _complete(call, data)
    return []


def read_response(call: Span, data: Any) -> list[Span]:
    steps = []
    if data.response is not None:
        response = snapshot(data.response.model_dump(mode="json", warnings=False))
        _responses.read_request(call, response | {"input": snapshot(data.input)})
        steps = _responses.read_response(call, response)
    _complete(call, data)
    return steps


def _complete(call: Span, data: Any) -> None:
    usage = call.usage or read_usage(snapshot(getattr(data, "usage", None)))
    call.usage = usage if usage and usage.input_tokens else None  # unknown is reported as 0
    if call.output_messages is None and call.status != "error":
        call.gaps["steps"] = _WITHHELD
