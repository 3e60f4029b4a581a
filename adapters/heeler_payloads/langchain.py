"""LangChain's messages, out of each form in which it writes one as JSON.

That is ``model_dump``, ``dumpd`` in Python or JavaScript, ``messages_to_dict``, or a shorthand.
``fields_of`` takes off whichever wrapper a message has. The content of a reply is in LangChain's
standard blocks, which ``langchain_blocks`` reads, or still in the provider's own. The chunks of a
stream are joined as adding them up in LangChain does.
"""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import Message, ResultStatus, Role, ToolRequest
from heeler_payloads import gemini, langchain_blocks, openai_responses
from heeler_payloads.conventions import mcp_failed
from heeler_payloads.openai_chat import NOT_APPROVED
from heeler_payloads.reading import Reply
from heeler_payloads.values import Json, first, label, listed, mapping, objects

# Keyed by a message's type, or by the role that a ChatMessage or a plain dict names.
ROLES: dict[str, Role] = {
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
    **dict.fromkeys(("tool", "function", "ToolMessageChunk", "FunctionMessageChunk"), "tool"),
}
NO_USAGE = (
    "a model reported no token usage; if it streams, build it with stream_usage=True (LangGraph's "
    'stream_mode="messages" makes it stream)'
)
"""Advice for the gap ``usage``, for an envelope that has no figures of its own either."""

_CLASSES = {
    "HumanMessage": "human",
    "AIMessage": "ai",
    "SystemMessage": "system",
    "ToolMessage": "tool",
    "FunctionMessage": "function",
    "ChatMessage": "chat",
    "RemoveMessage": "remove",
}
# The types of ChatMessage, whose role is in a field of its own.
_CHAT_MESSAGE_TYPES = ("chat", "generic", "ChatMessageChunk")
# Only LangChain's messages have these keys.
_OWN_KEYS = ("additional_kwargs", "response_metadata", "invalid_tool_calls", "lc_kwargs")
_CONTENT_KEYS = ("content", "tool_calls", "tool_call_chunks", "additional_kwargs", "tool_call_id")
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_PROVIDER_USAGE_KEYS = ("token_usage", "tokenUsage", "usage", "usage_metadata")
_STEP_KEYS = ("grounding_metadata", "url_context_metadata")
_KEPT_EXTRAS = ("refusal", "reasoning_content", "executed_tools", "audio")
_REJECTED = "User rejected the tool call"  # HumanInTheLoopMiddleware words a refusal as an error
_CACHED = (
    "a reply came from LangChain's cache, with the token counts of an earlier call; build the "
    "model with cache=False to measure usage"
)
# The fields of which each chunk has a piece: texts, lists, and objects with such fields.
_STREAMED_TEXTS = (
    "text", "refusal", "thinking", "reasoning", "reasoning_content", "partial_json", "args",
    "arguments", "input",
)  # fmt: skip
_STREAMED_LISTS = ("annotations", "citations", "summary")
_STREAMED_OBJECTS = ("function_call", "reasoning_content", "extras")

PARTS = langchain_blocks.PARTS


def fields_of(raw: Any) -> Json | None:
    """Return a message's fields, with Heeler's ``role``, or None for anything but a message.

    The shorthands that LangChain accepts count too. A RemoveMessage has the role None.
    """
    fields = _unwrapped(raw) if isinstance(raw, dict) else _expanded(raw)
    if fields is None:
        return None
    kind = fields.get("type") or fields.get("_type")
    kind = _CLASSES.get(kind, kind) if isinstance(kind, str) else ""
    if kind == "remove":
        return fields | {"role": None}
    role = ROLES.get(kind) or ROLES.get(str(fields.get("role")).lower())
    if role is None and kind in _CHAT_MESSAGE_TYPES and isinstance(fields.get("role"), str):
        role = "user"
    # A bare object with a role and no content may be a person or a log record.
    if role is None or (fields is raw and fields.keys().isdisjoint(_CONTENT_KEYS)):
        return None
    return {**fields, "role": role, "type": kind}


def _unwrapped(raw: Json) -> Json | None:
    """Return a message's fields, out of whichever wrapper LangChain saved them in."""
    if "lc" in raw and isinstance(raw.get("kwargs"), dict):  # from dumpd
        match raw.get("id"):
            case [*_, str(name)]:
                kind = _CLASSES.get(name.removesuffix("Chunk"))
                if kind and name.endswith("Chunk"):
                    kind = name
                return {**raw["kwargs"], "type": kind or raw["kwargs"].get("type")}
    data = raw.get("data")  # from messages_to_dict
    if isinstance(data, dict) and isinstance(raw.get("type"), str) and "content" not in raw:
        return None if data.keys().isdisjoint(_CONTENT_KEYS) else {**data, "type": raw["type"]}
    if isinstance(raw.get("lc_kwargs"), dict):  # a JavaScript object, as it is in memory
        return {**raw["lc_kwargs"], **raw}
    return raw


def _expanded(shorthand: Any) -> Json | None:
    """Return the fields of a shorthand: a user's text, or a pair of a role and a text."""
    match shorthand:
        case str(text) if "additional_kwargs=" not in text:  # or else it is a message, printed
            return {"role": "user", "content": text}
        case [str(role), str(text)] if role in ROLES:
            return {"role": role, "content": text}
    return None


def is_own_message(raw: Any) -> bool:
    """Say whether a value is a message in a form that only LangChain writes."""
    if not isinstance(raw, dict) or (fields := fields_of(raw)) is None:
        return False
    kind = fields.get("type")
    if "lc" in raw or kind in ("human", "ai") or str(kind).endswith("Chunk"):
        return True
    if kind in (*ROLES, *_CHAT_MESSAGE_TYPES) and any(key in fields for key in _OWN_KEYS):
        return True
    return "response_metadata" in fields or (kind == "tool" and "tool_call_id" in fields)


def arguments_of(value: Any) -> Any:
    """Return the fields of any object that ``dumpd`` wrote. Other values come back as they are."""
    is_dumped = isinstance(value, dict) and "lc" in value and isinstance(value.get("kwargs"), dict)
    return value["kwargs"] if is_dumped else value


def as_chat_message(fields: Json) -> Json:
    """Put what ``fields_of`` returned where Chat Completions has it, leaving out what is empty."""
    message = {"role": fields["role"], "content": fields.get("content")}
    if fields.get("name"):
        message["name"] = fields["name"]
    if fields["role"] == "tool":
        return message | {"tool_call_id": fields.get("tool_call_id"), "status": _status_of(fields)}
    if fields["role"] != "assistant":
        return message
    extras = mapping(fields.get("additional_kwargs"))
    message["content"] = _content_of(fields, extras)
    # A message may repeat its calls in each of these places. Older releases have only the last two.
    calls: Any = [*listed(fields.get("tool_calls")), *listed(fields.get("invalid_tool_calls"))]
    calls = calls or fields.get("tool_call_chunks") or extras.get("tool_calls")
    if any(part.get("type") == "server_tool_use" for part in objects(message["content"])):
        # langchain-aws lists a hosted tool's streamed arguments again, as a call with no name.
        calls = [call for call in listed(calls) if label(call, "name", "id")]
    if calls:
        message["tool_calls"] = calls
    elif call := extras.get("function_call") or fields.get("function_call"):
        message["function_call"] = call
    if extras:
        message |= {key: extras[key] for key in _KEPT_EXTRAS if extras.get(key)}
    return message


def as_plain_message(role: Role, fields: Json) -> Message | None:
    """Read a message that has only text and well-formed calls, or return None for any other.

    The result is that of ``read_message``, in a fraction of the time: a live agent's messages are
    mostly of this kind, and each prompt repeats them all. It shares the calls' arguments.
    """
    text = fields.get("content")
    name = fields.get("name") or None
    extras = fields.get("additional_kwargs")
    has_extras = extras and any(value is not None for value in extras.values())
    if type(text) is not str or has_extras or fields.get("invalid_tool_calls"):
        return None
    if role == "tool":
        status = _status_of(fields)
        if status == "error" or text == NOT_APPROVED:
            return None
        call_id = fields.get("tool_call_id") or None
        return Message(role, text, tool_call_id=call_id, name=name, status=status)
    calls = []
    for call in fields.get("tool_calls") or ():
        if not call.get("name"):
            return None
        calls.append(ToolRequest(call["name"], call.get("args"), call.get("id") or None))
    metadata = fields.get("response_metadata")
    has_steps = metadata and not metadata.keys().isdisjoint(_STEP_KEYS)
    may_be_a_stream = text.startswith("data:")
    if has_steps or may_be_a_stream or not (text or calls):
        return None
    return Message(role, text or None, calls, name=name)


def _content_of(fields: Json, extras: Json) -> Any:
    """Return a reply's content, with the provider's own blocks wherever they can be restored.

    Gemini's searches are beside the content, as the Responses API's items once were.
    """
    content = fields.get("content")
    metadata = mapping(fields.get("response_metadata"))
    if not content and metadata.get("normalized_finish_reason") == "refusal":
        content = None  # of a streamed refusal, LangChain keeps only the fact
    is_grounded = any(map(metadata.get, _STEP_KEYS))
    items = objects([extras.get("reasoning"), *listed(extras.get("tool_outputs"))])
    if not (items or is_grounded or isinstance(content, list)):
        return content
    blocks = content if isinstance(content, list) else [content or ""]
    parts = langchain_blocks.restored([*items, *blocks], label(metadata, "model_provider"))
    if not is_grounded:
        return parts
    # Standard blocks repeat the metadata's citations.
    uncited = [
        part | {"annotations": None} if "annotations" in mapping(part) else part for part in parts
    ]
    return gemini.with_grounding(uncited, metadata)


def _status_of(result: Json) -> ResultStatus | None:
    """Say how the call that a ToolMessage answers ended, or None if that is not known.

    The status "success" is also the default, so a message that was built by hand, or by an early
    ToolNode, has it after a failure too. It is believed only if the message has a name, as one that
    a tool made does.
    """
    content = result.get("content")
    extras = result.get("additional_kwargs")
    text = content if isinstance(content, str) else ""
    # A person who answers in the tool's place has not let it run either.
    if extras and label(mapping(extras).get("lc_data"), "decision") in ("reject", "respond"):
        return "denied"
    if result.get("status") == "error":
        return "denied" if text.startswith(_REJECTED) else "error"
    data = result.get("artifact") or (None if text else content)
    if mcp_failed(text) or (data and mcp_failed(data)):
        return "error"
    is_doubtful = not result.get("name") or text.lstrip()[:5].lower() == "error"
    return "ok" if result.get("status") == "success" and not is_doubtful else None


def reply_in(value: Json) -> Reply | None:
    """Read an ``LLMResult``, or a model's message with its metadata."""
    if generation := _generation_in(value):
        about_all = mapping(first(value, "llm_output", "llmOutput"))
        about_one = mapping(first(generation, "generation_info", "generationInfo"))
        message = generation.get("message") or {"content": generation.get("text")}
        if isinstance(message, dict) and fields_of(message) is None:
            message = message | {"type": "ai"}  # early releases wrote no type
        return reply_of(fields_of(message) or {}, about_all | about_one)
    fields = fields_of(value) if is_own_message(value) else None
    return reply_of(fields) if fields and fields["role"] == "assistant" else None


def reply_of(fields: Json, about_generation: Json | None = None) -> Reply:
    """Read a model's message, given its fields and what its result says beside it."""
    metadata = (about_generation or {}) | mapping(fields.get("response_metadata"))
    counts = mapping(fields.get("usage_metadata"))
    reply = _reply_from_metadata(metadata, counts) if metadata else Reply(None, usage=(counts,))
    reply.entries = [fields]
    if counts.get("total_cost") == 0:  # the only sign that the reply came from the cache
        reply.id = None
        reply.usage = ()
        reply.gaps["usage"] = _CACHED
    elif isinstance(content := fields.get("content"), list):
        _add_searches(reply, langchain_blocks.restored(content, reply.provider), counts)
    return reply


def _add_searches(reply: Reply, parts: list[Any], counts: Json) -> None:
    """Count the provider's searches, which are billed by the call, and which LangChain omits."""
    if searches := langchain_blocks.searches_in(parts):
        if counts:
            reply.usage += (counts | {"web_searches": searches},)
    elif any(map(openai_responses.is_item, parts)):
        own = openai_responses.reply_in({"object": "response", "output": parts, "usage": counts})
        if own is not None:
            reply.usage += own.usage
            reply.gaps |= own.gaps  # OpenAI may have left out the searches' results


def _reply_from_metadata(metadata: Json, counts: Json) -> Reply:
    """Read what a response's metadata says. ``counts`` are LangChain's own figures of its usage."""
    # Older releases and text-completion models have only the provider's own figures.
    providers = tuple(filter(None, map(metadata.get, _PROVIDER_USAGE_KEYS)))
    if any(first(figures, "iterations") for figures in providers):
        # LangChain's figures leave out what Anthropic lists by iteration, such as compaction.
        usage = (*providers, counts)
    else:
        usage = (counts, *providers, None if counts else metadata)
    reason = label(metadata.get("incomplete_details"), "reason") or label(metadata, *_FINISH_KEYS)
    if not reason and first(metadata.get("prompt_feedback"), "block_reason"):
        reason = "content_filter"
    details = mapping(counts.get("input_token_details"))
    counted_tier = next((tier for tier in ("priority", "flex") if tier in details), None)
    stated_tier = label(metadata, "service_tier") or label(metadata.get("serviceTier"), "type")
    return Reply(
        None,
        model=label(metadata, "model_name", "model"),
        id=label(metadata, "id"),
        provider=label(metadata, "model_provider"),
        finish_reason=reason,
        usage=usage,
        service_tier=counted_tier or stated_tier,
    )


def document_of(value: Any) -> Json | None:
    """Read a Document as a retrieval span lists it, or return None for anything else."""
    fields = mapping(arguments_of(value))
    if "page_content" not in fields and "pageContent" not in fields:
        return None
    metadata = mapping(fields.get("metadata"))
    return {
        "id": metadata.get("id") if fields.get("id") is None else fields["id"],
        "content": first(fields, "page_content", "pageContent"),
        "metadata": metadata,
        "score": fields.get("score", first(metadata, "relevance_score", "score")),
    }


def _generation_in(result: Json) -> Json | None:
    generation: Any = result.get("generations")
    while isinstance(generation, list) and generation:
        generation = generation[0]
    fields = mapping(arguments_of(generation))
    return fields if "message" in fields or "text" in fields else None


def is_piece(value: Json) -> bool:
    return mapping(fields_of(value)).get("type") == "AIMessageChunk"


def is_last_piece(chunk: Json) -> bool:
    fields = fields_of(chunk) or {}
    return fields.get("chunk_position") == "last" or bool(reply_of(fields).finish_reason)


def join_pieces(pieces: Iterable[Json]) -> Json:
    """Return the message that chunks add up to."""
    chunks = list(filter(None, map(fields_of, pieces)))
    if len(chunks) == 1:
        return chunks[0]
    content = [part for chunk in chunks for part in _parts(chunk.get("content"))]
    calls = [call for chunk in chunks for call in listed(chunk.get("tool_call_chunks"))]
    unchunked = (chunk for chunk in chunks if not chunk.get("tool_call_chunks"))
    usage: Json = {}
    for chunk in chunks:
        _add_counts(usage, mapping(chunk.get("usage_metadata")))
    return {
        "type": "ai",
        "name": next(filter(None, (chunk.get("name") for chunk in chunks)), None),
        "content": _joined_by_index(content),
        "tool_calls": [
            *_joined_by_index(calls),
            *(call for chunk in unchunked for call in listed(chunk.get("tool_calls"))),
        ],
        "usage_metadata": usage,
        "additional_kwargs": _joined([mapping(c.get("additional_kwargs")) for c in chunks]),
        "response_metadata": _joined([mapping(c.get("response_metadata")) for c in chunks]),
    }


def _parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [content] if content else []


def _joined_by_index(parts: list[Any]) -> list[Any]:
    """Join the parts that have one index. Some providers give every call 0, so ids count too."""
    groups: list[Any] = []
    latest: dict[str, list[Json]] = {}
    for part in parts:
        if mapping(part).get("index") is None:
            groups.append(part)
            continue
        index = str(part["index"])
        group = latest.get(index)
        if group is None or (part.get("id") and group[0].get("id") not in (None, part["id"])):
            group = latest[index] = []
            groups.append(group)
        group.append(part)
    return [_joined(group) if isinstance(group, list) else group for group in groups]


def _joined(parts: list[Json]) -> Json:
    """Join the pieces of one object. A field that is not streamed keeps its first value."""
    whole: Json = {}
    for part in parts:
        whole |= {key: value for key, value in part.items() if not whole.get(key)}
    for key in _STREAMED_TEXTS:
        if pieces := [part[key] for part in parts if isinstance(part.get(key), str)]:
            whole[key] = "".join(pieces)
    for key in _STREAMED_LISTS:
        if items := [item for part in parts for item in listed(part.get(key))]:
            whole[key] = _joined_by_index(items)
    for key in _STREAMED_OBJECTS:
        if inner := objects([part.get(key) for part in parts]):
            whole[key] = _joined(inner)
    return whole


def _add_counts(total: Json, counts: Json) -> None:
    for key, count in counts.items():
        if isinstance(count, dict):
            _add_counts(total.setdefault(key, {}), count)
        elif isinstance(count, int | float):
            total[key] = total.get(key, 0) + count
