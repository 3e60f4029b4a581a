"""Traces as Inspect's samples, and a solver that replays them.

A sample carries its whole trace in its metadata. The solver puts that run's messages and answer
where Inspect's own scorers look for them, so no model is called.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal

import msgspec
from inspect_ai.dataset import Dataset, MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelOutput,
)
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall, ToolCallError

from heeler import AgentTrace, HeelerError, Scorer
from heeler.plugin import Message, ToolRequest, as_text, masked_trace, parse_json, snapshot

TargetOf = Callable[[AgentTrace], str | list[str] | None]
Keep = Literal["all", "redacted"]
_TRACE_KEY = "heeler_trace"
_TARGET_KEY = "heeler_target"

_REPLAYED = "heeler_replayed"


def trace_to_sample(
    trace: AgentTrace,
    *,
    target: str | list[str] | None = None,
    keep: Keep = "redacted",
    masked_by: Sequence[Scorer] = (),
) -> Sample:
    """Return a sample that asks what the run was asked, with the trace in its metadata.

    What the agent answered is not known to be right, so there is no target unless you give one.
    Inspect logs its samples, so secrets are masked, and so is what ``masked_by`` holds secret.
    """
    if not isinstance(trace, AgentTrace):
        raise HeelerError(f"a sample is made from an AgentTrace, not {type(trace).__name__}")
    # The target is masked with the trace, so that it still matches an answer that has a secret.
    with_target = msgspec.structs.replace(trace, metadata={**trace.metadata, _TARGET_KEY: target})
    trace = masked_trace(with_target, keep=keep, masked_by=masked_by)
    target = trace.metadata.pop(_TARGET_KEY, None)
    metadata = {**snapshot(trace.metadata), _TRACE_KEY: snapshot(trace)}
    trace = recorded_trace(metadata)  # plain data, which Inspect can write to its log
    return Sample(
        input=_input(trace),
        # Inspect's default target is "", which includes() would find in every answer.
        target=target or [],
        id=trace.id,
        metadata=metadata,
    )


def traces_to_dataset(
    traces: Iterable[AgentTrace],
    *,
    target: TargetOf | None = None,
    name: str = "heeler",
    keep: Keep = "redacted",
    masked_by: Sequence[Scorer] = (),
) -> Dataset:
    """Return a sample for each trace. ``target`` is a function that gives a trace's, or None."""
    if isinstance(traces, str | AgentTrace):
        raise HeelerError("traces must be several traces, such as a list or heeler.load(path)")
    if target is not None and not callable(target):
        raise HeelerError("target must be a function from a trace to its target")
    samples: dict[str, Sample] = {}
    for position, trace in enumerate(traces, 1):
        expected = target(trace) if target else None
        sample = trace_to_sample(trace, target=expected, keep=keep, masked_by=masked_by)
        key = str(sample.id or position)
        while key in samples:  # Inspect refuses equal ids
            key += f"#{position}"
        sample.id = key
        samples[key] = sample
    if not samples:
        raise HeelerError("there are no traces, so nothing would be evaluated")
    return MemoryDataset(list(samples.values()), name=name)


@solver(name="heeler_replay")
def replay() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        trace = recorded_trace(state.metadata)
        state.messages = _conversation_of(trace)
        state.output = ModelOutput.from_content("recorded", trace.output or "")
        state.store.set(_REPLAYED, True)
        return state

    return solve


def recorded_trace(metadata: Mapping[str, Any]) -> AgentTrace:
    return msgspec.convert(metadata[_TRACE_KEY], AgentTrace)


def replayed_trace(state: TaskState) -> AgentTrace | None:
    """Return the sample's trace if it was replayed, and None if another solver answered it."""
    return recorded_trace(state.metadata) if state.store.get(_REPLAYED) else None


def _input(trace: AgentTrace) -> str | list[ChatMessage]:
    """Return a run's input, with any earlier turns, since a follow-up needs them to make sense."""
    if trace.input is None:
        why = trace.gaps.get("input", "its input is None")
        raise HeelerError(f"the trace {trace.id!r} cannot be a sample, which needs an input: {why}")
    before = list(takewhile(lambda m: m.role != "assistant" or m.replayed, trace.messages))
    if any(message.replayed for message in before):
        return [_to_inspect(message) for message in before]
    return trace.input


def _conversation_of(trace: AgentTrace) -> list[ChatMessage]:
    """Return a trace's messages. For one written by hand, they are made from its calls."""
    if any(message.role == "assistant" for message in trace.messages):
        return [_to_inspect(message) for message in trace.messages]
    messages = [Message("user", trace.input)]
    for number, call in enumerate(trace.tool_calls, 1):
        arguments = call.raw_arguments if call.arguments is None else call.arguments
        request = ToolRequest(call.name, arguments, call.id or f"call_{number}")
        messages.append(Message("assistant", tool_calls=[request]))
        if (result := call.error or call.output) is not None:
            reply = Message("tool", as_text(result), tool_call_id=request.id, name=call.name)
            reply.status = call.status if call.status in ("error", "denied") else None
            messages.append(reply)
    if trace.output is not None:
        messages.append(Message("assistant", trace.output))
    return [_to_inspect(message) for message in messages]


def _to_inspect(message: Message) -> ChatMessage:
    text = message.content or ""
    match message.role:
        case "system":
            return ChatMessageSystem(content=text)
        case "user":
            return ChatMessageUser(content=text)
        case "assistant":
            calls = [_tool_call(request) for request in message.tool_calls]
            return ChatMessageAssistant(content=text, tool_calls=calls or None)
    reply = ChatMessageTool(content=text, tool_call_id=message.tool_call_id, function=message.name)
    if message.status in ("error", "denied"):
        reply.error = ToolCallError("approval" if message.status == "denied" else "unknown", text)
    return reply


def _tool_call(request: ToolRequest) -> ToolCall:
    given = request.arguments
    arguments = parse_json(given) if isinstance(given, str) else given
    if isinstance(arguments, dict):
        return ToolCall(request.id or "", request.name, arguments)
    why = "not recorded" if given is None else f"not a JSON object: {as_text(given)}"
    return ToolCall(request.id or "", request.name, {}, parse_error=f"the arguments are {why}")
