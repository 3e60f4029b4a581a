"""GenAI content in the forms that today's attributes replaced.

The first conventions gave a model call one ``gen_ai.prompt`` and one ``gen_ai.completion``. Later
ones had an event for each message. AWS's distribution moves the messages of any vocabulary to a
log record. All are rewritten here as messages that ``heeler_payloads`` reads.
"""

import re
from typing import Any

from heeler.plugin import Event, Span, parse_json
from heeler_otel._attributes import is_withheld, take, take_text
from heeler_otel._envelopes.entries import is_aws_message_log
from heeler_otel._messages import as_one_reply, unwrap_blocks
from heeler_payloads.values import Json

_CHOICE_EVENT = "gen_ai.choice"
_ROLE_OF_EVENT = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
# These events only carry attributes of the span.
_ATTRIBUTE_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
_MESSAGE_FIELDS = {
    "role", "content", "tool_calls", "function_call", "refusal", "name", "annotations",
}  # fmt: skip
# OpenLIT wrote a prompt as one text, with a line such as "user: Hello" for each message.
_LINE_WITH_ROLE = r"(?m)^(system|developer|user|assistant|tool): "
_NO_TEXT = ("None", "")  # what OpenLIT wrote for a reply that only called tools


def move_events_to_attributes(span: Span) -> None:
    """Replace a span's GenAI events with the attributes that say the same."""
    attributes: Json = {}
    prompt = []
    choices = []
    other_events = []
    for event in _with_aws_logs_unpacked(span.events):
        if event.name in _ATTRIBUTE_EVENTS:
            attributes |= event.attributes
        elif event.name in _ROLE_OF_EVENT:
            prompt.append({"role": _ROLE_OF_EVENT[event.name]} | _body(event))
        elif event.name == _CHOICE_EVENT:
            choices.append(_body(event))
        else:
            other_events.append(event)
    span.events = other_events
    if span.kind in ("tool", "mcp"):
        attributes |= _tool_attributes(prompt, choices)
    else:
        attributes |= _conversation_attributes(prompt, choices)
    for key, value in attributes.items():
        span.attributes.setdefault(key, value)


def _body(event: Event) -> Json:
    packed = parse_json(event.attributes.get("gen_ai.event.content"))
    return packed if isinstance(packed, dict) else event.attributes


def _tool_attributes(prompt: list[Json], choices: list[Json]) -> Json:
    """Return a tool span's arguments and result, which its events hold as a prompt and a reply."""
    found: Json = {}
    if prompt:
        found["gen_ai.tool.call.arguments"] = prompt[-1].get("content")
    for body in choices:
        found["gen_ai.tool.call.result"] = unwrap_blocks(body.get("message", body.get("content")))
    return found


def _conversation_attributes(prompt: list[Json], choices: list[Json]) -> Json:
    """Return the attributes for a prompt and a reply.

    With content capture off, events are still sent with no content. Those give no messages.
    """
    found: Json = {}
    if any(map(_has_content, prompt)):
        found["gen_ai.input.messages"] = list(map(_prompt_message, prompt))
    if choices:
        found["gen_ai.response.finish_reasons"] = choices[0].get("finish_reason")
        # The first choice is the reply. Anthropic has no choices, so each event is a block.
        are_blocks = str(choices[0].get("gen_ai.system")).lower() == "anthropic"
        messages = map(_reply_message, choices if are_blocks else choices[:1])
        if replies := list(filter(_has_content, messages)):
            found["gen_ai.output.messages"] = as_one_reply(replies)
    return found


def _prompt_message(body: Json) -> Json:
    """Return an event's body as a message. A tool's result has its call's id under ``id``."""
    return {"tool_call_id": body.get("id")} | body if body.get("role") == "tool" else body


def _reply_message(choice: Json) -> Json:
    recorded = choice.get("message", choice.get("content"))
    message = parse_json(recorded)
    calls = {"tool_calls": choice.get("tool_calls")}
    if not isinstance(message, dict) or "parts" in message:
        return calls | {"content": recorded}
    # An agent's structured answer is JSON text in the same place.
    is_message = message is recorded or message.keys() <= _MESSAGE_FIELDS
    return calls | (message if is_message else {"content": recorded})


def _has_content(body: Json) -> bool:
    if body.get("tool_calls") or body.get("refusal"):
        return True
    return not is_withheld(body.get("content"))


def restore_from_aws_log(span: Span, input_key: str, output_key: str) -> None:
    """Put back two attributes that AWS's distribution moved to a log record."""
    other_events = []
    for event in span.events:
        if not is_aws_message_log(event.attributes):
            other_events.append(event)
            continue
        for side, key in (("input", input_key), ("output", output_key)):
            if messages := _aws_messages(event, side):
                span.attributes.setdefault(key, messages[-1].get("content"))
    span.events = other_events


def _with_aws_logs_unpacked(events: list[Event]) -> list[Event]:
    """Replace each of AWS's log records with one GenAI event for each of its messages."""
    unpacked = []
    for event in events:
        if not is_aws_message_log(event.attributes):
            unpacked.append(event)
            continue
        for body in _aws_messages(event, "input"):
            unpacked.append(Event(f"gen_ai.{body.get('role')}.message", body))
        # The assistant's earlier messages are listed as output too, out of their order.
        output = _aws_messages(event, "output")
        replies = [body for body in output if "message" in body] or output[-1:]
        unpacked += [Event(_CHOICE_EVENT, body) for body in replies]
    return unpacked


def _aws_messages(event: Event, side: str) -> list[Json]:
    messages = (event.attributes.get(side) or {}).get("messages") or ()
    return [m | m["content"] if isinstance(m.get("content"), dict) else m for m in messages]


def take_prompt(span: Span) -> Any:
    """Remove ``gen_ai.prompt``, and return it as messages, or None if there is none."""
    recorded = take(span.attributes, "gen_ai.prompt")
    if recorded is None:
        return None
    if (messages := _as_messages(recorded, "user")) is not None:
        return messages
    before, *roles_and_texts = re.split(_LINE_WITH_ROLE, str(recorded))
    if before or not roles_and_texts:
        return [{"role": "user", "content": recorded}]
    messages = []
    for role, line in zip(roles_and_texts[::2], roles_and_texts[1::2], strict=True):
        text = line.removesuffix("\n")
        if role != "assistant" or text not in _NO_TEXT:
            messages.append({"role": role, "content": text})
    return messages


def take_completion(span: Span) -> Any:
    """Remove ``gen_ai.completion``, and return it as messages, or None if there is none."""
    recorded = take(span.attributes, "gen_ai.completion")
    if (messages := _as_messages(recorded, "assistant")) is not None:
        return messages
    calls = _take_openlit_calls(span) if span.kind == "llm" else []
    if recorded is None and not calls:
        return None
    text = None if calls and recorded in _NO_TEXT else recorded
    return [{"role": "assistant", "content": text, "tool_calls": calls}]


def _as_messages(recorded: Any, role: str) -> Any:
    """Return a value as a list of messages, or None if it is not one.

    Messages that are cut off are returned as text, so that the caller reports the gap.
    """
    value = parse_json(recorded)
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        return value["messages"]
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, dict) for item in items):
        if any("role" in item for item in items):
            return items
        if any(list(item) in (["text"], ["toolUse"]) for item in items):  # Bedrock's blocks
            return [{"role": role, "content": items}]
    is_cut_off = isinstance(value, str) and re.match(r'\[\s*\{\s*"role"', value)
    return value if is_cut_off else None


def _take_openlit_calls(span: Span) -> list[Json]:
    """Remove and return a reply's calls. OpenLIT joined each field's values with commas."""
    names = take_text(span.attributes, "gen_ai.tool.name") or ""
    ids = take_text(span.attributes, "gen_ai.tool.call.id") or ""
    arguments = take_text(span.attributes, "gen_ai.tool.args") or ""
    if not (ids or arguments):
        return []
    calls: list[Json] = [{"name": name} for name in names.split(", ") if name]
    for key, values in (("id", ids.split(", ")), ("arguments", parse_json(f"[{arguments}]"))):
        if isinstance(values, list) and len(values) == len(calls):
            for call, value in zip(calls, values, strict=True):
                call[key] = None if value == "" else value
    return calls
