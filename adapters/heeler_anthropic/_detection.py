"""Telling Anthropic's records by something that no other format has."""

from typing import Any

from heeler.plugin import unwrap
from heeler_anthropic._blocks import text_at
from heeler_anthropic._lines import is_agent_line
from heeler_anthropic._messages import has_own_blocks, is_message, is_response
from heeler_anthropic._records import holder_of, inner_records, is_wanted
from heeler_anthropic._streams import events_in

# A span often holds messages, but is one step of a run and not a run.
_SPAN_KEYS = ("run_type", "observations", "spans", "span_data", "attributes")
_CLAUDE_CODE_KEYS = (
    "parentUuid", "leafUuid", "isSidechain", "parent_tool_use_id", "num_turns",
    "claude_code_version", "permissionMode",
)  # fmt: skip
_CLAUDE_CODE_TYPES = ("queue-operation", "file-history-snapshot", "api-request-route")


def is_anthropics(values: list[Any]) -> bool:
    records = [value for value in values if isinstance(value, dict | list)]
    if any(isinstance(r, dict) and "messages" not in r and r.keys() & _SPAN_KEYS for r in records):
        return False
    signs = [sign for record in records for sign in _signs(record)]
    return bool(signs) and all(signs)


def _signs(record: Any) -> list[bool]:
    """Return True for each thing that is Anthropic's own, and False for each that is OpenAI's."""
    if is_agent_line(record) and _is_claude_codes(record):
        return [True]
    if isinstance(record, dict) and "custom_id" in record:
        outcome = text_at(record.get("result"), "type")
        if outcome in ("errored", "canceled", "expired") or isinstance(record.get("params"), dict):
            return [True]
    found = unwrap(record, lambda value: is_wanted(value) or _is_completion(value)).found
    if not found:
        return [sign for inner in inner_records(record)[:8] for sign in _signs(inner)]
    signs = [True for path in found if _is_request(holder_of(record, path))]
    for value in found.values():
        for item in events_in(value) or (value if isinstance(value, list) else [value]):
            if _is_completion(item) or (is_message(item) and _is_openais(item)):
                signs.append(False)
            elif _is_own(item):
                signs.append(True)
    return signs


def _is_claude_codes(line: Any) -> bool:
    fields = line | line["data"] if isinstance(line.get("data"), dict) else line
    return line.get("type") in _CLAUDE_CODE_TYPES or not fields.keys().isdisjoint(_CLAUDE_CODE_KEYS)


def _is_own(item: Any) -> bool:
    if is_agent_line(item):
        return _is_claude_codes(item) or is_response(item.get("message"))
    if text_at(item, "type") == "message_start":
        return is_message(item.get("message"))
    return text_at(item, "type") == "content_block_start" or (
        is_message(item) and (is_response(item) or has_own_blocks(item))
    )


def _is_request(fields: Any) -> bool:
    tools = fields["tools"] if isinstance(fields.get("tools"), list) else []
    return (
        "anthropic_version" in fields
        or {"system", "max_tokens", "messages"} <= fields.keys()
        or any(isinstance(tool, dict) and "input_schema" in tool for tool in tools)
    )


def _is_completion(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("choices"), list)


def _is_openais(message: Any) -> bool:
    """Gateways put Anthropic's blocks into OpenAI's messages."""
    return bool(message.get("tool_calls") or message.get("tool_call_id"))
