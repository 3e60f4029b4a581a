"""Filling in the spans of model calls, tool calls and retrievals from LangChain's callbacks.

Each kind has a function for its start and one for its end. Every value is copied as it is read,
since the agent may change it afterwards.
"""

from typing import Any

from langchain_core.documents import Document

import heeler_payloads
from heeler.plugin import OUTPUT_TOOL, Message, Span, as_text, snapshot
from heeler_langchain._covering import cover_offered
from heeler_langchain._messages import (
    messages_in,
    read_messages,
    read_prompt,
    read_reply,
    role_of,
    updates_in,
)
from heeler_langchain._steps import Step, add_call_event
from heeler_payloads import Reading, describe_request, mcp_failed
from heeler_payloads.langchain import NO_USAGE, document_of, reply_of

_REQUEST_KEYS = {
    "model",
    "tools",
    "functions",
    "toolConfig",
    "previous_response_id",
    "conversation",
}
"""A model call's parameters are worth reading only if they have one of these."""


def start_model_call(step: Step, prompts: list[Any]) -> None:
    span = step.span
    metadata = step.details.get("metadata") or {}
    span.kind = "llm"
    span.model = snapshot(metadata.get("ls_model_name"))
    span.provider = snapshot(metadata.get("ls_provider"))
    [prompt] = prompts  # LangChain starts a run for each prompt of a batch
    if isinstance(prompt, str):
        span.input_messages = [Message("user", snapshot(prompt))]
    else:
        reading = read_prompt(prompt, step.recorder.state)
        span.input_messages = reading.messages
        _record_hosted_steps(step, reading.hand_over(span))
    parameters = step.details.get("invocation_params") or {}
    if not _REQUEST_KEYS.isdisjoint(parameters):
        describe_request(span, parameters)
    if structured := (step.details.get("options") or {}).get("ls_structured_output_format"):
        span.attributes["output_schema"] = snapshot((structured.get("schema") or {}).get("title"))
    if span.tools_offered:
        cover_offered(span.tools_offered, span.attributes.get("output_schema"), parameters)


def end_model_call(step: Step, result: Any) -> None:
    span = step.span
    if not result.generations or not result.generations[0]:
        return
    generation = result.generations[0][0]
    message = getattr(generation, "message", None)
    facts = {**(result.llm_output or {}), **(generation.generation_info or {})}
    reply = reply_of({} if message is None else vars(message), facts)
    reply.entries = None  # the message is read below, from a copy
    reading = Reading() if message is None else read_reply(message)
    span.output_messages = reading.messages or [Message("assistant", snapshot(generation.text))]
    _record_hosted_steps(step, heeler_payloads.read_reply(span, reply, reading))
    if span.usage is None:
        span.gaps.setdefault("usage", NO_USAGE)
    if schema := span.attributes.get("output_schema"):
        _mark_output_tool(span, schema)


def start_tool(step: Step, text: str) -> None:
    span = step.span
    arguments = step.details.get("inputs")
    span.kind = "tool"
    span.call_id = snapshot(step.details.get("tool_call_id"))
    if "tool_call_id" not in step.details and step.parent and arguments is not None:
        span.call_id, arguments = _matching_request(span.name, arguments, step.parent)
    span.input = snapshot(text if arguments is None else arguments)


def end_tool(step: Step, output: Any) -> None:
    span = step.span
    message = output if role_of(output) == "tool" else _result_in_command(output, span.call_id)
    if message is None:
        span.output = "null" if output is None else snapshot(output)
        if mcp_failed(span.output):
            step.recorder.end(span, as_text(span.output))
        return
    result = read_messages([message])[0]
    span.output = result.content
    span.call_id = span.call_id or result.tool_call_id
    if result.status == "error":
        step.recorder.end(span, result.content or "")
    if (artifact := getattr(message, "artifact", None)) and not span.attributes.get("retrieves"):
        _record_artifact(step, artifact)


def start_retrieval(step: Step, query: str) -> None:
    step.span.kind = "retrieval"
    step.span.input = step.span.attributes["query"] = snapshot(query)
    # Mark the enclosing tool, whose artifact would otherwise give the same documents again.
    ancestor = step.parent
    while ancestor and ancestor.kind != "tool":
        ancestor = step.recorder.find(ancestor.parent_id)
    if ancestor:
        ancestor.attributes["retrieves"] = True


def end_retrieval(step: Step, documents: Any) -> None:
    step.span.attributes["documents"] = snapshot([_document(found) for found in documents])


def _mark_output_tool(span: Span, name: str) -> None:
    """Mark the calls to the tool that carries structured output. It is not one of the agent's."""
    for message in span.output_messages or ():
        for call in message.tool_calls:
            if call.name == name:
                add_call_event(span, OUTPUT_TOOL, call.name, call.id)
    if span.tools_offered:
        span.tools_offered = [offered for offered in span.tools_offered if offered != name]


def _record_hosted_steps(step: Step, hosted: list[Span]) -> None:
    for span in hosted:
        step.recorder.end(step.recorder.start(span, enter=False))


def _matching_request(
    name: str, given: dict[str, Any], node: Span
) -> tuple[str | None, dict[str, Any]]:
    """Return a tool call's id and arguments, from the model's request that matches them.

    Early releases give no call id, and mix the graph's state and runtime into the arguments. The id
    is None unless exactly one request matches best.
    """
    matching = [
        call
        for call in node.attributes.get("tool_calls", ())
        if call["name"] == name and call["args"].items() <= given.items()
    ]
    if not matching:
        return None, given
    call = max(matching, key=lambda call: len(call["args"]))
    is_unique = sum(other["args"] == call["args"] for other in matching) == 1
    arguments = {
        key: value
        for key, value in given.items()
        if key in call["args"] or isinstance(value, str | int | float)
    }
    return call["id"] if is_unique else None, arguments


def _result_in_command(output: Any, call_id: str | None) -> Any:
    """Find the result of a tool that steers the graph. It is among its Command's updates."""
    commands = output if isinstance(output, list) else [output]
    for update in updates_in([command for command in commands if hasattr(command, "goto")]):
        for message in reversed(messages_in(update) or ()):
            if role_of(message) == "tool" and call_id in (None, message.tool_call_id):
                return message
    return None


def _record_artifact(step: Step, artifact: Any) -> None:
    """Record the documents in a tool's artifact, since a vector store fires no callback."""
    if isinstance(artifact, list) and all(isinstance(item, Document) for item in artifact):
        tool = step.span
        found = Span(id=f"{tool.id}:documents", kind="retrieval", name=tool.name, parent_id=tool.id)
        found.started_at = found.ended_at = tool.ended_at
        end_retrieval(Step(step.recorder, found, tool, {}), artifact)
        step.recorder.start(found, enter=False)


def _document(found: Any) -> Any:
    return document_of(vars(found)) if isinstance(found, Document) else found
