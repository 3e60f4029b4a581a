"""Model calls."""

from typing import Any

from heeler.plugin import OUTPUT_TOOL, PENDING, Message, Span, snapshot
from heeler_langchain._messages import read_messages
from heeler_langchain._provider_tools import awaiting_approval
from heeler_langchain._replies import describe_call
from heeler_langchain._steps import Step, note


def start(step: Step, prompts: list[Any]) -> None:
    span, metadata = step.span, step.details.get("metadata") or {}
    span.kind = "llm"
    span.model = snapshot(metadata.get("ls_model_name"))
    span.provider = snapshot(metadata.get("ls_provider"))
    [prompt] = prompts  # LangChain starts a run for each prompt of a batch
    span.input_messages = (
        [Message("user", snapshot(prompt))] if isinstance(prompt, str) else read_messages(prompt)
    )
    if structured := (step.details.get("options") or {}).get("ls_structured_output_format"):
        span.attributes["output_schema"] = snapshot((structured.get("schema") or {}).get("title"))


def end(step: Step, result: Any) -> None:
    span = step.span
    if not result.generations or not result.generations[0]:
        return
    generation = result.generations[0][0]
    message = getattr(generation, "message", None)
    facts = {**(result.llm_output or {}), **(generation.generation_info or {})}
    if message is None:
        span.output_messages = [Message("assistant", snapshot(generation.text))]
    else:
        facts.update(message.response_metadata)
        span.output_messages = read_messages([message])
        _note_special_calls(span, message)
    describe_call(span, facts, getattr(message, "usage_metadata", None))


def _note_special_calls(span: Span, message: Any) -> None:
    if schema := span.attributes.get("output_schema"):
        for call in (call for reply in span.output_messages or () for call in reply.tool_calls):
            if call.name == schema:
                note(span, OUTPUT_TOOL, call.name, call.id)
    if not isinstance(message.content, str):
        for request in awaiting_approval(message.content_blocks):
            note(span, PENDING, request.get("name"), request.get("id"))
