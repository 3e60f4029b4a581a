"""Finding each step's request and result among a run's messages."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from heeler._assembly.conversation import Conversation, Entry
from heeler._assembly.requests import Request, requests_in
from heeler._schema.spans import Message, ToolRequest
from heeler._schema.trace import signature
from heeler_toolkit._mutation.script.model import Step

_Asked = list[tuple[Request, ToolRequest]]


def without_steps(
    entries: list[Entry], steps: Iterable[Step], *, any_speaker: bool
) -> list[Message | None]:
    """Move each step's request and result out of the messages, and into the step."""
    conversation = Conversation()
    conversation.entries = entries
    written = (asked for message, _ in entries for asked in message.tool_calls)
    by_name: dict[str, _Asked] = defaultdict(list)
    for request, asked in zip(requests_in(conversation, None), written, strict=True):
        if not request.replayed and (any_speaker or request.call.iteration is not None):
            by_name[asked.name].append((request, asked))
    results, requests = set(), set()
    # Where one request was tried again, it belongs to the attempt that the model heard of.
    for step in sorted(steps, key=lambda step: step.call.status == "error"):
        if (found := _request_of(step, by_name[step.call.name])) is not None:
            request, step.request = by_name[step.call.name].pop(found)
            step.result, step.call.messages_before = request.result, request.call.messages_before
            results.add(id(step.result))
            requests.add((request.call.messages_before, id(step.request)))
    left: list[Message | None] = []
    for position, (message, _) in enumerate(entries):
        others = [asked for asked in message.tool_calls if (position, id(asked)) not in requests]
        left.append(None if id(message) in results else replace(message, tool_calls=others))
    return left


def _request_of(step: Step, waiting: _Asked) -> int | None:
    call = step.call
    doubts = [
        (request.call.id != call.id, signature(request.call) != signature(call), place)
        for place, (request, _) in enumerate(waiting)
        if call.messages_before in (None, request.call.messages_before)
        and (request.call.id == call.id or not (request.call.id and call.id))
    ]
    return min(doubts)[-1] if doubts else None
