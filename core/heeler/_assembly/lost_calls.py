"""Signs, in a run's messages, of tool calls that it made and that its record does not list."""

from collections import Counter

from heeler._assembly.conversation import Conversation
from heeler._assembly.outline import Outline
from heeler._assembly.requests import noted
from heeler._assembly.tool_calls import Calls
from heeler._schema.spans import OUTPUT_TOOL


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


def hides_sub_agent(calls: Calls) -> bool:
    """Deep Agents and its like delegate through a tool with this argument."""
    ran = (call for call in calls.own if call.status in ("ok", "error"))
    return any("subagent_type" in (call.arguments or ()) for call in ran)
