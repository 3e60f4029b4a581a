"""WRITE THIS DOCSTRING."""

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

# FORMER MODULE _messages: Messages, from Heeler's to Inspect's and back.


def conversation_of(trace: AgentTrace) -> list[ChatMessage]:
    """A trace written by hand has no messages, so tell its run in that form."""
    if any(message.role == "assistant" for message in trace.messages):
        return [to_inspect(message) for message in trace.messages]
    told = [Message("user", trace.input)]
    for number, call in enumerate(trace.tool_calls, 1):
        arguments = call.raw_arguments if call.arguments is None else call.arguments
        request = ToolRequest(call.name, arguments, call.id or f"call_{number}")
        told.append(Message("assistant", tool_calls=[request]))
        if (result := call.error or call.output) is not None:
            reply = Message("tool", as_text(result), tool_call_id=request.id, name=call.name)
            reply.status = call.status if call.status in ("error", "denied") else None
            told.append(reply)
    if trace.output is not None:
        told.append(Message("assistant", trace.output))
    return [to_inspect(message) for message in told]


def to_inspect(message: Message) -> ChatMessage:
    text = message.content or ""
    match message.role:
        case "system":
            return ChatMessageSystem(content=text)
        case "user":
            return ChatMessageUser(content=text)
        case "assistant":
            calls = [_call(request) for request in message.tool_calls]
            return ChatMessageAssistant(content=text, tool_calls=calls or None)
    reply = ChatMessageTool(content=text, tool_call_id=message.tool_call_id, function=message.name)
    if message.status in ("error", "denied"):
        reply.error = ToolCallError("approval" if message.status == "denied" else "unknown", text)
    return reply


def _call(request: ToolRequest) -> ToolCall:
    given = request.arguments
    arguments = parse_json(given) if isinstance(given, str) else given
    if isinstance(arguments, dict):
        return ToolCall(request.id or "", request.name, arguments)
    why = "not recorded" if given is None else f"not a JSON object: {as_text(given)}"
    return ToolCall(request.id or "", request.name, {}, parse_error=f"the arguments are {why}")


def from_inspect(message: ChatMessage) -> Message:
    read = Message(message.role, snapshot(message.text))
    if isinstance(message, ChatMessageAssistant):
        read.content = read.content or None
        read.tool_calls = [
            ToolRequest(call.function, snapshot(call.arguments), call.id)
            for call in message.tool_calls or ()
        ]
    elif isinstance(message, ChatMessageTool):
        read.tool_call_id, read.name, read.status = message.tool_call_id, message.function, "ok"
        if message.error:
            read.content = snapshot(message.error.message)
            read.status = "denied" if message.error.type == "approval" else "error"
    return read


# FORMER MODULE _samples: Traces as Inspect's samples.

TargetOf = Callable[[AgentTrace], str | list[str] | None]
Keep = Literal["all", "redacted"]
_TRACE_KEY = "heeler_trace"
_TARGET_KEY = "heeler_target"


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
    both = msgspec.structs.replace(trace, metadata={**trace.metadata, _TARGET_KEY: target})
    trace = masked_trace(both, keep=keep, masked_by=masked_by)
    target = trace.metadata.pop(_TARGET_KEY, None)
    metadata = {**snapshot(trace.metadata), _TRACE_KEY: snapshot(trace)}
    trace = recorded_trace(metadata)  # plain data, which Inspect can write to its log
    return Sample(
        input=_input(trace),
        # Not Inspect's default of "", which includes() would find in every answer.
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
        right = target(trace) if target else None
        sample = trace_to_sample(trace, target=right, keep=keep, masked_by=masked_by)
        key = str(sample.id or position)
        while key in samples:  # Inspect refuses equal ids
            key += f"#{position}"
        sample.id, samples[key] = key, sample
    if not samples:
        raise HeelerError("there are no traces, so nothing would be evaluated")
    return MemoryDataset(list(samples.values()), name=name)


def recorded_trace(metadata: Mapping[str, Any]) -> AgentTrace:
    return msgspec.convert(metadata[_TRACE_KEY], AgentTrace)


def _input(trace: AgentTrace) -> str | list[ChatMessage]:
    """A later turn of a conversation means little without the turns before it."""
    if trace.input is None:
        why = trace.gaps.get("input", "its input is None")
        raise HeelerError(f"the trace {trace.id!r} cannot be a sample, which needs an input: {why}")
    before = list(takewhile(lambda m: m.role != "assistant" or m.replayed, trace.messages))
    if any(message.replayed for message in before):
        return [to_inspect(message) for message in before]
    return trace.input


# FORMER MODULE _replay: A solver that puts the recorded run where Inspect's scorers look for one.

_REPLAYED = "heeler_replayed"


@solver(name="heeler_replay")
def replay() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        trace = recorded_trace(state.metadata)
        state.messages = conversation_of(trace)
        state.output = ModelOutput.from_content("recorded", trace.output or "")
        state.store.set(_REPLAYED, True)
        return state

    return solve


def replayed_trace(state: TaskState) -> AgentTrace | None:
    """A sample still holds its trace when another solver answers it, but that is not the run."""
    return recorded_trace(state.metadata) if state.store.get(_REPLAYED) else None
