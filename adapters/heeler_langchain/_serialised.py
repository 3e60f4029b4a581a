"""LangChain's messages and model results from plain JSON. This needs no LangChain package.

A message may be in any form that ``fields_of`` knows: ``model_dump``, ``dumpd`` (Python or JS),
``messages_to_dict``, or a role with its content.
"""

from typing import Any

from heeler.plugin import PENDING, Event, Message, Span
from heeler_anthropic._blocks import read_result as read_block
from heeler_langchain._blocks import standard_blocks
from heeler_langchain._content import reply_of, result_of, text_of
from heeler_langchain._conventions import REJECTED
from heeler_langchain._fields import Json, arguments_of, fields_of, listed, mapping
from heeler_langchain._provider_tools import awaiting_approval
from heeler_langchain._replies import describe_call

_UNREAD = "{what} was not understood, and may be a tool call; upgrade Heeler"
_PRINTED = "a message was saved as it prints, and not as JSON; use langchain_core.load.dumpd"


def read_messages(raw: list[Any]) -> list[Message]:
    """Read the messages of a list, and skip the rest. ``unread`` says whether that loses any."""
    found: list[Message] = []
    for fields in filter(None, map(fields_of, raw)):
        if fields["role"] == "assistant":
            found += reply_of(fields, standard_blocks(fields))
        elif fields["role"] == "tool":
            found.append(_result(fields))
        elif fields["role"]:
            found += _prompt(fields)
    return found


def unread(raw: list[Any]) -> str | None:
    """Return the reason for the gap ``steps``, if the list has anything that may hide a step."""
    for item in raw:
        if (fields := fields_of(item)) is None:
            return _PRINTED if isinstance(item, str) else _UNREAD.format(what="a message")
        if fields["role"] == "assistant":
            calls = map(mapping, listed(fields.get("tool_calls")))
            if not all(call.get("name") or call.get("function") for call in calls):
                return "a tool call has no name"
            for block in standard_blocks(fields):
                if block["type"] == "unknown":
                    return _UNREAD.format(what=f"a reply's block of the type {block['name']!r}")
    return None


def read_reply(call: Span, message: Any, facts: Json | None = None) -> None:
    """Fill in a model call from its reply: the messages, the model, the usage and any gap."""
    fields = fields_of(message) or {}
    call.output_messages = read_messages([message])
    known = (facts or {}) | mapping(fields.get("response_metadata"))
    describe_call(call, known, fields.get("usage_metadata"))
    if why := unread([message]):
        call.gaps["steps"] = why
    for request in awaiting_approval(standard_blocks(fields)):
        call.events.append(Event(PENDING, {"name": request.get("name"), "id": request.get("id")}))


def generation_in(result: Any) -> Json | None:
    """Return the first generation of an ``LLMResult``, or None if the value has none."""
    first: Any = mapping(result).get("generations")
    while isinstance(first, list) and first:
        first = first[0]
    generation = mapping(arguments_of(first))
    return generation if "message" in generation or "text" in generation else None


def read_result(call: Span, result: Json) -> None:
    """Fill in a model call from an ``LLMResult`` in which ``generation_in`` finds one."""
    generation = generation_in(result) or {}
    facts = mapping(result.get("llm_output") or result.get("llmOutput")) | mapping(
        generation.get("generation_info") or generation.get("generationInfo")
    )
    message = generation.get("message") or {"role": "assistant", "content": generation.get("text")}
    if isinstance(message, dict) and fields_of(message) is None:
        message = message | {"role": "assistant"}  # early releases wrote no type
    read_reply(call, message, facts)


def _result(fields: Json) -> Message:
    result = result_of(fields)
    # "success" is also the default. A tool names its own result, but one built by hand, or by an
    # early ToolNode, says "success" of a failure too.
    doubtful = not result.name or (result.content or "").lstrip()[:5].lower() == "error"
    if fields.get("status") == "success" and not doubtful:
        result.status = "ok"
    elif result.status == "error" and (result.content or "").startswith(REJECTED):
        result.status = "denied"
    return result


def _prompt(fields: Json) -> list[Message]:
    """With Anthropic's models, a user message may carry the results of tools."""
    blocks = map(mapping, listed(fields.get("content")))
    results = [read_block(block) for block in blocks if block.get("type") == "tool_result"]
    text = text_of(fields.get("content"))
    return [*results, Message(fields["role"], text)] if text or not results else results
