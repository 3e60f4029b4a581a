"""What a run's source did not record, why that matters, and how to record it."""

from heeler._assembly.conversation import Conversation
from heeler._assembly.finish_reasons import ending_of
from heeler._assembly.lost_calls import has_stray_result, hidden_sub_agent, lacks_opening, mid_turn
from heeler._assembly.outline import Outline
from heeler._assembly.tool_calls import Calls
from heeler._assembly.written_actions import unrecorded_action
from heeler._schema.spans import TOOL_KINDS, Gap, Span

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
