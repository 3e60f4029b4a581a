"""A request for a completion and its reply, as JSON data, read into a model call."""

from heeler.plugin import Message, Span, as_text
from heeler_openai._items import Json
from heeler_openai._messages import foreign_part, label, read_messages, read_usage
from heeler_openai._responses import error_text


def read_request(call: Span, request: Json) -> None:
    prompt = request.get("prompt")
    if "messages" in request:
        call.input_messages = read_messages(request["messages"])
    elif prompt is not None:  # the older Completions API
        text = prompt[0] if isinstance(prompt, list) and len(prompt) == 1 else prompt
        call.input_messages = [Message("user", as_text(text))]


def read_completion(call: Span, completion: Json) -> list[Span]:
    """Fill in a model call from the first choice. The provider takes no steps of its own."""
    call.model = label(completion, "model") or call.model
    call.response_id = label(completion, "id")
    call.usage = read_usage(completion.get("usage"))
    if error := completion.get("error"):  # gateways send these with the status 200
        call.status, call.error = "error", error_text(error)
        return []
    choice = completion["choices"][0]
    reply = (choice.get("message") or {"content": choice.get("text")}) | {"role": "assistant"}
    call.finish_reason = label(choice, "finish_reason")
    call.output_messages = read_messages([reply])
    if unread := foreign_part(reply):
        call.gaps["steps"] = (
            f"a model's reply has {unread}, which may be a tool call; have the server return "
            "calls as tool_calls"
        )
    return []
