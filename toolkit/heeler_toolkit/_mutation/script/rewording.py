"""Changing what a script says: an argument, a result, a document, the answer or the usage."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from heeler._json import as_text, parse_json
from heeler._schema.spans import Message, Span
from heeler_toolkit._mutation.script.model import Script, Step

_LEAST_QUOTED = 20  # characters; a shorter text may be inside another by chance
_USAGE = (
    "input_tokens", "output_tokens", "total_tokens", "cache_read_tokens", "cache_write_tokens",
    "reasoning_tokens", "cost_usd",
)  # fmt: skip
_TOTALS = ("input_tokens", "output_tokens", "total_tokens", "total_cost_usd")


def set_arguments(step: Step, arguments: dict[str, Any]) -> None:
    for span in step.spans:
        if span.id == step.call.span_id or parse_json(span.input) == step.call.arguments:
            span.input = arguments
    step.call.arguments = arguments
    step.request = step.request and replace(step.request, arguments=arguments)


def set_result(script: Script, step: Step, result: Any) -> None:
    if step.call.output is not None:
        _retell(step.spans, as_text(step.call.output), as_text(result))
        forget_result(script, step, as_text(result))
    step.call.output = result
    if span := step.span:
        span.output = result
    step.result = step.result and replace(step.result, content=as_text(result))


def forget_result(script: Script, step: Step, instead: str = "") -> None:
    """A framework's own spans may hold its state, and in that every result."""
    old = as_text(step.call.output)
    for span in script.loose_spans():
        if span.kind == "custom" and span.output != script.trace.output:
            span.output = _retold(span.output, old, instead)


def set_error(script: Script, step: Step, error: str) -> None:
    """Whatever the tool did inside, such as a retrieval, did not happen either."""
    set_result(script, step, error)
    step.call.status, step.call.output, step.call.error = "error", None, error
    if span := step.span:
        inner = {span.id}
        while more := {other.id for other in step.spans if other.parent_id in inner} - inner:
            inner |= more
        step.spans = [other for other in step.spans if other is span or other.id not in inner]
        span.status, span.output, span.error = "error", None, error
    if step.result and (step.result.status or "tool_errors" not in script.trace.gaps):
        step.result.status = "error"


def set_answer(script: Script, answer: str) -> None:
    old, script.trace.output = script.trace.output or "", answer
    answering = (turn for turn in reversed(script.turns) if turn.said and not turn.steps)
    speaker = next(answering, script.turns[-1])
    _retell([*speaker.spans, *script.loose_spans()], old, answer)
    speaker.said = [_reworded(message, old, answer, "assistant") for message in speaker.said]
    script.tail = [_reworded(message, old, answer, "assistant") for message in script.tail]


def set_document(script: Script, old: str, new: str) -> None:
    """A document may also stand in a prompt, or in the result of the tool that fetched it."""
    trace = script.trace
    trace.retrieved_context = _retold(trace.retrieved_context, old, new)
    trace.documents = [replace(d, content=_retold(d.content, old, new)) for d in trace.documents]
    for span in script.spans():
        if (found := span.attributes.get("documents")) is not None:
            span.attributes = span.attributes | {"documents": _retold(found, old, new)}
    for turn in script.turns:
        turn.heard = [_reworded(message, old, new, message.role) for message in turn.heard]
    for step in script.steps.values():
        if (result := _retold(step.call.output, old, new)) != step.call.output:
            set_result(script, step, result)


def multiply_usage(script: Script, factor: int) -> None:
    used = [(span.usage, _USAGE) for span in script.spans() if span.usage]
    for record, names in [*used, (script.trace, _TOTALS)]:
        for name in names:
            if figure := getattr(record, name):
                setattr(record, name, figure * factor)


def _retell(spans: Iterable[Span], old: str, new: str) -> None:
    for span in spans:
        span.output = _retold(span.output, old, new)
        if span.output_messages:
            span.output_messages = [_reworded(m, old, new, m.role) for m in span.output_messages]


def _reworded(message: Message, old: str, new: str, role: str) -> Message:
    if message.role != role:
        return message
    # Structured output may travel as the arguments of a call.
    calls = [replace(c, arguments=_retold(c.arguments, old, new)) for c in message.tool_calls]
    return replace(message, content=_retold(message.content, old, new), tool_calls=calls)


def _retold(value: Any, old: str, new: str) -> Any:
    """Put new text for old at any depth, in JSON text too."""
    if value is None:
        return None
    parsed = parse_json(value)
    if value == old or parsed == parse_json(old):
        return new
    if isinstance(parsed, dict):
        inner: Any = {key: _retold(item, old, new) for key, item in parsed.items()}
    elif isinstance(parsed, list):
        inner = [_retold(item, old, new) for item in parsed]
    else:
        quotes = isinstance(value, str) and len(old) >= _LEAST_QUOTED
        return value.replace(old, new) if quotes else value
    return value if inner == parsed else as_text(inner) if isinstance(value, str) else inner
