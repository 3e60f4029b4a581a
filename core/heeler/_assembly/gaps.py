"""What a run's source did not record, and how to record it.

A check that needs what is in a gap is inconclusive, and shows the gap's reason. Most gaps are
plain: a field is None. The gap ``steps`` says that the run may have done more than its spans show,
so that "it never called X" cannot pass. Most of this module looks for the signs of that.
"""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from heeler._assembly.conversation import Conversation
from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.outcome import answer_is_one_of_several
from heeler._assembly.outline import Outline
from heeler._assembly.requests import calls_with_event
from heeler._assembly.tool_calls import ToolCalls
from heeler._assembly.written_actions import unrecorded_action
from heeler._schema.spans import OUTPUT_TOOL, TOOL_KINDS, Gap, Run, Span
from heeler._schema.trace import AgentTrace, ToolCall, arguments_recorded

_CAPTURE = "record message and tool content (for OpenTelemetry, switch content capture on)"

REASONS: dict[Gap, str] = {
    "input": f"the user's message was not recorded; {_CAPTURE}",
    "output": f"no answer was recorded; if the run gave one, {_CAPTURE}",
    "arguments": f"some tool arguments were not recorded; {_CAPTURE}",
    "results": f"some tool results or retrieved documents were not recorded; {_CAPTURE}",
    "tool_errors": (
        "the source has no flag for a failed tool, so only failures that a result plainly "
        "reports are known; record tool spans to know them all"
    ),
    "model_calls": "some model calls were not recorded; instrument the model client",
    "usage": (
        "token usage was not recorded for every model call; log each response's usage (when "
        "streaming, ask the provider to include it)"
    ),
    "cost": "cost was not recorded for every model call; it can be estimated from usage",
    "timing": "start and end times were not recorded; spans have them, and transcripts do not",
}
MID_TURN = (
    "the run is a lone model call from the middle of a tool loop; put one span around the whole "
    "loop, or join its traces"
)
NO_STEPS = (
    "no model call, tool call or retrieval was recognised; check that the agent is instrumented, "
    "and that `heeler adapters` lists its vocabulary"
)
SEVERAL_CHOICES = (
    "the model gave several choices, and the first may not be the one that was used; return the "
    'answer from a function that is marked with heeler.span(name, kind="agent")'
)
# Spans of these kinds only hold steps together, and are no steps of an agent themselves.
_STRUCTURAL = ("agent", "custom", "api", "database")

# Deep Agents and Claude Code delegate through a tool with one of these arguments.
_DELEGATE_KEYS = {"subagent_type", "subagent", "sub_agent"}
_AGENT_KEYS = {"agent", "agent_name", "agent_type", "coworker", "member_id"}
_TASK_KEYS = {"task", "task_description", "prompt", "instructions", "request", "question"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A tool whose name opens with one of these hands the conversation over, or its "agent" is a person
# or a record.
_NOT_DELEGATING = (
    "transfer", "handoff", "escalate", "connect", "contact", "route", "assign", "notify", "get",
    "list", "find", "lookup", "parse", "request", "update", "delete",
)  # fmt: skip


def find_gaps(
    trace: AgentTrace,
    run: Run,
    outline: Outline,
    calls: ToolCalls,
    main: Conversation,
    *,
    lost_model_call: bool,
    has_all_documents: bool,
) -> dict[Gap, str]:
    """Return a trace's gaps. A reason that a span or the run gives replaces the general one."""
    lacks_a_result = any(c.output is None and c.status in ("ok", "requested") for c in calls.own)
    is_missing: dict[Gap, bool] = {
        "input": trace.input is None,
        "output": trace.output is None,
        "arguments": not all(map(arguments_recorded, calls.own)),
        "results": lacks_a_result or not has_all_documents,
        "tool_errors": calls.outcome_inferred,
        "model_calls": lost_model_call or not outline.model_calls,
        "usage": trace.total_tokens is None,
        "cost": trace.total_cost_usd is None,
        "timing": trace.total_latency_ms is None,
    }
    gaps = {gap: REASONS[gap] for gap, missing in is_missing.items() if missing}
    if answer_is_one_of_several(outline):
        gaps["output"] = SEVERAL_CHOICES
    why = _why_steps_may_be_missing(outline, calls, main)
    if why and not (why == NO_STEPS and run.lists_all_calls):
        gaps["steps"] = why
    for span in trace.spans:
        if span.gaps:
            gaps.update(span.gaps)
    return gaps | run.gaps


def root_is_missing(outline: Outline) -> bool:
    """Say whether the run's steps hang from a parent that never arrived.

    One whole agent under an absent parent is no such case: it was merely called from elsewhere.
    """
    if not any(top.parent_id for top in outline.tree.tops):
        return False
    steps = [span for span in outline.tree.spans if span.kind not in _STRUCTURAL]
    if not any(outline.top_of(step).parent_id for step in steps):
        return False
    agent_ids = {agent.id for agent in outline.agents}
    agent_of = outline.tree.nearest(lambda span: span.id in agent_ids)
    around_steps = {agent_of[step.id].id if step.id in agent_of else None for step in steps}
    return len(around_steps) > 1 or None in around_steps


def runs_a_sub_agent(call: ToolCall) -> bool:
    """Say whether a tool is given a task in words, and is named for an agent or told which one."""
    arguments = call.arguments or {}
    has_task = not _TASK_KEYS.isdisjoint(arguments)
    if not _DELEGATE_KEYS.isdisjoint(arguments):
        return True
    if has_task and not _AGENT_KEYS.isdisjoint(arguments):
        return True
    if call.name.lower() == "task":
        return "prompt" in arguments
    if not _is_named_for_an_agent(call.name):
        return False
    return has_task or call.arguments is None or any(" " in str(v) for v in arguments.values())


@lru_cache(maxsize=1024)
def _is_named_for_an_agent(tool: str) -> bool:
    words = [word.lower() for word in _WORD.findall(tool) if word.lower() != "tool"]
    if not words or words[0] in _NOT_DELEGATING or "human" in words or "live" in words:
        return False
    return words[-1] in ("agent", "subagent", "assistant") or words[0] == "delegate"


def _why_steps_may_be_missing(outline: Outline, calls: ToolCalls, main: Conversation) -> str | None:
    kinds = {span.kind for span in outline.tree.spans}
    if kinds.issubset(_STRUCTURAL):
        return NO_STEPS
    if root_is_missing(outline):
        return "the run's root span never arrived, so others may be lost; export all of its spans"
    if calls.history and not outline.stretches[0].around_first and _opening_of(main).tools:
        return MID_TURN
    if calls.history and _lacks_first_steps(outline, calls, main):
        return "the run's first steps show only in a later prompt; export all of its spans"
    if main.unmatched_results and _has_result_without_call(outline, calls, main):
        return "a tool's result is recorded, but not its call; log the assistant's tool calls too"
    if delegation := _hidden_sub_agent(outline, calls):
        return (
            f"{delegation.name} ran a sub-agent whose own steps are not in the record; capture or "
            "trace the run with the sub-agent inside it"
        )
    if writer := unrecorded_action(outline):
        return (
            f"model call {outline.iterations[writer.id] + 1} wrote an action as text or code, and "
            'nothing shows what was run; mark each tool with heeler.span(name, kind="tool"), or '
            "record tool spans"
        )
    has_tool_spans = not kinds.isdisjoint(TOOL_KINDS)
    with_requests = {call.iteration for call in calls.own}
    for iteration, call in enumerate(outline.model_calls):
        if iteration not in with_requests and _may_have_asked_for_tools(call, has_tool_spans):
            return (
                f"model call {iteration + 1} may have asked for tools that are not recorded; "
                f"record tool spans, or {_CAPTURE}"
            )
    return None


class _Opening(NamedTuple):
    """What the first prompt shows of the current turn, before any recorded reply."""

    user_message: int
    """The index of the user's last message, or -1."""
    tools: list[str]
    """The tools that were asked for since that message."""


def _opening_of(main: Conversation) -> _Opening:
    opening = _Opening(-1, [])
    for position, (message, iteration) in enumerate(main.entries):
        if iteration is not None:
            break
        if message.role == "user":
            opening = _Opening(position, [])
        opening.tools.extend(call.name for call in message.tool_calls)
    return opening


def _lacks_first_steps(outline: Outline, calls: ToolCalls, main: Conversation) -> bool:
    """Say whether this turn's first tool calls are in a prompt, but have no spans.

    Spans are written as they end, so a rotated log can have a run's root without its start. A
    resumed run also starts in mid-turn, but it is not given the user's question.
    """
    around = outline.stretches[0].around_first
    runner = next((span for span in around if span.kind in ("agent", "custom")), None)
    given = runner.input_messages[-1] if runner and runner.input_messages else None
    opening = _opening_of(main)
    if given is None or given.role != "user" or opening.user_message < 0:
        return False
    question, _ = main.entries[opening.user_message]
    # A graph's node may write a call into the prompt itself, and run it.
    ran = Counter(call.name for call in calls.own if call.iteration is None)
    return given.content == question.content and bool(Counter(opening.tools) - ran)


def _has_result_without_call(outline: Outline, calls: ToolCalls, main: Conversation) -> bool:
    """Say whether this run's turn has a result that neither a request nor a span accounts for."""
    turn_start = _opening_of(main).user_message
    positions = [position for position in main.unmatched_results if position > turn_start]
    results = {main.entries[position][0].tool_call_id or position for position in positions}
    answers = {call_id for call_id, _ in calls_with_event(outline.tree.spans, OUTPUT_TOOL)}
    return len(results - answers) > calls.unrequested


def _hidden_sub_agent(outline: Outline, calls: ToolCalls) -> ToolCall | None:
    """Return a call that ran a sub-agent whose own steps are not in the record."""
    for call in calls.own:
        has_run = call.status in ("ok", "error")
        if has_run and runs_a_sub_agent(call) and not _has_steps_inside(call, outline):
            return call
    return None


def _has_steps_inside(call: ToolCall, outline: Outline) -> bool:
    """Say whether the record has steps of the sub-agent that a call ran."""
    tree = outline.tree
    inside = tree.nearest(lambda span: span.id == call.span_id and span.kind in TOOL_KINDS)
    if any(span.id in inside and span.kind in ("llm", *TOOL_KINDS) for span in tree.spans):
        return True
    if call.started_at and call.ended_at:  # a sub-agent's spans may have lost their parent
        starts = (span.started_at for span in outline.model_calls if not outline.thread_of(span))
        return any(start and call.started_at < start < call.ended_at for start in starts)
    if call.iteration is None or call.iteration + 1 >= len(outline.model_calls):
        return False
    # With no span for the tool, the sub-agent's own prompt comes next, in place of the result.
    following = outline.model_calls[call.iteration + 1]
    roles = {message.role for message in following.input_messages or ()}
    return "user" in roles and "tool" not in roles and not following.continues


def _may_have_asked_for_tools(call: Span, has_tool_spans: bool) -> bool:
    if call.status == "error" or any(reply.tool_calls for reply in call.output_messages or ()):
        return False
    if call.finish_reason is None:
        return call.output_messages is None and not has_tool_spans
    return ending_of(call) == "tools"
