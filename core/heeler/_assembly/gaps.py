"""WRITE THIS DOCSTRING."""

import re
from collections import Counter

from heeler._assembly.conversation import Conversation
from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.outline import Outline
from heeler._assembly.requests import noted
from heeler._assembly.tool_calls import Calls
from heeler._assembly.written_actions import unrecorded_action
from heeler._schema.spans import OUTPUT_TOOL, TOOL_KINDS, Gap, Span
from heeler._schema.trace import ToolCall

# FORMER MODULE lost_calls: Signs, in a run's messages, of tool calls that it made and that its record does not list.

# Deep Agents and Claude Code delegate through a tool with one of these arguments.
_DELEGATE_KEYS = {"subagent_type", "subagent", "sub_agent"}
_AGENT_KEYS = {"agent", "agent_name", "agent_type", "coworker", "member_id"}
_TASK_KEYS = {"task", "task_description", "prompt", "instructions", "request", "question"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A tool that opens with one of these hands the conversation over, or its "agent" is a person or a
# record.
_NOT_DELEGATING = (
    "transfer", "handoff", "escalate", "connect", "contact", "route", "assign", "notify", "get",
    "list", "find", "lookup", "parse", "request", "update", "delete",
)  # fmt: skip


def mid_turn(main: Conversation) -> tuple[int, list[str]]:
    """Return where the user last spoke before the first recorded reply, and the calls since."""
    asked_at, names = -1, list[str]()
    for position, (message, iteration) in enumerate(main.entries):
        if iteration is not None:
            break
        if message.role == "user":
            asked_at, names = position, []
        names += (call.name for call in message.tool_calls)
    return asked_at, names


def lacks_opening(outline: Outline, calls: Calls, main: Conversation) -> bool:
    """Spans are written as they end, so a rotated log can have a run's root without its start.

    A resumed run also starts in mid-turn, but it is not given the user's question.
    """
    around = outline.stretches[0].around_first
    runner = next((span for span in around if span.kind in ("agent", "custom")), None)
    given = runner.input_messages[-1] if runner and runner.input_messages else None
    asked_at, names = mid_turn(main)
    if given is None or given.role != "user" or asked_at < 0:
        return False
    # A graph's node may write a call into the prompt itself, and run it.
    ran = Counter(call.name for call in calls.own if call.iteration is None)
    return given.content == main.entries[asked_at][0].content and bool(Counter(names) - ran)


def has_stray_result(outline: Outline, calls: Calls, main: Conversation) -> bool:
    """Say whether this run's turn has a result that neither a request nor a span accounts for."""
    asked_at, _ = mid_turn(main)
    results = {main.entries[at][0].tool_call_id or at for at in main.strays if at > asked_at}
    answers = {call_id for call_id, _ in noted(outline.tree.spans, OUTPUT_TOOL)}
    return len(results - answers) > calls.unasked


def hidden_sub_agent(outline: Outline, calls: Calls) -> ToolCall | None:
    """Return a call that ran a sub-agent whose own steps are not in the record."""
    delegations = [c for c in calls.own if c.status in ("ok", "error") and runs_a_sub_agent(c)]
    return next((call for call in delegations if not _shows_steps(call, outline)), None)


def runs_a_sub_agent(call: ToolCall) -> bool:
    """A tool for a sub-agent is given a task in words, and is named for an agent or told which."""
    arguments = call.arguments or {}
    has_task = not _TASK_KEYS.isdisjoint(arguments)
    if not _DELEGATE_KEYS.isdisjoint(arguments):
        return True
    if has_task and not _AGENT_KEYS.isdisjoint(arguments):
        return True
    if call.name.lower() == "task":
        return "prompt" in arguments
    words = [word.lower() for word in _WORD.findall(call.name) if word.lower() != "tool"]
    if not words or words[0] in _NOT_DELEGATING or "human" in words or "live" in words:
        return False
    is_named_so = words[-1] in ("agent", "subagent", "assistant") or words[0] == "delegate"
    has_words = call.arguments is None or any(" " in str(value) for value in arguments.values())
    return is_named_so and (has_task or has_words)


def _shows_steps(call: ToolCall, outline: Outline) -> bool:
    tree = outline.tree
    inside = tree.nearest(lambda span: span.id == call.span_id and span.kind in TOOL_KINDS)
    if any(span.id in inside and span.kind in ("llm", *TOOL_KINDS) for span in tree.spans):
        return True
    if call.started_at and call.ended_at:  # a sub-agent's spans may have lost their parent
        starts = (span.started_at for span in outline.model_calls if not outline.thread_of(span))
        return any(start and call.started_at < start < call.ended_at for start in starts)
    if call.iteration is None or call.iteration + 1 == len(outline.model_calls):
        return False
    # With no span for the tool, the sub-agent's own prompt comes next, in place of the result.
    following = outline.model_calls[call.iteration + 1]
    roles = {message.role for message in following.input_messages or ()}
    return "user" in roles and "tool" not in roles and not following.continues


# FORMER MODULE gaps: What a run's source did not record, why that matters, and how to record it.

_CAPTURE = "record message and tool content (for OpenTelemetry, switch content capture on)"

WHY: dict[Gap, str] = {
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
SEVERAL_CHOICES = (
    "the model gave several choices, and the first may not be the one that was used; return the "
    'answer from a function that is marked with heeler.span(name, kind="agent")'
)
NO_STEPS = (
    "no model call, tool call or retrieval was recognised; check that the agent is instrumented, "
    "and that `heeler adapters` lists its vocabulary"
)
_STRUCTURAL = ("agent", "custom", "api", "database")


def missing_steps(outline: Outline, calls: Calls, main: Conversation) -> str | None:
    """Say why the run may have done more than its spans show, if it may."""
    tree = outline.tree
    kinds = {span.kind for span in tree.spans}
    if kinds.issubset(_STRUCTURAL):
        return NO_STEPS
    if root_is_missing(outline):
        return "the run's root span never arrived, so others may be lost; export all of its spans"
    if calls.history and not outline.stretches[0].around_first and mid_turn(main)[1]:
        return MID_TURN
    if calls.history and lacks_opening(outline, calls, main):
        return "the run's first steps show only in a later prompt; export all of its spans"
    if main.strays and has_stray_result(outline, calls, main):
        return "a tool's result is recorded, but not its call; log the assistant's tool calls too"
    tools_recorded = not kinds.isdisjoint(TOOL_KINDS)
    if delegation := hidden_sub_agent(outline, calls):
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
    asked = {call.iteration for call in calls.own}
    for iteration, call in enumerate(outline.model_calls):
        if iteration not in asked and _may_have_asked(call, tools_recorded=tools_recorded):
            return (
                f"model call {iteration + 1} may have asked for tools that are not recorded; "
                f"record tool spans, or {_CAPTURE}"
            )
    return None


def root_is_missing(outline: Outline) -> bool:
    """One whole agent under an absent parent was merely called from elsewhere."""
    if not any(top.parent_id for top in outline.tree.tops):
        return False
    steps = [span for span in outline.tree.spans if span.kind not in _STRUCTURAL]
    if not any(outline.top_of(step).parent_id for step in steps):
        return False
    agents = {agent.id for agent in outline.agents}
    inside = outline.tree.nearest(lambda span: span.id in agents)
    around = {inside[step.id].id if step.id in inside else None for step in steps}
    return len(around) > 1 or None in around


def _may_have_asked(call: Span, *, tools_recorded: bool) -> bool:
    if call.status == "error" or any(reply.tool_calls for reply in call.output_messages or ()):
        return False
    if call.finish_reason is None:
        return call.output_messages is None and not tools_recorded
    return ending_of(call) == "tools"
