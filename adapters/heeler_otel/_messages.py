"""Handing a span's messages to ``heeler_payloads``, without what OpenTelemetry did to them.

An attribute holds text, so a message's content may be JSON inside JSON, or Python's ``repr``. It
may also be masked, scrubbed or cut off.
"""

from functools import lru_cache
from typing import Any

import msgspec

from heeler.plugin import Event, Message, Span, Usage, as_text, parse_json, parse_literal
from heeler_otel._attributes import MASKS, is_withheld, text_or_none
from heeler_otel._cuts import note_unreadable
from heeler_otel._reprs import RESPONSE_ITEMS, response_parts
from heeler_payloads import Reading, Reply, read_messages, read_prompt, read_reply, result_text
from heeler_payloads.genai import read_usual
from heeler_payloads.providers import may_be_a_call, readers_of
from heeler_payloads.values import Json, first, label, listed, mapping, objects

_STEP = "heeler.step"
_NOT_WORDS = (*MASKS, *RESPONSE_ITEMS)
# JSON text that lists one of these is content. With any other type, it may be a structured answer.
_PLAIN_BLOCKS = (
    "text", "input_text", "output_text", "json", "image", "image_url", "thinking", "reasoning",
    "reasoningContent",
)  # fmt: skip


def read_input(span: Span, recorded: Any) -> None:
    """Set a span's ``input_messages``, unless none were recorded or they cannot be read.

    Text must have come through ``take``, which leaves out what is scrubbed.
    """
    if type(recorded) is str and (usual := read_usual(recorded, _NOT_WORDS)):
        span.input_messages = usual[0]
    elif (items := _items(span, recorded, is_reply=False)) is not None:
        set_prompt(span, read_prompt(items))


def read_output(span: Span, recorded: Any) -> str | None:
    """Set a span's ``output_messages``, and return the finish reason of the last, if it has one."""
    if type(recorded) is str and (usual := read_usual(recorded, _NOT_WORDS)):
        span.output_messages = usual[0]
        return usual[1]
    if (items := _items(span, recorded, is_reply=True)) is None:
        return None
    reading = read_messages(items, "assistant")
    span.output_messages = forget_withheld(reading.messages)
    _hand_over(span, reading)
    return label(items[-1], "finish_reason") if items else None


def set_prompt(span: Span, prompt: Reading) -> None:
    span.input_messages = forget_withheld(prompt.messages)
    _hand_over(span, prompt)


def read_raw_reply(span: Span, reply: Reply) -> None:
    """Read the provider's own response, in place of what the instrumentation made of it."""
    stated, span.usage = span.usage, None
    _keep_steps(span, read_reply(span, reply))
    forget_withheld(span.output_messages or [])
    raw, span.usage = span.usage, stated
    prefer_usage(span, raw)


def prefer_usage(span: Span, raw: Usage | None) -> None:
    """The provider's own figures have details that a span's lack, but seldom the cost."""
    stated = span.usage
    if raw is None or (stated and raw.input_tokens is None):
        return
    span.usage = raw
    if stated:
        raw.cost_usd = raw.cost_usd if stated.cost_usd is None else stated.cost_usd
        raw.price_context = raw.price_context or stated.price_context


def take_steps(span: Span) -> list[Span]:
    """Return as spans what the provider did inside a model call, such as a search."""
    steps = [msgspec.convert(e.attributes, Span) for e in span.events if e.name == _STEP]
    if steps:
        span.events = [event for event in span.events if event.name != _STEP]
    for step in steps:
        step.started_at = step.ended_at = span.ended_at
    return steps


def forget_withheld(messages: list[Message]) -> list[Message]:
    """What is masked or scrubbed counts as not recorded."""
    for message in messages:
        message.content = text_or_none(message.content)
        message.thinking = text_or_none(message.thinking)
        for call in message.tool_calls:
            call.arguments = unless_withheld(call.arguments)
    return messages


def unless_withheld(value: Any) -> Any:
    return None if is_withheld(as_text(value)) else value


def read_instructions(recorded: Any) -> str | None:
    if recorded is None:
        return None
    return _instructions(recorded if isinstance(recorded, str) else as_text(recorded))


@lru_cache(maxsize=8)  # every call of an agent has the same
def _instructions(text: str) -> str | None:
    parts = parse_json(text)
    if not isinstance(parts, list):
        return text_or_none(parts)
    texts = (first(part, "content", "text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(filter(None, map(text_or_none, texts)))


def as_one_reply(entries: list[Json]) -> list[Json]:
    """Join the blocks of one reply, which some writers list as messages of their own."""
    parts: list[Any] = []
    calls: list[Any] = []
    for entry in entries:
        content = _blocks_in(entry.get("content")) or entry.get("content")
        if entry.get("role") == "thinking":
            parts.append({"type": "reasoning", "content": content})
        else:
            parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
        if entry.get("refusal"):
            parts.append({"type": "text", "text": entry["refusal"]})
        asked = parse_json(entry.get("tool_calls")) or entry.get("function_call") or []
        calls += asked if isinstance(asked, list) else [asked]
    return [{"role": "assistant", "content": parts, "tool_calls": calls}]


def unwrap_blocks(result: Any) -> Any:
    """Return the words of a tool's result that is a list of blocks, and any other as it is."""
    blocks = _blocks_in(result)
    return result if blocks is None else result_text(blocks)


def _items(span: Span, recorded: Any, *, is_reply: bool) -> list[Any] | None:
    value = parse_json(recorded)
    if isinstance(value, str) and value.startswith("[{'"):
        value = parse_literal(value)
    if value is None:
        return None
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, str) and item.lstrip().startswith(("[", "{")) for item in items):
        note_unreadable(span, is_reply=is_reply)
        return None
    return [_decoded(item) if isinstance(item, dict) else item for item in items]


def _decoded(message: Json) -> Json:
    key = "parts" if "parts" in message else "content"
    content = message.get(key)
    if isinstance(content, str) and (blocks := _blocks_in(content)):
        return message | {key: blocks}
    if message.get("role") != "assistant":
        return message
    parts: list[Any] = [content] if isinstance(content, str) else listed(content)
    if not any(map(_printed_items, parts)):
        return message
    return message | {key: [item for part in parts for item in _printed_items(part) or [part]]}


def _printed_items(part: Any) -> list[Json]:
    text = first(part, "content", "text") if mapping(part).get("type") == "text" else part
    return response_parts(text) if isinstance(text, str) and text.startswith(RESPONSE_ITEMS) else []


def _blocks_in(content: Any) -> list[Json] | None:
    """Return the blocks of a content, or of its JSON, if it plainly lists some."""
    items = parse_json(content)
    blocks = objects(items)
    return blocks if any(map(_is_block, blocks)) and len(blocks) == len(items) else None


def _is_block(item: Json) -> bool:
    """Bedrock's and Gemini's blocks have no type, but a key that says what they are."""
    keys = [key for key, value in item.items() if value is not None]
    kind = item.get("type") or (keys[0] if len(keys) == 1 else None)
    if kind in _PLAIN_BLOCKS:
        return True
    steps = (k for k in ([kind] if kind else keys) if may_be_a_call({"type": k}, by_model=False))
    return any(readers_of(item if kind else {key: item[key]}) for key in steps)


def _hand_over(span: Span, reading: Reading) -> None:
    if "steps" in reading.gaps:
        reading.gaps["steps"] = f"in span {span.id}, {reading.gaps['steps']}"
    _keep_steps(span, reading.hand_over(span))


def _keep_steps(span: Span, steps: list[Span]) -> None:
    """A dialect can add no spans, so they wait for ``take_steps``. An agent's are only copies."""
    if span.kind == "llm":
        known = {event.attributes["id"] for event in span.events if event.name == _STEP}
        span.events += [Event(_STEP, msgspec.to_builtins(s)) for s in steps if s.id not in known]
