"""A run's own span, which holds its whole conversation and its result."""

from collections.abc import Sequence
from typing import Any

from heeler.plugin import OUTPUT_TOOL, PENDING, Event, Message, Span, as_text, parse_json
from heeler_pydantic_ai._messages import is_output_tool
from heeler_pydantic_ai._results import deferred_calls

ALL_MESSAGES = "pydantic_ai.all_messages"
RETRY_ENDING = "Fix the errors and try again."
_RETRY_OPENINGS = ("<pyai:validation_errors", "<pyai:retry_feedback")


def lift_history(attributes: dict[str, Any]) -> None:
    """Present the earlier runs' messages as the run's input, and its own as its output."""
    recorded = parse_json(attributes.pop(ALL_MESSAGES))
    attributes["gen_ai.operation.name"] = "invoke_agent"
    attributes["gen_ai.input.messages"] = recorded
    attributes["heeler.whole_conversation"] = isinstance(recorded, list) and bool(recorded)
    index = int(attributes.pop("pydantic_ai.new_message_index", 0))
    if index and isinstance(recorded, list):
        attributes["gen_ai.input.messages"] = recorded[:index]
        attributes["gen_ai.output.messages"] = recorded[index:]


def read_run(span: Span) -> None:
    """Keep the conversation too: the model calls' spans may be absent, or have no messages."""
    earlier = span.input_messages or []
    messages = [*earlier, *(span.output_messages or ())]
    output_tools = {
        m.name for m in messages if m.role == "tool" and is_output_tool(m.name, m.content)
    }
    take_out_answers(span, messages, output_tools)
    asked = _last_question(messages) if span.output_messages is None else len(earlier)
    replies = (i for i in range(asked, len(messages)) if messages[i].role == "assistant")
    start = next(replies, len(messages))
    span.input_messages = messages[:start] or None
    own = [m for m in messages[start:] if m.role != "tool" or m.name not in output_tools]
    result = span.attributes.pop("final_result", None)
    if deferred := deferred_calls(parse_json(result)):
        span.status = "paused"
        for call in deferred:
            held = {"id": call.get("tool_call_id"), "name": call["tool_name"]}
            span.events.append(Event(PENDING, held))
    elif result is not None and "[Scrubbed due to " not in (text := as_text(result)):
        last = own[-1] if own else None
        said = last.content if last and last.role == "assistant" and not last.tool_calls else None
        if parse_json(said) != parse_json(text):
            own.append(Message("assistant", text))
    span.output_messages = own or None


def _last_question(messages: list[Message]) -> int:
    """Find where a run began, in a release that does not say. Tools and retries speak as users."""
    start, turn_is_over = 0, True
    for index, message in enumerate(messages):
        if message.role == "assistant":
            turn_is_over = not message.tool_calls
        elif message.role == "user" and turn_is_over and not _is_retry(message.content or ""):
            start = index
    return start


def _is_retry(text: str) -> bool:
    return text.endswith(RETRY_ENDING) or text.startswith(_RETRY_OPENINGS)


def take_out_answers(span: Span, messages: Sequence[Message], names: set[Any]) -> bool:
    """Structured output arrives as a call to an output tool. It is an answer, not an action."""
    found = False
    for message in messages:
        answers = [c for c in message.tool_calls if c.name in names or is_output_tool(c.name)]
        if answers:
            found = True
            message.tool_calls = [call for call in message.tool_calls if call not in answers]
            arguments = answers[-1].arguments
            message.content = None if arguments is None else as_text(parse_json(arguments))
            span.events += [Event(OUTPUT_TOOL, {"id": c.id, "name": c.name}) for c in answers]
    return found
