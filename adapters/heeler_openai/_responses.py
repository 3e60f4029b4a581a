"""A request to the Responses API and its response, as JSON data, read into a model call."""

from typing import Any

from heeler.plugin import PENDING, Event, Message, Span, as_text
from heeler_openai._items import Json, hosted_result, read_items, request_of, unknown_calls
from heeler_openai._messages import label, read_usage

_INCLUDES = {
    "code_interpreter_call": "code_interpreter_call.outputs",
    "file_search_call": "file_search_call.results",
    "web_search_call": "web_search_call.action.sources",
}


def read_request(call: Span, request: Json) -> None:
    instructions, conversation = request.get("instructions"), request.get("conversation")
    system = [Message("system", instructions)] if isinstance(instructions, str) else []
    call.input_messages = [*system, *read_items(request.get("input"))]
    call.continues = bool(request.get("previous_response_id") or conversation)
    call.session_id = conversation.get("id") if isinstance(conversation, dict) else conversation


def read_response(call: Span, response: Json) -> list[Span]:
    """Fill in a model call, and return the steps that the provider took inside it."""
    items = [item for item in response.get("output") or () if isinstance(item, dict)]
    status = response.get("status")
    call.model = label(response, "model") or call.model
    call.response_id = label(response, "id", "response_id")
    call.usage = read_usage(response.get("usage"))
    call.output_messages = read_items(items)
    call.finish_reason = label(response.get("incomplete_details") or {}, "reason")
    if status == "failed" or response.get("error"):
        call.status, call.error = (
            "error",
            error_text(response.get("error") or "the response failed"),
        )
    elif status in ("incomplete", "cancelled", "queued", "in_progress"):
        call.status = "incomplete"
    if unknown := unknown_calls(items):
        call.gaps["steps"] = (
            f"a response has an item of the unknown type {unknown[0]!r}, which may be a tool "
            "call; upgrade Heeler"
        )
    for item in items:
        _note(call, item)
    steps = (_step(item, f"{call.id}-{index}", call.id) for index, item in enumerate(items))
    return [step for step in steps if step]


def error_text(error: Any) -> str:
    return as_text(error.get("message") or error) if isinstance(error, dict) else as_text(error)


def _note(call: Span, item: Json) -> None:
    kind = item.get("type")
    if kind == "mcp_approval_request":
        call.events.append(Event(PENDING, {"name": item.get("name"), "id": item.get("id")}))
    result = hosted_result(item) if kind in _INCLUDES else None
    if result and result.status == "ok" and result.content is None:
        call.gaps["results"] = (
            f"the provider left out the result of {result.name}; ask for it with "
            f'include=["{_INCLUDES[item["type"]]}"]'
        )


def _step(item: Json, span_id: str, parent_id: str) -> Span | None:
    request, result = request_of(item), hosted_result(item)
    if request and item.get("approval_request_id"):
        # Its request may be in an earlier run, so the messages alone would not show the call.
        step = Span(id=span_id, parent_id=parent_id, kind="mcp", name=request.name)
        step.call_id, step.input, step.approved = request.id, request.arguments, True
        if result is None:
            step.status = "incomplete"
        elif result.status == "error":
            step.status, step.error = "error", result.content
        else:
            step.output = result.content
        return step
    if item.get("type") == "file_search_call" and isinstance(item.get("results"), list):
        step = Span(id=span_id, parent_id=parent_id, kind="retrieval", name="file_search")
        step.attributes["query"] = "\n".join(item.get("queries") or ())
        step.attributes["documents"] = list(map(_document, item["results"]))
        return step
    return None


def _document(found: Json) -> Json:
    named = {"filename": found["filename"]} if found.get("filename") else {}
    return {
        "id": found.get("file_id"),
        "content": found.get("text"),
        "metadata": named | (found.get("attributes") or {}),
        "score": found.get("score"),
    }
