"""Filling in the spans of chains, graphs and their nodes.

LangChain reports all three as chains. An outermost chain and every graph is an agent, and a graph
shows itself only when its first node starts. A graph's answer is read as its nodes write it, since
the final state also holds defaults and the values of earlier runs.
"""

from typing import Any

from heeler.plugin import OUTPUT_TOOL, PENDING, PLAIN_CHAIN, Span, answer_in, snapshot
from heeler_langchain._covering import watch_graphs
from heeler_langchain._graph_patches import (
    direct_answer,
    watch_endings,
    watch_remote_graphs,
    watch_reviews,
)
from heeler_langchain._messages import (
    last_exchange,
    messages_in,
    read_shorthands,
    role_of,
    unanswered_calls,
    updates_in,
)
from heeler_langchain._steps import Step, add_call_event, fail
from heeler_payloads import QUESTION_KEYS
from heeler_payloads.langgraph import NODE_TAG, failure_in


def start_chain(step: Step, inputs: Any) -> None:
    span = step.span
    parent = step.parent
    details = step.details
    watch_endings()
    watch_graphs()
    if parent is None:
        watch_remote_graphs()
        if details.get("run_type") not in ("prompt", "parser"):
            span.kind = "agent"
            span.attributes[PLAIN_CHAIN] = True
            _read_input(span, inputs)
    elif _is_node(details):
        if "graph" not in parent.attributes:
            parent.kind = "agent"
            parent.attributes["graph"] = True
            parent.attributes.pop(PLAIN_CHAIN, None)
            watch_reviews()
            watch_remote_graphs()
        if _is_entrypoint(span, details):
            parent.attributes["entrypoint"] = True
        # Reviews and tools look these calls up in their node. The model's node has no need to.
        if span.name != "model" and (calls := unanswered_calls(inputs)):
            span.attributes["tool_calls"] = snapshot(calls)


def end_chain(step: Step, outputs: Any) -> None:
    parent = step.parent
    if step.span.kind == "agent":
        _read_streamed_input(step)
        _read_output(step, outputs)
    elif parent and "graph" in parent.attributes:
        for update in updates_in(outputs):
            if len(update) == 1 and update.get("messages"):  # the usual update, kept quick
                parent.attributes.pop("answer", None)
                continue
            _read_structured_response(parent, update)
            _read_written_answer(parent, update)


def fail_chain(step: Step, error: BaseException) -> None:
    fail(step, error)
    _read_streamed_input(step)
    # An outermost graph swallows the interrupt, and ends as if it had finished.
    if step.span.status == "paused" and step.parent and "graph" in step.parent.attributes:
        step.parent.status = "paused"


def _is_node(details: dict[str, Any]) -> bool:
    return NODE_TAG in str(details.get("tags"))


def _is_entrypoint(span: Span, details: dict[str, Any]) -> bool:
    """Recognise an ``@entrypoint`` function: its graph's one node, whose result is no state."""
    triggers = (details.get("metadata") or {}).get("langgraph_triggers") or ()
    return "__start__" in triggers and span.name != "__start__"


def _read_input(span: Span, inputs: Any) -> None:
    if type(inputs).__name__ == "Command":
        span.attributes["resume"] = snapshot(inputs.resume)
        inputs = inputs.update
    messages = messages_in(inputs) or (inputs if isinstance(inputs, list) else ())
    span.input_messages = read_shorthands(list(messages)) or None
    if isinstance(inputs, str):
        span.input = snapshot(inputs)
    elif inputs is not None and not span.input_messages:
        given = span.attributes["input"] = snapshot(inputs)
        if isinstance(given, dict):
            span.input = _question_in(given) or None


def _question_in(inputs: dict[str, Any]) -> str | None:
    """Return the text of the only input, or else of one that is named like a question."""
    keys = inputs if len(inputs) == 1 else QUESTION_KEYS
    return next((inputs[key] for key in keys if isinstance(inputs.get(key), str)), None)


def _read_streamed_input(step: Step) -> None:
    """Read a streaming chain's input. Its start has only a placeholder, and its end the input."""
    if step.span.kind == "agent" and step.details.get("inputs") is not None:
        step.span.attributes.pop("input", None)
        _read_input(step.span, step.details["inputs"])


def _read_structured_response(graph: Span, update: dict[str, Any]) -> None:
    """Keep the structured response that a node wrote, and the name of the tool that gave it."""
    if (response := update.get("structured_response")) is not None:
        graph.output = snapshot(response)
        for message in messages_in(update) or ():
            if role_of(message) == "tool":
                graph.attributes["output_tool"] = snapshot(message.name)


def _read_written_answer(graph: Span, update: dict[str, Any]) -> None:
    """Keep the answer that a node wrote, until a later node adds messages."""
    if (answer := answer_in(update)) is not None:
        graph.attributes["answer"] = snapshot(answer)
    elif update.get("messages"):
        graph.attributes.pop("answer", None)


def _read_output(step: Step, outputs: Any) -> None:
    """Find an agent's answer: a structured or written one, its last reply, or else its result."""
    span = step.span
    messages = messages_in(outputs) or []
    if span.status == "paused":
        for call in snapshot(unanswered_calls(outputs)):
            add_call_event(span, PENDING, call["name"], call["id"])
    if name := span.attributes.get("output_tool"):
        _mark_output_tool(span, name, messages)
    written = span.attributes.pop("answer", None)
    if span.output is None and span.status == "ok" and step.parent is None:
        span.output = written
    if span.output is not None:
        return
    if exchange := last_exchange(messages):
        if failure := failure_in(exchange):
            step.recorder.end(span, failure)
        # LangChain drops the words of a streamed refusal, which another hook may have recorded.
        elif any(each.content or each.tool_calls or each.role == "tool" for each in exchange):
            span.output_messages = exchange + direct_answer(span, exchange)
    elif span.status == "ok" and step.parent is None:
        span.output = _chain_result(span, outputs)


def _mark_output_tool(graph: Span, name: str, messages: list[Any]) -> None:
    """Mark every call to the structured response's tool, even those that failed validation."""
    for message in messages:
        for call in getattr(message, "tool_calls", ()):
            if call["name"] == name:
                add_call_event(graph, OUTPUT_TOOL, name, snapshot(call["id"]))


def _chain_result(span: Span, outputs: Any) -> Any:
    """Return a chain's result. Of a state, which holds the question too, take just the answer."""
    if not isinstance(outputs, dict):
        return snapshot(outputs)
    given = span.attributes.get("input")
    echoes_input = isinstance(given, dict) and bool(given) and given.keys() <= outputs.keys()
    is_state = "graph" in span.attributes and "entrypoint" not in span.attributes
    if not (is_state or echoes_input or "parsing_error" in outputs):
        return snapshot(outputs)
    state = snapshot(outputs)
    span.attributes["output"] = state
    return None if is_state else answer_in(state)
