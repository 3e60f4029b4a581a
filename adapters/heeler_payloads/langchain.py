"""WRITE THIS DOCSTRING."""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import Message, ResultStatus, Role, ToolRequest
from heeler_payloads import gemini, langchain_blocks, openai_responses
from heeler_payloads.conventions import mcp_failed
from heeler_payloads.openai_chat import NOT_APPROVED
from heeler_payloads.reading import Reply
from heeler_payloads.values import Json, first, label, listed, mapping, objects

# FORMER MODULE langchain: LangChain's messages, out of each form in which it writes one as JSON.
#
# That is ``model_dump``, ``dumpd`` in Python or JavaScript, ``messages_to_dict``, or a shorthand. The
# content of a reply is in LangChain's standard blocks, or still in the provider's own. The blocks are
# read in ``langchain_blocks``, and the chunks of a stream are joined in ``langchain_chunks``.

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
_NAMES_ITS_ROLE = ("chat", "generic", "ChatMessageChunk")
_OWN_KEYS = ("additional_kwargs", "response_metadata", "invalid_tool_calls", "lc_kwargs")
_SPEECH_KEYS = ("content", "tool_calls", "tool_call_chunks", "additional_kwargs", "tool_call_id")
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_PROVIDER_USAGE_KEYS = ("token_usage", "tokenUsage", "usage", "usage_metadata")
_STEP_KEYS = ("grounding_metadata", "url_context_metadata")
_KEPT_EXTRAS = ("refusal", "reasoning_content", "executed_tools", "audio")
_REJECTED = "User rejected the tool call"  # HumanInTheLoopMiddleware words a refusal as an error
_CACHED = (
    "a reply came from LangChain's cache, with the token counts of an earlier call; build the "
    "model with cache=False to measure usage"
)


def fields_of(raw: Any) -> Json | None:
    """Return a message's fields, with Heeler's ``role``, or None for anything but a message.

    The shorthands that LangChain accepts count too. A RemoveMessage has the role None.
    """
    fields = _unwrapped(raw)
    if fields is None:
        return None
    kind, named = _type_of(fields), fields.get("role")
    if kind == "remove":
        return fields | {"role": None}
    role = ROLES.get(kind) or ROLES.get(str(named).lower())
    if role is None and kind in _NAMES_ITS_ROLE and isinstance(named, str):
        role = "user"
    speaks = fields is not raw or any(key in fields for key in _SPEECH_KEYS)
    return fields | {"role": role, "type": kind} if role and speaks else None


def is_own_message(raw: Any) -> bool:
    """Say whether a value is a message in a form that only LangChain writes."""
    if not isinstance(raw, dict) or (fields := fields_of(raw)) is None:
        return False
    kind = fields.get("type")
    if "lc" in raw or kind in ("human", "ai") or str(kind).endswith("Chunk"):
        return True
    if kind in (*ROLES, *_NAMES_ITS_ROLE) and any(key in fields for key in _OWN_KEYS):
        return True
    return "response_metadata" in fields or (kind == "tool" and "tool_call_id" in fields)


def arguments_of(value: Any) -> Any:
    """Return the fields of any object that ``dumpd`` wrote. Other values come back as they are."""
    match value:
        case {"lc": _, "kwargs": dict() as fields}:
            return fields
    return value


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
    # One call may be written in every one of these places, and older releases used the later.
    calls: Any = [*listed(fields.get("tool_calls")), *listed(fields.get("invalid_tool_calls"))]
    calls = calls or fields.get("tool_call_chunks") or extras.get("tool_calls")
    if any(part.get("type") == "server_tool_use" for part in objects(message["content"])):
        # langchain-aws lists the streamed arguments of such a tool again, as a call of their own.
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
    text, name = fields.get("content"), fields.get("name") or None
    extras = fields.get("additional_kwargs")
    if type(text) is not str or fields.get("invalid_tool_calls") or (extras and _are_set(extras)):
        return None
    if role == "tool":
        status = _status_of(fields)
        is_plain = status != "error" and text != NOT_APPROVED
        call_id = fields.get("tool_call_id") or None
        return (
            Message(role, text, tool_call_id=call_id, name=name, status=status)
            if is_plain
            else None
        )
    calls = []
    for call in fields.get("tool_calls") or ():
        if not call.get("name"):
            return None
        calls.append(ToolRequest(call["name"], call.get("args"), call.get("id") or None))
    facts = fields.get("response_metadata")
    if (
        (facts and not facts.keys().isdisjoint(_STEP_KEYS))
        or not (text or calls)
        or text[:5] == "data:"
    ):
        return None
    return Message(role, text or None, calls, name=name)


def _are_set(extras: Json) -> bool:
    return any(value is not None for value in extras.values())


def _content_of(fields: Json, extras: Json) -> Any:
    """Return a reply's content, with the provider's own blocks wherever they can be restored.

    Gemini's searches are beside the content, as the Responses API's items once were.
    """
    content, facts = fields.get("content"), mapping(fields.get("response_metadata"))
    if not content and facts.get("normalized_finish_reason") == "refusal":
        content = None  # of a streamed refusal, LangChain keeps only the fact
    is_grounded = any(map(facts.get, _STEP_KEYS))
    items = (
        objects([extras.get("reasoning"), *listed(extras.get("tool_outputs"))]) if extras else []
    )
    if not (items or is_grounded or isinstance(content, list)):
        return content
    blocks = content if isinstance(content, list) else [content or ""]
    parts = langchain_blocks.restored([*items, *blocks], label(facts, "model_provider"))
    if not is_grounded:
        return parts
    # Standard blocks repeat the metadata's citations.
    uncited = [
        part | {"annotations": None} if "annotations" in mapping(part) else part for part in parts
    ]
    return gemini.with_grounding(uncited, facts)


def _status_of(result: Json) -> ResultStatus | None:
    """Believe "success" only of a result that a tool made, since it is also the default.

    A tool names its own result. One built by hand, or by an early ToolNode, says "success" of a
    failure too.
    """
    content, extras = result.get("content"), result.get("additional_kwargs")
    text = content if isinstance(content, str) else ""
    # A person who answers in the tool's place has not let it run either.
    if extras and label(mapping(extras).get("lc_data"), "decision") in ("reject", "respond"):
        return "denied"
    if result.get("status") == "error":
        return "denied" if text.startswith(_REJECTED) else "error"
    if "rror" in text and mcp_failed(text):
        return "error"
    if (held := result.get("artifact") or (None if text else content)) and mcp_failed(held):
        return "error"
    is_doubtful = not result.get("name") or text.lstrip()[:5].lower() == "error"
    return "ok" if result.get("status") == "success" and not is_doubtful else None


PARTS = langchain_blocks.PARTS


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
    facts = (about_generation or {}) | mapping(fields.get("response_metadata"))
    counts = mapping(fields.get("usage_metadata"))
    reply = _described(facts, counts) if facts else Reply(None, usage=(counts,))
    reply.said = [fields]
    if counts.get("total_cost") == 0:  # the only mark that a cache hit bears
        reply.id, reply.usage, reply.gaps["usage"] = None, (), _CACHED
    elif isinstance(content := fields.get("content"), list):
        _add_searches(reply, langchain_blocks.restored(content, reply.provider), counts)
    return reply


def _add_searches(reply: Reply, parts: list[Any], counts: Json) -> None:
    """Searches are billed by the call, and LangChain's figures do not count them."""
    if searches := langchain_blocks.searches_in(parts):
        reply.usage += (counts and counts | {"web_searches": searches},)
    elif any(map(openai_responses.is_item, parts)):
        own = openai_responses.reply_in({"object": "response", "output": parts, "usage": counts})
        if own is not None:
            reply.usage += own.usage
            reply.gaps |= own.gaps  # it may have withheld what they found


def _described(facts: Json, counts: Json) -> Reply:
    """Older releases and text-completion models have only the provider's own figures."""
    own = tuple(filter(None, map(facts.get, _PROVIDER_USAGE_KEYS)))
    # LangChain's figures leave out what Anthropic lists by iteration, such as compaction.
    is_fuller = any(mapping(figures).get("iterations") for figures in own)
    is_blocked = mapping(facts.get("prompt_feedback")).get("block_reason")
    details = mapping(counts.get("input_token_details"))
    return Reply(
        None,
        model=label(facts, "model_name", "model"),
        id=label(facts, "id"),
        provider=label(facts, "model_provider"),
        finish_reason=label(facts.get("incomplete_details"), "reason")
        or label(facts, *_FINISH_KEYS)
        or ("content_filter" if is_blocked else None),
        usage=(*own, counts) if is_fuller else (counts, *own, None if counts else facts),
        service_tier=next((tier for tier in ("priority", "flex") if tier in details), None)
        or label(facts, "service_tier")
        or label(facts.get("serviceTier"), "type"),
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


def _unwrapped(raw: Any) -> Json | None:
    match raw:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict() as fields}:
            kind = _CLASSES.get(name.removesuffix("Chunk"))
            known = name if kind and name.endswith("Chunk") else kind or fields.get("type")
            return fields | {"type": known}
        case {"type": str(kind), "data": dict() as fields} if "content" not in raw:
            return fields | {"type": kind} if any(key in fields for key in _SPEECH_KEYS) else None
        case {"lc_kwargs": dict() as fields}:
            return fields | dict(raw)
        case dict():
            return raw
        case str(text) if "additional_kwargs=" not in text:  # or else it is a message, printed
            return {"role": "user", "content": text}
        case [str(role), str(text)] if role in ROLES:
            return {"role": role, "content": text}
    return None


def _type_of(fields: Json) -> str:
    kind = fields.get("type") or fields.get("_type")
    return _CLASSES.get(kind, kind) if isinstance(kind, str) else ""


# FORMER MODULE langchain_chunks: Joining the ``AIMessageChunk`` objects of a stream, as adding them up in LangChain does.

# The fields of which each chunk has a piece: texts, lists, and objects with such fields.
_GROWING = (
    "text", "refusal", "thinking", "reasoning", "reasoning_content", "partial_json", "args",
    "arguments", "input",
)  # fmt: skip
_LENGTHENING = ("annotations", "citations", "summary")
_NESTED = ("function_call", "reasoning_content", "extras")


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
        "content": _by_index(content),
        "tool_calls": [
            *_by_index(calls),
            *(call for chunk in unchunked for call in listed(chunk.get("tool_calls"))),
        ],
        "usage_metadata": usage,
        "additional_kwargs": _grown([mapping(c.get("additional_kwargs")) for c in chunks]),
        "response_metadata": _grown([mapping(c.get("response_metadata")) for c in chunks]),
    }


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content] if content else []


def _by_index(parts: list[Any]) -> list[Any]:
    """Some providers give every call the index 0, so a new id starts a new one."""
    groups: list[Any] = []
    latest: dict[str, list[Json]] = {}
    for part in parts:
        if mapping(part).get("index") is None:
            groups.append(part)
            continue
        group = latest.get(index := str(part["index"]))
        if group is None or (part.get("id") and group[0].get("id") not in (None, part["id"])):
            groups.append(group := [])
            latest[index] = group
        group.append(part)
    return [_grown(group) if isinstance(group, list) else group for group in groups]


def _grown(parts: list[Json]) -> Json:
    whole: Json = {}
    for part in parts:
        whole |= {key: value for key, value in part.items() if not whole.get(key)}
    for key in _GROWING:
        if pieces := [part[key] for part in parts if isinstance(part.get(key), str)]:
            whole[key] = "".join(pieces)
    for key in _LENGTHENING:
        if items := [item for part in parts for item in listed(part.get(key))]:
            whole[key] = _by_index(items)
    for key in _NESTED:
        if inner := objects([part.get(key) for part in parts]):
            whole[key] = _grown(inner)
    return whole


def _add_counts(total: Json, counts: Json) -> None:
    for key, count in counts.items():
        if isinstance(count, dict):
            _add_counts(total.setdefault(key, {}), count)
        elif isinstance(count, int | float):
            total[key] = total.get(key, 0) + count
