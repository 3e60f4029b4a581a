"""Handing a span's messages to ``heeler_payloads``, without what OpenTelemetry did to them.

An attribute holds text, so a message's content may be JSON inside JSON, or Python's ``repr``. It
may also be masked, scrubbed or cut off.
"""

import re
from functools import lru_cache
from typing import Any

import msgspec

from heeler.plugin import Event, Message, Span, Usage, as_text, parse_json, parse_literal
from heeler_otel._attributes import MASKS, is_withheld, text_or_none
from heeler_otel._cuts import note_unreadable
from heeler_otel._repeated_prompts import keep_prompt, split_prompt
from heeler_payloads import Reading, Reply, read_messages, read_prompt, read_reply, result_text
from heeler_payloads.genai import read_usual
from heeler_payloads.providers import may_be_a_call, readers_of
from heeler_payloads.values import Json, first, label, listed, mapping, objects

# The event that holds a step which the provider took, until ``take_steps`` makes it a span.
_STEP_EVENT = "heeler.step"
# A JSON list with a block of one of these types is content. Any other may be a structured answer.
_PLAIN_BLOCKS = (
    "text", "input_text", "output_text", "json", "image", "image_url", "thinking", "reasoning",
    "reasoningContent",
)  # fmt: skip

# Some instrumentations record OpenAI's output items as Python prints them, which starts with:
_PRINTED_ITEMS = (
    "ResponseFunctionToolCall(", "ResponseFunctionWebSearch(", "ResponseFileSearchToolCall(",
    "ResponseCodeInterpreterToolCall(", "ResponseComputerToolCall(", "ResponseCustomToolCall(",
    "ResponseReasoningItem(", "McpCall(", "McpListTools(", "ImageGenerationCall(",
)  # fmt: skip
_PRINTED_NON_CALLS = ("ResponseReasoningItem", "McpListTools")
_PYTHON_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# In printed objects: a string with its keyword if it has one, a class's name, or a parenthesis.
_PRINTED_TOKEN = rf"(?:\b(\w++)=)?({_PYTHON_STRING})|\b(\w++)\(|([()])"
_NOT_PLAIN_TEXT = (*MASKS, *_PRINTED_ITEMS)


def read_input(span: Span, recorded: Any) -> None:
    """Set a span's ``input_messages``, unless none were recorded or they cannot be read.

    Text must have come through ``take``, which leaves out what is scrubbed.
    """
    known, added = split_prompt(recorded, "attribute")
    if type(added) is str and (usual := read_usual(added, _NOT_PLAIN_TEXT)):
        new_messages, _ = usual
        span.input_messages = messages = known + new_messages
        keep_prompt(span, recorded, "attribute", messages)
    elif (entries := _entries_in(span, added, is_reply=False)) is not None:
        reading = read_prompt(entries, after=known)
        if reading.has_only_messages:
            keep_prompt(span, recorded, "attribute", reading.messages)
        set_prompt(span, reading, known=len(known))


def set_prompt(span: Span, prompt: Reading, *, known: int = 0) -> None:
    """Give a span a prompt that has been read. Its first ``known`` messages have no masks left."""
    forget_withheld(prompt.messages[known:])
    span.input_messages = prompt.messages
    _keep_gaps_and_steps(span, prompt)


def read_output(span: Span, recorded: Any) -> str | None:
    """Set a span's ``output_messages``, and return the finish reason of the last, if it has one."""
    if type(recorded) is str and (usual := read_usual(recorded, _NOT_PLAIN_TEXT)):
        span.output_messages, finish_reason = usual
        return finish_reason
    entries = _entries_in(span, recorded, is_reply=True)
    if entries is None:
        return None
    reading = read_messages(entries, "assistant")
    span.output_messages = forget_withheld(reading.messages)
    _keep_gaps_and_steps(span, reading)
    return label(entries[-1], "finish_reason") if entries else None


def read_raw_reply(span: Span, reply: Reply) -> None:
    """Read the provider's own response, in place of what the instrumentation made of it."""
    spans_usage = span.usage
    span.usage = None
    _keep_steps(span, read_reply(span, reply))
    forget_withheld(span.output_messages or [])
    providers_usage = span.usage
    span.usage = spans_usage
    prefer_usage(span, providers_usage)


def prefer_usage(span: Span, raw: Usage | None) -> None:
    """Replace a span's usage with the provider's own, which has more detail, but keep its cost."""
    stated = span.usage
    if raw is None or (stated and raw.input_tokens is None):
        return
    span.usage = raw
    if stated:
        raw.cost_usd = raw.cost_usd if stated.cost_usd is None else stated.cost_usd
        raw.price_context = raw.price_context or stated.price_context


def read_instructions(recorded: Any) -> str | None:
    """Return the text of a system prompt that is recorded apart from the messages."""
    return None if recorded is None else _instructions_in(as_text(recorded))


@lru_cache(maxsize=8)  # every model call of an agent has the same instructions
def _instructions_in(text: str) -> str | None:
    parts = parse_json(text)
    if not isinstance(parts, list):
        return text_or_none(parts)
    texts = (first(part, "content", "text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(filter(None, map(text_or_none, texts)))


def forget_withheld(messages: list[Message]) -> list[Message]:
    """Empty the fields that are masked or scrubbed, and return the same messages."""
    for message in messages:
        message.content = text_or_none(message.content)
        message.thinking = text_or_none(message.thinking)
        for call in message.tool_calls:
            call.arguments = unless_withheld(call.arguments)
    return messages


def unless_withheld(value: Any) -> Any:
    """Return a value of any type, or None if it is masked or any part of it is scrubbed."""
    return None if is_withheld(as_text(value)) else value


def as_one_reply(entries: list[Json]) -> list[Json]:
    """Join the blocks of one reply, which some writers list as messages of their own."""
    parts: list[Any] = []
    calls: list[Any] = []
    for entry in entries:
        content = _blocks_in(entry.get("content")) or entry.get("content")
        if entry.get("role") == "thinking":
            parts.append({"type": "reasoning", "content": content})
        elif isinstance(content, list):
            parts += content
        else:
            parts.append({"type": "text", "text": content})
        if entry.get("refusal"):
            parts.append({"type": "text", "text": entry["refusal"]})
        requested = parse_json(entry.get("tool_calls")) or entry.get("function_call") or []
        calls += requested if isinstance(requested, list) else [requested]
    return [{"role": "assistant", "content": parts, "tool_calls": calls}]


def unwrap_blocks(result: Any) -> Any:
    """Return the words of a tool's result that is a list of blocks, and any other as it is."""
    blocks = _blocks_in(result)
    return result if blocks is None else result_text(blocks)


def take_steps(span: Span) -> list[Span]:
    """Return as spans what the provider did inside a model call, such as a search."""
    steps = [msgspec.convert(e.attributes, Span) for e in span.events if e.name == _STEP_EVENT]
    if steps:
        span.events = [event for event in span.events if event.name != _STEP_EVENT]
    for step in steps:
        step.started_at = step.ended_at = span.ended_at
    return steps


def _keep_gaps_and_steps(span: Span, reading: Reading) -> None:
    if "steps" in reading.gaps:
        reading.gaps["steps"] = f"in span {span.id}, {reading.gaps['steps']}"
    _keep_steps(span, reading.hand_over(span))


def _keep_steps(span: Span, steps: list[Span]) -> None:
    """Keep a model call's hosted steps as events, for ``take_steps``: a dialect cannot add spans.

    Steps in an agent's messages are only copies, and are dropped.
    """
    if steps and span.kind == "llm":
        known = {event.attributes["id"] for event in span.events if event.name == _STEP_EVENT}
        new = [step for step in steps if step.id not in known]
        span.events += [Event(_STEP_EVENT, msgspec.to_builtins(step)) for step in new]


def _entries_in(span: Span, recorded: Any, *, is_reply: bool) -> list[Any] | None:
    """Return recorded messages as a provider has them, or None if they are missing or cut off."""
    value = parse_json(recorded)
    if isinstance(value, str) and value.startswith("[{'"):
        value = parse_literal(value)
    if value is None:
        return None
    entries = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, str) and entry.lstrip().startswith(("[", "{")):
            note_unreadable(span, is_reply=is_reply)
            return None
        entries.append(_with_content_decoded(entry) if isinstance(entry, dict) else entry)
    return entries


def _with_content_decoded(message: Json) -> Json:
    """Turn back into parts any content that is the JSON of blocks, or printed output items."""
    key = "parts" if "parts" in message else "content"
    content = message.get(key)
    if isinstance(content, str) and (blocks := _blocks_in(content)):
        return message | {key: blocks}
    if message.get("role") != "assistant":
        return message
    parts: list[Any] = [content] if isinstance(content, str) else listed(content)
    if not any(map(_printed_items_in, parts)):
        return message
    return message | {key: [item for part in parts for item in _printed_items_in(part) or [part]]}


def _blocks_in(content: Any) -> list[Json] | None:
    """Return the blocks of a content, or of its JSON, if it plainly lists some."""
    if isinstance(content, str) and not content.lstrip().startswith("["):
        return None
    items = parse_json(content)
    blocks = objects(items)
    return blocks if any(map(_is_block, blocks)) and len(blocks) == len(items) else None


def _is_block(item: Json) -> bool:
    """Recognise a content block by its type. Bedrock's and Gemini's have a key in place of one."""
    keys = [key for key, value in item.items() if value is not None]
    kind = item.get("type") or (keys[0] if len(keys) == 1 else None)
    if kind:
        return kind in _PLAIN_BLOCKS or _is_known_call(kind, item)
    return any(_is_known_call(key, {key: item[key]}) for key in keys)


def _is_known_call(kind: Any, block: Json) -> bool:
    return may_be_a_call({"type": kind}, by_model=False) and bool(readers_of(block))


def _printed_items_in(part: Any) -> list[Json]:
    """Return GenAI parts for the output items printed in a text, and any words that follow."""
    text = first(part, "content", "text") if mapping(part).get("type") == "text" else part
    if not (isinstance(text, str) and text.startswith(_PRINTED_ITEMS)):
        return []
    parts: list[Json] = []
    kind = ""
    fields: Json = {}
    depth = end = 0
    for token in re.finditer(_PRINTED_TOKEN, text):
        keyword, string, class_name, parenthesis = token.groups()
        if depth == 0:
            if f"{class_name}(" not in _PRINTED_ITEMS or text[end : token.start()].strip():
                break
            kind = class_name
            fields = {}
        if keyword and depth == 1:
            fields[keyword] = parse_literal(string)
        if class_name or parenthesis == "(":
            depth += 1
        elif parenthesis:
            depth -= 1
        if depth == 0:
            parts.append(_printed_item(kind, fields))
            end = token.end()
    if depth:
        return [*parts, {"type": f"cut-off tool call or {kind}"}]
    rest = text[end:].strip()
    return [*parts, {"type": "text", "content": rest}] if rest else parts


def _printed_item(kind: str, fields: Json) -> Json:
    """Return a printed item as a GenAI part. A hosted call gets an unknown type, and so a gap."""
    if kind == "ResponseFunctionToolCall":
        return {**fields, "type": "tool_call", "id": fields.get("call_id")}
    return {"type": "reasoning" if kind in _PRINTED_NON_CALLS else f"hosted tool {kind}"}
