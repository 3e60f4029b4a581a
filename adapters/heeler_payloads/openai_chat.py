"""OpenAI's Chat Completions, which most other servers and many logs imitate.

A message has its calls beside its content, in ``tool_calls``, and each result is a message of its
own. The API has no flag for a failed tool, so frameworks add their own.
"""

from collections.abc import Iterable
from typing import Any

from heeler.plugin import ResultStatus, ToolRequest, parse_json
from heeler_payloads.content import result_text
from heeler_payloads.reading import Reading, Reply
from heeler_payloads.values import Json, first, label, mapping, objects

# The Agents SDK gives the model these words in place of the result of a call that was refused.
NOT_APPROVED = "Tool execution was not approved."

_ERROR_FLAGS = ("is_error", "isError", "error", "tool_call_error")
# The ways in which logs and data frames write an error flag that is not set.
_UNSET: tuple[Any, ...] = (None, False, "", "false", "False", "None", "NaN", {}, [])
_STREAMED_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
_GROQ_TOOLS = {"search": "web_search", "python": "code_interpreter"}


def listed_calls(message: Json, reading: Reading) -> list[ToolRequest]:
    """Return the calls that a message has beside its content."""
    if message.keys().isdisjoint(("tool_calls", "toolCalls", "function_call")):
        return []
    calls = parse_json(message.get("tool_calls") or message.get("toolCalls")) or []
    if calls == "NaN":  # an empty cell of a data frame
        calls = []
    if not isinstance(calls, list):
        reading.malformed("tool_calls is not a list")
        return []
    if not calls and message.get("function_call"):
        calls = [message["function_call"]]
    requests = [request for call in calls if (request := request_of(call))]
    if len(requests) < len(calls):
        reading.malformed("a tool call has no name")
    return requests


def request_of(call: Any) -> ToolRequest | None:
    """Read a call in this API's form, or in the flatter ones that frameworks put in its place."""
    call = mapping(parse_json(call))
    function = parse_json(call.get("function") or call.get("custom"))
    fields = function if isinstance(function, dict) else call
    # Inspect AI and AgentDojo have the name under "function".
    name = label(fields, "name", "toolName", "function_name", "function")
    if name is None:
        return None
    arguments = first(fields, "arguments", "args", "input")
    call_id = label(call, "call_id", "id", "toolCallId", "tool_call_id")
    return ToolRequest(name, arguments, call_id, label(fields, "namespace"))


def read_result(message: Json, content: Any, reading: Reading) -> None:
    """Read a message whose whole content is one tool's result."""
    text = result_text(content)
    status: ResultStatus | None = None
    if text == NOT_APPROVED or message.get("status") == "denied":
        status = "denied"
    elif _is_flagged(message):
        why = None if message.get("error") is True else result_text(message.get("error") or None)
        status = "error"
        text = text or why
    elif message.get("status") == "ok":
        status = "ok"
    call_id = label(message, "tool_call_id", "toolCallId")
    reading.result(call_id, text, status, label(message, "name", "tool_name"))


def read_executed_tools(message: Json, reading: Reading) -> None:
    """Read the calls and results of the tools that Groq ran itself, and lists beside the reply."""
    for tool in objects(message.get("executed_tools")):
        arguments = parse_json(tool.get("arguments"))
        name = label(tool, "name") or _GROQ_TOOLS.get(str(tool.get("type"))) or label(tool, "type")
        reading.call(name, arguments, None)
        reading.result(None, result_text(tool.get("output")), "ok", name)


def words_beside_content(message: Json) -> Any:
    """Return what a reply with no content said: a refusal, or the transcript of its speech."""
    return message.get("refusal") or mapping(message.get("audio")).get("transcript")


def reply_in(value: Json) -> Reply | None:
    """Read a completion. Of several choices, the first is the reply."""
    choices = objects(value.get("choices"))
    if not choices or choices[0].keys().isdisjoint(("message", "text")):
        return None
    messages, *others = map(_messages_in, choices)
    # Gateways send a failure with the status 200.
    error = value.get("error") or choices[0].get("error")
    return Reply(
        None if error else messages,
        model=label(value, "model"),
        id=label(value, "id"),
        finish_reason=label(choices[0], "finish_reason", "finishReason"),
        usage=(value.get("usage"), mapping(value.get("x_groq")).get("usage")),
        service_tier=label(value, "service_tier"),
        error=error,
        other_choices=others,
    )


def _messages_in(choice: Json) -> list[Json]:
    message = mapping(choice.get("message")) or {"content": choice.get("text")}
    return [message | {"role": "assistant"}]


def is_piece(value: Json) -> bool:
    """Recognise a chunk. Any response of the older Completions API counts, as they look alike."""
    kind = value.get("object")
    choices = value.get("choices")
    if kind == "chat.completion.chunk":
        return True
    if not isinstance(choices, list):
        return False
    if not choices:  # it brings usage, or the verdict of Azure's filter
        return kind != "chat.completion"
    choice = mapping(choices[0])
    return "delta" in choice or "content_filter_offsets" in choice or kind == "text_completion"


def is_last_piece(chunk: Json) -> bool:
    """Say whether the reply is whole with this chunk. Its usage may still follow."""
    return bool(chunk.get("error")) or any(c.get("finish_reason") for c in _first_choices(chunk))


def join_pieces(chunks: Iterable[Json]) -> Json:
    """Return the completion that chunks add up to."""
    completion: Json = {}
    choices: dict[Any, Json] = {0: {"message": {"role": "assistant"}}}
    for chunk in chunks:
        completion |= {key: value for key, value in chunk.items() if value}
        for part in objects(chunk.get("choices")):
            choice = choices.setdefault(part.get("index") or 0, {"message": {"role": "assistant"}})
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
            _add_delta(choice["message"], part.get("delta") or {"content": part.get("text")})
    return completion | {"object": "chat.completion", "choices": list(choices.values())}


def _is_flagged(result: Json) -> bool:
    """Say whether a tool's message has any framework's flag for a failure."""
    for key in _ERROR_FLAGS:
        if key in result and result[key] not in _UNSET:
            return True
    status = str(result.get("status")).lower()
    return result.get("success") is False or status in ("error", "failed", "failure")


def _first_choices(chunk: Json) -> list[Json]:
    return [choice for choice in objects(chunk.get("choices")) if not choice.get("index")]


def _add_delta(message: Json, delta: Json) -> None:
    for key in _STREAMED_TEXTS:
        _append(message, key, delta.get(key))
    for key in ("annotations", "executed_tools"):
        if delta.get(key):
            message.setdefault(key, []).extend(delta[key])
    if audio := delta.get("audio"):
        _append(message.setdefault("audio", {}), "transcript", audio.get("transcript"))
    if function := delta.get("function_call"):
        _add_to_call(message.setdefault("function_call", {}), function)
    for piece in delta.get("tool_calls") or ():
        call = _call_for(message.setdefault("tool_calls", []), piece)
        call["id"] = call.get("id") or piece.get("id")
        for form in ("function", "custom"):
            if piece.get(form):
                _add_to_call(call.setdefault(form, {}), piece[form])


def _call_for(calls: list[Json], piece: Json) -> Json:
    """Return the call that a piece belongs to, adding a new one to ``calls`` if need be.

    Some servers give every call the same index, or none, so a new id starts a call too.
    """
    index = piece.get("index")
    call_id = piece.get("id")
    names_a_tool = bool(mapping(piece.get("function")).get("name"))
    for call in reversed(calls):
        is_another = names_a_tool and call_id and call["id"] not in (None, call_id)
        if index in (None, call["index"]) and not is_another:
            return call
    calls.append({"index": index, "id": call_id})
    return calls[-1]


def _add_to_call(call: Json, piece: Json) -> None:
    if piece.get("name") != call.get("name"):  # some servers repeat it in every piece
        _append(call, "name", piece.get("name"))
    for key in ("arguments", "input"):
        if isinstance(piece.get(key), dict):
            call[key] = piece[key]
        elif piece.get(key) is not None:
            call[key] = call.get(key, "") + piece[key]


def _append(holder: Json, key: str, piece: Any) -> None:
    if isinstance(piece, list):  # content given as parts
        piece = "".join(part.get("text") or "" for part in objects(piece))
    if piece and isinstance(piece, str):
        holder[key] = (holder.get(key) or "") + piece
