"""Gemini's contents, whose parts have no type, but a key that says what they are.

The API writes keys in camel case, and its Python SDK dumps them in snake case. Both are read.
Calls often have no ids, so a result is paired with its call by name.
"""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import Any

from heeler.plugin import PENDING, ResultStatus
from heeler_payloads.content import result_text
from heeler_payloads.conventions import mcp_failed
from heeler_payloads.reading import PartReader, Reading, Reply, ignore
from heeler_payloads.values import Json, first, in_snake_case, label, listed, mapping, objects

# Google ADK gives these errors in place of the result of a call that waits, or that was refused.
HELD_BACK: dict[str, ResultStatus] = {
    "This tool call requires confirmation, please approve or reject.": "running",
    "This tool call is rejected.": "denied",
}

_HOSTED_TOOLS = {"google_search_web": "google_search", "google_search_image": "google_search"}
_SEARCH_BY_SOURCE = {"web": "google_search", "image": "google_search", "maps": "google_maps"}
_SEARCH_BY_QUERIES = {
    "web_search_queries": "google_search",
    "image_search_queries": "google_search",
    "retrieval_queries": "retrieval",
}
_IGNORED_KEYS = (
    "thought", "thought_signature", "media_resolution", "media_processing", "part_metadata",
    "audio_metadata", "document_metadata", "image_metadata", "speech_metadata",
    "spreadsheet_metadata", "video_metadata",
)  # fmt: skip
_REPLY_KEYS = ("candidates", "prompt_feedback")
# The older SDK, google-generativeai, dumps an enum as its number, and 0 for one that is not set.
_NUMBERED_FINISH_REASONS = (
    None, "STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER", "LANGUAGE", "BLOCKLIST",
    "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL", "IMAGE_SAFETY",
)  # fmt: skip
# One step of a JSON path: .name, ["name"] or [index].
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[["'](.*?)["']\]|\[(\d+)\]""")
_HISTORY = "automatic_function_calling_history"
_AUTOMATIC_CALLS = (
    "the Gemini SDK ran tools by itself, and its response has the usage of only the last model "
    "call; record each request, or disable automatic_function_calling"
)


def _fields_of(part: Json, key: str) -> Json:
    """Return a part's fields, which are under ``key`` unless LangChain gave the part a type."""
    fields = in_snake_case(part)
    return in_snake_case(fields[key]) if isinstance(fields.get(key), dict) else fields


def _read_call(part: Json, reading: Reading) -> None:
    call = _fields_of(part, "function_call")
    # Gemini leaves out arguments that are empty.
    arguments = first(call, "args", "arguments") or {}
    reading.call(label(call, "name"), arguments, label(call, "id"))


def _read_result(part: Json, reading: Reading) -> None:
    """Read a function's response.

    By the API's convention a failure is under ``error``. The SDKs wrap any other value in an object
    with one key, which is taken off.
    """
    result = _fields_of(part, "function_response")
    response: Any = result.get("response")
    status: ResultStatus | None = "running" if result.get("will_continue") else None
    match response:
        case {"error": error} if error:
            status = HELD_BACK.get(str(error), "error")
            if status == "running":
                reading.note(PENDING, label(result, "id"), label(result, "name"))
            response = error if len(response) == 1 else response
        case {"result": value} | {"output": value} | {"content": value} if len(response) == 1:
            response = "null" if value is None else value
    if mcp_failed(response):
        status = "error"
    reading.result(label(result, "id"), result_text(response), status, label(result, "name"))


def _read_code(part: Json, reading: Reading) -> None:
    fields = _fields_of(part, "executable_code")
    code = first(fields, "code", "executable_code")
    reading.call("code_execution", {"code": code}, label(fields, "id"))


def _read_code_result(part: Json, reading: Reading) -> None:
    fields = _fields_of(part, "code_execution_result")
    outcome = str(fields.get("outcome") or "UNSPECIFIED")
    is_ok = outcome == "1" or outcome.endswith("OK")  # the older SDK dumps the enum's number
    status: ResultStatus | None = "ok" if is_ok else "error"
    if outcome.endswith("UNSPECIFIED"):
        status = None
    output = result_text(first(fields, "output", "code_execution_result")) or ""
    reading.result(label(fields, "id"), output, status, "code_execution")


def _hosted_name(fields: Json) -> str | None:
    kind = (label(fields, "tool_type") or "").rpartition(".")[2].lower()
    return label(fields, "tool_name") or _HOSTED_TOOLS.get(kind, kind) or None


def _read_hosted_call(part: Json, reading: Reading) -> None:
    call = _fields_of(part, "tool_call")
    reading.call(_hosted_name(call), call.get("args") or {}, label(call, "id"))


def _read_hosted_result(part: Json, reading: Reading) -> None:
    result = _fields_of(part, "tool_response")
    response = result.get("response")
    status: ResultStatus = "error" if mapping(response).get("error") else "ok"
    reading.result(label(result, "id"), result_text(response), status)


def _read_transcription(part: Json, reading: Reading) -> None:
    reading.say(_fields_of(part, "audio_transcription").get("text"))


def _read_grounding(part: Json, reading: Reading) -> None:
    """Read the searches that the provider ran, which it lists beside the reply.

    What was found shows best which tool ran: Maps lists its queries under the other tools' keys.
    """
    grounding = in_snake_case(part["grounding_metadata"])
    found: dict[str, list[Json]] = {}
    for chunk in objects(grounding.get("grounding_chunks")):
        found.setdefault(_tool_that_found(chunk), []).append(_document(chunk))
    queries: dict[str, list[Any]] = {}
    for key, name in _SEARCH_BY_QUERIES.items():
        if own_queries := listed(grounding.get(key)):
            others = ("google_maps", "file_search") if name == "retrieval" else ("google_maps",)
            tool = next((tool for tool in (name, *others) if tool in found), name)
            queries.setdefault(tool, []).extend(own_queries)
    for name in queries | found:
        if not part.get("has_own_calls"):
            reading.call(name, {"queries": queries.get(name, [])}, None)
            reading.result(None, result_text(found.get(name)), "ok", name)
        if name in found:
            reading.found(name, found[name])


def _source_in(chunk: Json) -> tuple[str, Json]:
    """Return the kind of a grounding chunk's source, which is its only key, and the source."""
    kind, source = next(iter(in_snake_case(chunk).items()), ("web", {}))
    return kind, in_snake_case(source)


def _tool_that_found(chunk: Json) -> str:
    """Return the name of the hosted tool that found a grounding chunk.

    File Search and Vertex's ``retrieval`` give the same kind of chunk, but only Vertex's has a URI.
    """
    kind, source = _source_in(chunk)
    is_file = "file_search_store" in source or "uri" not in source
    return _SEARCH_BY_SOURCE.get(kind) or ("file_search" if is_file else "retrieval")


def _document(chunk: Json) -> Json:
    kind, source = _source_in(chunk)
    return {
        "id": label(source, "uri", "source_uri", "title"),
        "content": label(source, "text") or label(source.get("rag_chunk"), "text"),
        "metadata": {"kind": kind, "title": label(source, "title")},
    }


def _read_pages(part: Json, reading: Reading) -> None:
    pages = objects(_fields_of(part, "url_context_metadata").get("url_metadata"))
    for page in map(in_snake_case, pages):
        succeeded = str(page.get("url_retrieval_status")).endswith("SUCCESS")
        outcome = None if succeeded else label(page, "url_retrieval_status")
        reading.call("url_context", {"url": page.get("retrieved_url")}, None)
        reading.result(None, outcome, "ok" if succeeded else "error", "url_context")


KEYED_PARTS: dict[str, PartReader] = {
    "function_call": _read_call,
    "function_response": _read_result,
    "executable_code": _read_code,
    "code_execution_result": _read_code_result,
    "tool_call": _read_hosted_call,
    "tool_response": _read_hosted_result,
    "audio_transcription": _read_transcription,
    "grounding_metadata": _read_grounding,
    "url_context_metadata": _read_pages,
    **dict.fromkeys(_IGNORED_KEYS, ignore),
}


def as_contents(contents: Any) -> list[Any]:
    """Return the contents of a request to the SDK, which takes bare parts and lists of them too."""
    entries = contents if isinstance(contents, list) else [contents]
    whole: list[Any] = []
    for role, group in groupby(entries, _role_of_bare_part):
        if role is None:
            for entry in group:
                whole.append({"role": "user", "parts": entry} if isinstance(entry, list) else entry)
        else:
            whole.append({"role": role, "parts": list(group)})
    return _with_whole_replies(whole)


def _with_whole_replies(contents: list[Any]) -> list[Any]:
    """Join the model's consecutive contents, which a chat of the SDK keeps for a streamed reply."""
    joined: list[Any] = []
    for is_reply, group in groupby(contents, lambda entry: label(entry, "role") == "model"):
        entries = list(group)
        if is_reply and len(entries) > 1:
            parts = [part for entry in entries for part in listed(entry.get("parts"))]
            entries = [{"role": "model", "parts": parts}]
        joined += entries
    return joined


def _role_of_bare_part(entry: Any) -> str | None:
    keys = in_snake_case(entry).keys()
    if isinstance(entry, list) or not keys.isdisjoint(("parts", "role", "type")):
        return None
    return "model" if "function_call" in keys else "user"


def reply_in(value: Json) -> Reply | None:
    """Describe a response, or return None for any other value.

    Of several candidates, the first is the reply. Google ADK has the candidate's fields at the top.
    """
    response = in_snake_case(value)
    if not is_piece(response) and "parts" not in mapping(response.get("content")):
        return None
    candidate, *others = map(in_snake_case, objects(response.get("candidates")) or [response])
    parts = with_grounding(objects(mapping(candidate.get("content")).get("parts")), candidate)
    automatic = _automatic_calls(objects(response.get(_HISTORY)))
    is_blocked = in_snake_case(response.get("prompt_feedback")).get("block_reason")
    counts = None if automatic else mapping(response.get("usage_metadata"))
    usage = {"web_searches": _billed_searches(response, candidate)} | counts if counts else None
    own_message = [{"role": "assistant", "parts": parts}] if parts else []
    return Reply(
        automatic + own_message,
        model=label(response, "model_version"),
        id=label(response, "response_id"),
        finish_reason=_finish_reason(candidate) or ("content_filter" if is_blocked else None),
        usage=(usage,),
        error=response.get("error"),
        gaps={"usage": _AUTOMATIC_CALLS} if automatic else {},
        other_choices=[[mapping(other.get("content"))] for other in others],
    )


def _billed_searches(response: Json, candidate: Json) -> int:
    """Count the searches that are billed: one a prompt up to Gemini 2.5, and then one a query."""
    grounding = in_snake_case(candidate.get("grounding_metadata"))
    if "google_maps" in map(_tool_that_found, objects(grounding.get("grounding_chunks"))):
        return 0
    queries = {str(query) for query in listed(grounding.get("web_search_queries")) if query}
    is_per_prompt = re.search(r"gemini-[12]\.", str(response.get("model_version")))
    return min(len(queries), 1) if is_per_prompt else len(queries)


def _finish_reason(candidate: Json) -> str | None:
    reason = candidate.get("finish_reason")
    if type(reason) is int and 0 <= reason < len(_NUMBERED_FINISH_REASONS):
        return _NUMBERED_FINISH_REASONS[reason]
    word = label(candidate, "finish_reason")
    return None if word and word.endswith("UNSPECIFIED") else word


def _automatic_calls(history: list[Json]) -> list[Json]:
    """Return the calls that the SDK made by itself, and their results. The prompt precedes them."""
    start = len(history)
    while start and (history[start - 1].get("role") == "model" or _has_results(history[start - 1])):
        start -= 1
    return history[start:] if any(map(_has_results, history[start:])) else []


def _has_results(content: Json) -> bool:
    return any("function_response" in in_snake_case(part) for part in listed(content.get("parts")))


def with_grounding(parts: list[Any], candidate: Json) -> list[Any]:
    """Return a reply's parts, with its metadata's searches before them and citations after."""
    grounding = in_snake_case(candidate.get("grounding_metadata"))
    # On request, the provider's calls are among the parts as well.
    has_own_calls = any("tool_call" in in_snake_case(part) for part in parts)
    steps: list[Json] = []
    if (pages := candidate.get("url_context_metadata")) and not has_own_calls:
        steps.append({"url_context_metadata": pages})
    if grounding:
        steps.append({"grounding_metadata": grounding, "has_own_calls": has_own_calls})
    sources = [_document(chunk)["id"] for chunk in objects(grounding.get("grounding_chunks"))]
    supports = map(in_snake_case, objects(grounding.get("grounding_supports")))
    cited = {index for each in supports for index in listed(each.get("grounding_chunk_indices"))}
    notes = [{"url": source} for index, source in enumerate(sources) if index in cited]
    citations = [{"type": "text", "annotations": notes}] if notes else []
    return [*steps, *parts, *citations]


def is_piece(value: Json) -> bool:
    """Recognise a piece of a stream or a whole response. Some pieces have only usage."""
    keys = in_snake_case(value).keys()
    return not keys.isdisjoint(_REPLY_KEYS) or keys >= {"usage_metadata", "model_version"}


def is_last_piece(piece: Json) -> bool:
    reply = reply_in(piece)
    return bool(piece.get("error") or (reply and reply.finish_reason))


def join_pieces(pieces: Iterable[Json]) -> Json:
    """Return the response that a stream's pieces add up to. Their counts are running totals."""
    response: Json = {}
    candidate: Json = {}
    parts_of: dict[Any, list[Json]] = {0: []}
    for piece in map(in_snake_case, pieces):
        response |= piece
        for fields in map(in_snake_case, objects(piece.get("candidates"))):
            if not fields.get("index"):
                candidate |= {key: value for key, value in fields.items() if value}
            for part in objects(mapping(fields.get("content")).get("parts")):
                _add_part(parts_of.setdefault(fields.get("index") or 0, []), in_snake_case(part))
    parts, *others = parts_of.values()  # the first candidate's parts, and each other candidate's
    # The SDK streams the replies whose tools it runs as well, and then lists them in its history.
    automatic = _automatic_calls(objects(response.get(_HISTORY)))
    parts = _after_last_call_of(automatic, parts)
    reply, *rest = ({"content": {"role": "model", "parts": own}} for own in (parts, *others))
    return response | {"candidates": [candidate | reply, *rest]}


def _after_last_call_of(contents: list[Json], parts: list[Json]) -> list[Json]:
    """Return the parts that follow the last call which these contents have too."""
    calls = [_call_in(part) for content in contents for part in objects(content.get("parts"))]
    start = 0
    for index, part in enumerate(parts):
        if _call_in(part) and _call_in(part) in calls:
            start = index + 1
    return parts[start:]


def _call_in(part: Json) -> Json:
    return in_snake_case(in_snake_case(part).get("function_call"))


def _add_part(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    call = _call_in(part)
    open_call = _call_in(last)
    if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
        last["text"] += part["text"]
    elif "function_call" in part and open_call.get("will_continue"):
        last["function_call"] = _with_more_arguments(open_call, call)
    elif "partial_args" in call:
        parts.append(part | {"function_call": _with_more_arguments(call, call)})
    else:
        parts.append(part)


def _with_more_arguments(call: Json, piece: Json) -> Json:
    """Return a call with a further piece of its arguments.

    Vertex can stream a call's arguments, as pieces of values that each name a JSON path.
    """
    arguments = dict(mapping(call.get("args")))
    for given in map(in_snake_case, objects(piece.get("partial_args"))):
        steps = _PATH_STEP.findall(str(given.get("json_path")))
        path = [int(index) if index else name or quoted for name, quoted, index in steps]
        _add_at(arguments, path, first(given, "string_value", "number_value", "bool_value"))
    return call | {"args": arguments, "will_continue": piece.get("will_continue")}


def _add_at(holder: Any, path: list[Any], value: Any) -> None:
    """Set the value at a path, making what leads to it. Text is added to the text that is there."""
    steps: list[Any] = [*path, None]
    for step, following in pairwise(steps):
        if isinstance(holder, list) and step == len(holder):
            holder.append(None)
        so_far = holder[step] if isinstance(holder, list) else holder.get(step)
        if following is None:
            holder[step] = so_far + (value or "") if isinstance(so_far, str) else value
        elif so_far is None:
            holder[step] = [] if isinstance(following, int) else {}
        holder = holder[step]
