"""Traces as Inspect's samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal

import msgspec
from inspect_ai.dataset import Dataset, MemoryDataset, Sample
from inspect_ai.model import ChatMessage

from heeler import AgentTrace, HeelerError, Scorer
from heeler.plugin import masked_trace, snapshot
from heeler_inspect._messages import to_inspect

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
