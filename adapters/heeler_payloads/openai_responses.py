"""OpenAI's Responses API, in which calls and results are items that stand beside the messages.

A tool that the provider runs is named after its item's type, so a ``web_search_call`` is a call to
``web_search``. A hosted MCP call has the name of the tool that it reached.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from heeler.plugin import PENDING, ResultStatus, Span, as_text
from heeler_payloads.content import read_thought, result_text
from heeler_payloads.openai_chat import NOT_APPROVED
from heeler_payloads.reading import PartReader, Reading, Reply, ignore
from heeler_payloads.values import Json, label, listed, mapping, objects


class _Call(NamedTuple):
    """How to get a call's arguments, and perhaps its result, out of its item."""

    arguments: Callable[[Json], Any]
    result: Callable[[Json], Any] | None = None
    """Given for a hosted tool whose one item holds both the call and its result."""


def _field(key: str) -> Callable[[Json], Any]:
    return lambda item: item.get(key)


def _fields(*keys: str) -> Callable[[Json], Json]:
    return lambda item: {key: item[key] for key in keys if item.get(key) is not None}


def _web_action(item: Json) -> Json | None:
    action = mapping(item.get("action"))
    return {k: v for k, v in action.items() if k != "sources" and v is not None} or None


def _web_results(item: Json) -> Any:
    found = item.get("results")
    return mapping(item.get("action")).get("sources") if found is None else found


def _image_result(item: Json) -> Any:
    return "(an image)" if item.get("result") else item.get("result")


_CALLS = {
    "function_call": _Call(_field("arguments")),
    "custom_tool_call": _Call(_field("input")),
    "mcp_approval_request": _Call(_field("arguments")),
    "apply_patch_call": _Call(_field("operation")),
    "clock_call": _Call(_fields()),
    "computer_call": _Call(lambda item: item.get("action") or _fields("actions")(item)),
    "local_shell_call": _Call(_field("action")),
    "multi_agent_call": _Call(_field("arguments")),
    "program": _Call(_fields("code")),
    "shell_call": _Call(_field("action")),
    "tool_search_call": _Call(_field("arguments")),
    "video_metadata_call": _Call(_fields("file_id", "video_id")),
    "video_read_call": _Call(_fields("file_id", "video_id", "start_seconds", "end_seconds")),
    "code_interpreter_call": _Call(_fields("code"), _field("outputs")),
    "file_search_call": _Call(_fields("queries"), _field("results")),
    "image_generation_call": _Call(_fields("revised_prompt"), _image_result),
    "mcp_call": _Call(_field("arguments"), _field("output")),
    "web_search_call": _Call(_web_action, _web_results),
}
_CALLS_WITH_NAMES = ("function_call", "custom_tool_call", "mcp_call", "mcp_approval_request")
# Each type of result, with the key of its value.
_RESULTS = {f"{kind}_output": "output" for kind in _CALLS} | {
    "function_call_result": "output",  # the Agents SDK for JavaScript
    "program_output": "result",
    "tool_search_output": "tools",
}
_BINARY_RESULTS = {"computer_call_output": "(a screenshot)", "video_read_call_output": "(a video)"}
_IGNORED_TYPES = (
    "additional_tools", "agent_message", "compaction", "compaction_trigger", "configuration_update",
    "current_time_reminder", "reasoning_deadline",
)  # fmt: skip
_HOSTED_OUTCOMES: dict[Any, ResultStatus] = {"completed": "ok", "failed": "error"}
# What a request must include for the provider to return each hosted tool's result.
_INCLUDES = {
    "code_interpreter_call": "code_interpreter_call.outputs",
    "file_search_call": "file_search_call.results",
    "web_search_call": "web_search_call.action.sources",
}
_HOSTED_AGENT = (
    "the provider ran a sub-agent, and its response does not say that it has all of that agent's "
    "steps; run sub-agents in your own process to see them"
)
# The items other than calls that are part of a response.
_OTHER_REPLY_ITEMS = ("reasoning", "agent_message", "multi_agent_call_output")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def read_call(item: Json, reading: Reading) -> None:
    """Read a call, and its result too if the provider ran the tool."""
    kind = item["type"]
    name = label(item, "name")
    if name is None and kind not in _CALLS_WITH_NAMES:
        name = kind.removesuffix("_call")
    if kind == "multi_agent_call":
        name = label(item, "action") or name
        if name == "spawn_agent":
            reading.gaps.setdefault("steps", _HOSTED_AGENT)
    call_id = label(item, "call_id", "callId", "approval_request_id", "id")
    arguments = _CALLS[kind].arguments(item)
    # An approved MCP call was asked for earlier, by its approval request.
    was_approved = bool(item.get("approval_request_id"))
    if not was_approved:
        reading.call(name, arguments, call_id, label(item, "namespace", "server_label"))
    if kind == "mcp_approval_request":
        reading.note(PENDING, call_id, name)
    if (read_result := _CALLS[kind].result) is None:
        return
    status = _HOSTED_OUTCOMES.get(item.get("status") or "completed")
    if item.get("error"):
        status = "error"
    text = result_text(item.get("error") or read_result(item))
    if status is not None:
        reading.result(call_id, text, status, name)
    if was_approved:
        reading.steps.append(_approved_call(str(name), call_id, arguments, status, text))
    elif kind == "file_search_call" and isinstance(item.get("results"), list):
        query = "\n".join(map(as_text, listed(item.get("queries"))))
        reading.found("file_search", list(map(_document, objects(item["results"]))), query=query)


def _approved_call(
    name: str, call_id: str | None, arguments: Any, status: ResultStatus | None, text: str | None
) -> Span:
    """Return a span for an MCP call that ran after its approval.

    The request for approval may be in an earlier run, so the messages alone would not show the
    call.
    """
    step = Span(id="", kind="mcp", name=name, call_id=call_id, input=arguments, approved=True)
    if status is None:
        step.status = "incomplete"
    elif status == "error":
        step.status = "error"
        step.error = text
    else:
        step.output = text
    return step


def _document(found: Json) -> Json:
    named = {"filename": found["filename"]} if found.get("filename") else {}
    return {
        "id": found.get("file_id"),
        "content": found.get("text"),
        "metadata": named | mapping(found.get("attributes")),
        "score": found.get("score"),
    }


def _read_result(item: Json, reading: Reading) -> None:
    kind = item["type"]
    output = item.get(_RESULTS[kind])
    if kind == "function_call_result" and isinstance(output, dict):
        output = [output]
    text = _BINARY_RESULTS.get(kind) or result_text(output)
    # "completed" says only that the item is whole, and not that the tool succeeded.
    status: ResultStatus | None = None
    if text == NOT_APPROVED:
        status = "denied"
    elif item.get("status") == "failed":
        status = "error"
    elif kind == "shell_call_output":
        status = _shell_outcome(objects(output))
    elif kind == "apply_patch_call_output" and item.get("status") == "completed":
        status = "ok"  # this item's status is the patch's own
    if status != "error" and item.get("status") == "in_progress":
        status = "running"
    # The result of a local shell has the call's id as its own.
    reading.result(label(item, "call_id", "callId", "id"), text, status)


def _shell_outcome(commands: list[Json]) -> ResultStatus | None:
    outcomes = [mapping(command.get("outcome")) for command in commands]
    if any(outcome.get("type") == "timeout" or outcome.get("exit_code") for outcome in outcomes):
        return "error"
    return "ok" if outcomes and all(outcomes) else None


def _read_decision(item: Json, reading: Reading) -> None:
    """Read a refusal as the call's result. An approval is recorded when the call runs."""
    if item.get("approve") is False:
        reading.result(label(item, "approval_request_id"), label(item, "reason"), "denied")


def _read_listing(item: Json, reading: Reading) -> None:
    reading.list_tools(item.get("tools"))


def _read_reference(item: Json, reading: Reading) -> None:
    """Report a reference to a stored item, unless its id shows a message or a thought."""
    if not str(item.get("id")).startswith(("msg_", "rs_")):
        reading.unknown("an item of the type 'item_reference'")


PARTS: dict[str, PartReader] = {
    **dict.fromkeys(_CALLS, read_call),
    **dict.fromkeys(_RESULTS, _read_result),
    **dict.fromkeys(_IGNORED_TYPES, ignore),
    "mcp_approval_response": _read_decision,
    "mcp_list_tools": _read_listing,
    "item_reference": _read_reference,
    "reasoning": read_thought,
}


def is_item(value: Any) -> bool:
    """Say whether a value is an item of a known type other than a message."""
    return isinstance(value, dict) and isinstance(kind := value.get("type"), str) and kind in PARTS


def is_models_item(item: Json) -> bool:
    """Say whether an item is part of a response, and not of what the client sent back."""
    kind = item["type"]
    return kind in _CALLS or kind in _OTHER_REPLY_ITEMS or item.get("execution") == "server"


def is_hosted_tool(name: str) -> bool:
    """Say whether the provider has a tool of its own by this name, such as ``web_search``."""
    return f"{name}_call" in _CALLS and name not in ("function", "custom_tool", "multi_agent")


def reply_in(value: Json) -> Reply | None:
    has_response_id = str(value.get("id") or value.get("response_id")).startswith("resp_")
    if value.get("object") != "response" and not (has_response_id and "output" in value):
        return None
    items = objects(value.get("output"))
    status = value.get("status")
    kinds = [item.get("type") for item in items]
    # These are billed by the call, and the usage does not count them.
    searches = {
        "web_searches": sum(map(_is_billed_search, items)),
        "storage_searches": kinds.count("file_search_call"),
    }
    usage = mapping(value.get("usage"))
    reply = Reply(
        items,
        model=label(value, "model"),
        id=label(value, "id", "response_id"),
        finish_reason=label(value.get("incomplete_details"), "reason"),
        usage=(searches | usage,) if usage else (),
        service_tier=label(value, "service_tier"),
        error=value.get("error") or ("the response failed" if status == "failed" else None),
        is_cut_off=status in ("queued", "in_progress"),
        is_incomplete=status in ("incomplete", "cancelled"),
    )
    for item in filter(_lacks_result, items):
        reply.gaps["results"] = (
            f"the provider left out the result of {item['type'].removesuffix('_call')}; ask for it "
            f'with include=["{_INCLUDES[item["type"]]}"]'
        )
    return reply


def _is_billed_search(item: Json) -> bool:
    """Say whether an item is a web search. Opening a page, or finding text in it, is free."""
    action = mapping(item.get("action")).get("type", "search")
    return item.get("type") == "web_search_call" and action == "search"


def _lacks_result(item: Json) -> bool:
    kind = str(item.get("type"))
    read_result = _CALLS[kind].result if kind in _INCLUDES else None
    completed = item.get("status") in (None, "completed") and not item.get("error")
    return read_result is not None and completed and read_result(item) is None


def is_piece(value: Json) -> bool:
    kind = value.get("type")
    is_response_event = isinstance(kind, str) and kind.startswith("response.")
    return is_response_event or (kind in ("error", "keepalive") and "sequence_number" in value)


def is_last_piece(event: Json) -> bool:
    return event.get("type") in _LAST_EVENTS or bool(event.get("error"))


def join_pieces(events: Iterable[Json]) -> Json:
    """Return the response that a stream's events add up to."""
    response: Json = {"status": "in_progress"}
    items: dict[Any, Json] = {}
    for event in events:
        kind = event.get("type")
        index = event.get("output_index")
        if isinstance(event.get("response"), dict):
            response = event["response"]
        elif kind == "error" or event.get("error"):
            response = response | {"status": "failed", "error": event.get("error") or event}
        elif kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = dict(event["item"])
        elif kind == "response.output_text.delta":
            item = items.setdefault(index, {"type": "message", "role": "assistant"})
            so_far = item.get("content")
            item["content"] = (so_far if isinstance(so_far, str) else "") + event["delta"]
        elif kind == "response.function_call_arguments.delta" and index in items:
            items[index]["arguments"] = (items[index].get("arguments") or "") + event["delta"]
    # Some servers do not repeat the items in their last event.
    output = response.get("output") or list(items.values())
    return response | {"object": "response", "output": output}
