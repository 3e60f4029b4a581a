"""What shows only once a trace's spans are seen together."""

import re

from heeler.plugin import Span
from heeler_otel._dialects.genai import FETCH
from heeler_payloads.openai_agents import infer_outcome
from heeler_payloads.openai_responses import is_hosted_tool

_STEPS = ("llm", "tool", "mcp")
_PRINTED_TYPE = re.compile(r"\btype'?[:=] ?'(\w+_(?:call|tool_use))'")
_OPENINFERENCE = "openinference.span.kind"
# OpenInference names these spans of the OpenAI Agents SDK after their types.
_AGENTS_SDK_NAMES = ("response", "generation", "turn")
_EMPTY_AGENT = (
    "the agent {!r} ran, but its own steps are not in the record; instrument it, and export its "
    "spans with its caller's"
)
_UNKNOWN_TOOL = (
    "a model asked for a tool that did not run, and its name is hidden; stop hiding outputs"
)


def review(spans: list[Span], *, is_all: bool = True) -> None:
    """Correct and complete a trace's translated spans.

    In a live run, other hooks may have recorded steps among these, and ``is_all`` is false.
    """
    others = [span for span in spans if span.kind not in _STEPS and span.status == "ok"]
    _report_missing_steps(others, spans, is_all=is_all)
    for span in others:
        if span.attributes.get("gen_ai.operation.name") == FETCH:
            _deliver_fetched(span, spans)
        elif span.name.endswith(".parse_agent_output"):
            _report_printed_calls(span)
    if marks := [
        s for s in spans if s.name in _AGENTS_SDK_NAMES and _OPENINFERENCE in s.attributes
    ]:
        _judge_agents_sdk_results(marks, spans)
    if doubtful := [s for s in spans if s.status == "incomplete" and "tool_errors" in s.gaps]:
        _settle_doubts(doubtful, spans)


def review_again(spans: list[Span]) -> None:
    """Decide anew which steps are missing, once the parts of a trace have been put together.

    The spans may be of any source, so only those that have OpenTelemetry's keys are judged.
    """
    judged = []
    for span in spans:
        if had_gap := span.gaps.get("steps") in (_UNKNOWN_TOOL, _EMPTY_AGENT.format(span.name)):
            del span.gaps["steps"]
        has_keys = _OPENINFERENCE in span.attributes or "gen_ai.operation.name" in span.attributes
        if had_gap or (has_keys and span.kind not in _STEPS and span.status == "ok"):
            judged.append(span)
    _report_missing_steps(judged, spans, is_all=True)


def _report_missing_steps(holders: list[Span], spans: list[Span], *, is_all: bool) -> None:
    if agents := [span for span in holders if span.kind == "agent" and span.parent_id]:
        _report_empty_agents(agents, spans, is_all=is_all)
    if runners := list(filter(_runs_one_call, holders)):
        _report_unknown_tools(runners, spans)


def _report_empty_agents(agents: list[Span], spans: list[Span], *, is_all: bool) -> None:
    """An agent that runs elsewhere, or that used a model, has steps of its own."""
    holders = _holders(spans, _STEPS)
    calls = [span for span in spans if span.kind == "llm"]
    for agent in agents:
        if agent.id in holders or any(_is_during(call, agent) for call in calls):
            continue
        # Some vocabularies have no model calls at all, so an agent that only talks has no steps.
        lacks_calls = is_all and calls and (agent.usage or agent.model)
        if lacks_calls or "server.address" in agent.attributes:
            agent.gaps["steps"] = _EMPTY_AGENT.format(agent.name)


def _runs_one_call(span: Span) -> bool:
    """Recognise OpenInference's span for that step of LangGraph's or LlamaIndex's agent."""
    is_named_so = span.name == "tools" or span.name.endswith(".call_tool")
    return is_named_so and _OPENINFERENCE in span.attributes


def _report_unknown_tools(runners: list[Span], spans: list[Span]) -> None:
    """With replies hidden, only its step shows a call to a tool that does not exist."""
    if not any(s.kind == "llm" and s.status == "ok" and s.output_messages is None for s in spans):
        return
    holders = _holders(spans, ("tool", "mcp"))
    for runner in runners:
        if runner.id not in holders:
            runner.gaps["steps"] = _UNKNOWN_TOOL


def _report_printed_calls(step: Span) -> None:
    """Under LlamaIndex, only this step's input has the provider's reply, and only as it prints."""
    kinds = _PRINTED_TYPE.findall(str(step.attributes.get("input.value")))
    hosted = [
        k for k in kinds if k.endswith("_tool_use") or is_hosted_tool(k.removesuffix("_call"))
    ]
    if hosted:
        step.gaps["steps"] = (
            f"the provider ran a tool ({hosted[0]}) that LlamaIndex's spans do not record; record "
            "the run with heeler.capture()"
        )


def _deliver_fetched(fetch: Span, spans: list[Span]) -> None:
    """A request that runs in the background has no reply until that is fetched."""
    reply, fetch.output_messages = fetch.output_messages, None
    calls = [s for s in spans if s.kind == "llm" and s.response_id == fetch.response_id]
    if calls and fetch.response_id:
        if reply and not calls[0].output_messages:
            calls[0].output_messages, calls[0].finish_reason = reply, fetch.finish_reason
    elif any(message.tool_calls for message in reply or ()):
        fetch.gaps["steps"] = (
            f"span {fetch.id} fetched a reply with tool calls, whose model call is not in the "
            "record; put one span around the request and its fetching"
        )


def _judge_agents_sdk_results(marks: list[Span], spans: list[Span]) -> None:
    """A function's span is inside a turn, or in older releases, beside a model call."""
    turns = {mark.parent_id if mark.kind == "llm" else mark.id for mark in marks}
    for span in spans:
        if span.kind == "tool" and span.parent_id in turns and _OPENINFERENCE in span.attributes:
            infer_outcome(span)


def _settle_doubts(calls: list[Span], spans: list[Span]) -> None:
    """Deal with the calls whose result may be a guardrail's message.

    One with steps inside it did run. Later prompts repeat the others' words, and settle no more.
    """
    holders = _holders(spans, _STEPS)
    for call in calls:
        if call.id in holders and call.ended_at and call.output is not None:
            call.status = "ok"
            del call.gaps["tool_errors"]
    outputs = [call.output for call in calls if call.status != "ok" and call.output is not None]
    for message in (message for span in spans for message in span.input_messages or ()):
        if message.role == "tool" and message.status is None and message.content in outputs:
            message.status = "running"


def _holders(spans: list[Span], kinds: tuple[str, ...]) -> set[str]:
    """Return the ids of the spans that have a step of one of these kinds inside them."""
    parents = {span.id: span.parent_id for span in spans}
    found: set[str] = set()
    for above in (span.parent_id for span in spans if span.kind in kinds):
        while above is not None and above not in found:
            found.add(above)
            above = parents.get(above)
    return found


def _is_during(span: Span, outer: Span) -> bool:
    """An agent's spans may have lost their parent."""
    start, end = outer.started_at, outer.ended_at
    return bool(start and end and span.started_at and start < span.started_at < end)
