"""Amazon Bedrock's Converse API, whose blocks have no type, but one key that says what they are."""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import Citation, ResultStatus, parse_json
from heeler_payloads.content import document_text, result_text
from heeler_payloads.reading import PartReader, Reading, Reply, ignore
from heeler_payloads.values import Json, first, in_snake_case, label, listed, mapping, objects

_STATUSES: dict[Any, ResultStatus] = {"success": "ok", "error": "error"}
_EVENTS = {
    "messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop",
}  # fmt: skip


def _fields_of(block: Json, key: str) -> Json:
    """Return a block's fields, which are under ``key`` unless the writer gave the block a type."""
    return mapping(in_snake_case(block).get(key)) or block


def _read_call(block: Json, reading: Reading) -> None:
    call = _fields_of(block, "tool_use")
    reading.call(label(call, "name"), call.get("input"), label(call, "toolUseId", "tool_use_id"))


def _read_result(block: Json, reading: Reading) -> None:
    result = _fields_of(block, "tool_result")
    call_id = label(result, "toolUseId", "tool_use_id")
    content = result.get("content")
    text = "" if content == [] else result_text(content)
    reading.result(call_id, text, _STATUSES.get(label(result, "status")))
    found = [_document(b["searchResult"]) for b in objects(content) if b.get("searchResult")]
    if found:
        reading.found("documents", found, call_id)


def _read_search_result(block: Json, reading: Reading) -> None:
    reading.attach("(a search result)")
    reading.found("documents", [_document(_fields_of(block, "search_result"))])


def _document(found: Json) -> Json:
    about = {"title": found["title"]} if found.get("title") else {}
    return {"id": label(found, "source"), "content": document_text(found), "metadata": about}


def _read_reasoning(block: Json, reading: Reading) -> None:
    reasoning = in_snake_case(_fields_of(block, "reasoning_content"))
    reading.think((mapping(reasoning.get("reasoning_text")) or reasoning).get("text"))


def _read_guarded(block: Json, reading: Reading) -> None:
    text = _fields_of(block, "guard_content").get("text")
    reading.say(text.get("text") if isinstance(text, dict) else text)


def _read_cited(block: Json, reading: Reading) -> None:
    cited = _fields_of(block, "citations_content")
    words = "".join(label(part, "text") or "" for part in listed(cited.get("content")))
    reading.say(words or None, list(map(_citation, objects(cited.get("citations")))))


def _citation(cited: Json) -> Citation:
    page = mapping(cited.get("location")).get("web")
    source = label(page, "url") or label(cited, "source", "title")
    return Citation(source, result_text(cited.get("sourceContent") or None))


KEYED_PARTS: dict[str, PartReader] = {
    "tool_use": _read_call,
    "tool_result": _read_result,
    "search_result": _read_search_result,
    "reasoning_content": _read_reasoning,
    "guard_content": _read_guarded,
    "citations_content": _read_cited,
    "json": lambda block, reading: reading.say(block.get("json")),
    **dict.fromkeys(("cache_point", "tool_addition", "tool_removal"), ignore),
}


def reply_in(value: Json) -> Reply | None:
    """Describe a response of Converse, or return None for any other value."""
    message = mapping(value.get("output")).get("message")
    if not isinstance(message, dict) or value.keys().isdisjoint(("stopReason", "usage", "metrics")):
        return None
    router = mapping(value.get("trace")).get("promptRouter")
    return Reply(
        [message | {"role": "assistant"}],
        model=label(router, "invokedModelId"),
        finish_reason=label(value, "stopReason"),
        usage=(value.get("usage"),),
        service_tier=label(value.get("serviceTier"), "type"),
        error=value.get("error"),
    )


def is_piece(value: Json) -> bool:
    """Recognise an event as boto3 yields it: an object whose only key is the event's type."""
    is_metadata = "usage" in mapping(value.get("metadata"))
    return len(value) == 1 and (is_metadata or not _EVENTS.isdisjoint(value))


def is_last_piece(event: Json) -> bool:
    """Say whether the reply is whole with this event. Its usage still follows."""
    return "messageStop" in event or any(key.endswith("Exception") for key in event)


def join_pieces(events: Iterable[Json]) -> Json:
    """Return the response that a stream's events add up to."""
    response: Json = {"stopReason": None}
    blocks: dict[Any, Json] = {}
    for kind, fields in (pair for event in events for pair in event.items()):
        if kind in ("contentBlockStart", "contentBlockDelta"):
            block = blocks.setdefault(fields.get("contentBlockIndex"), {})
            for key, piece in mapping(first(fields, "start", "delta")).items():
                _add_to_block(block, key, piece)
        elif kind in ("messageStop", "metadata"):
            response |= fields
        elif kind.endswith("Exception"):
            response["error"] = {"type": kind, "message": label(fields, "message")}
    for block in blocks.values():
        if call := block.get("toolUse"):
            call["input"] = parse_json(call.get("input") or {})
    return response | {"output": {"message": {"content": list(blocks.values())}}}


def _add_to_block(block: Json, key: str, piece: Any) -> None:
    if key == "text":
        block[key] = block.get(key, "") + piece
    elif key == "citation":
        block.setdefault("citationsContent", {"citations": []})["citations"].append(piece)
    elif key == "toolResult" and isinstance(piece, list):
        block.setdefault(key, {}).setdefault("content", []).extend(piece)
    else:
        fields = block.setdefault(key, {})
        for name, value in mapping(piece).items():
            is_streamed = name in ("input", "text") and isinstance(value, str)
            fields[name] = fields.get(name, "") + value if is_streamed else value
