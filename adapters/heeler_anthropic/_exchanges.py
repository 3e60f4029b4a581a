"""Requests with their responses, chained into runs in whatever order they were logged.

A request goes on from the reply whose tool calls it answers, or which paused. Any other starts a
run.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

from heeler.plugin import Run, Unwrapped, as_text
from heeler_anthropic._blocks import blocks_of, is_call, is_result, text_at
from heeler_anthropic._chat import Chat, fail, new_run
from heeler_anthropic._messages import read_message
from heeler_anthropic._records import Logged, has_calls


def opening(logged: Logged) -> str:
    """Return what every request of one run has in common: its session, and what was asked."""
    start = _start(logged)
    asked = read_message(logged.messages[start - 1]) if start else []
    return as_text([Unwrapped({}, logged.metadata).session_id, [m.content for m in asked]])


def thread_parent(logged: Logged) -> str | None:
    """On a thread the server keeps the history, and a request has only the new tool results."""
    parent = text_at(logged.request.get("thread"), "previous_message_id")
    return None if _start(logged) else parent


def repeats_its_reply(logged: Logged) -> bool:
    """Messages that already end with the last response were logged after the run."""
    last = logged.messages[-1] if logged.messages else None
    return text_at(last, "role") == "assistant" and _said(last) == _said(logged.responses[-1])


def chained_runs(exchanges: list[Logged]) -> Iterator[Run]:
    exchanges = list({_identity(logged): logged for logged in exchanges}.values())
    offered = {link for logged in exchanges for link in _offers(logged)}
    waiting: dict[Hashable, deque[Logged]] = {}
    starters = []
    # A failed attempt comes before the one that was answered.
    for logged in sorted(exchanges, key=lambda logged: bool(logged.responses)):
        if (link := _follows(logged)) in offered:
            waiting.setdefault(link, deque()).append(logged)
        else:
            starters.append(logged)
    for logged in starters:
        yield _run_from(logged, waiting)
    for branches in waiting.values():  # a reply that was answered in more than one way
        while branches:
            yield _run_from(branches.popleft(), waiting)


def attach_responses(logged: Logged) -> list[Any]:
    """Return a transcript with each response in the place of the message that repeats it."""
    messages, responses = list(logged.messages), list(logged.responses)
    for index in reversed(range(len(messages))):
        is_reply = text_at(messages[index], "role") == "assistant"
        if responses and is_reply and _said(messages[index]) == _said(responses[-1]):
            messages[index] = responses.pop()
    if responses:
        logged.unread = "the record has a response that is not among its messages"
    return messages


def _run_from(first: Logged, waiting: dict[Hashable, deque[Logged]]) -> Run:
    own_id = text_at(first.responses[0], "id") if first.responses else None
    chat, start = Chat(new_run(first.metadata, own_id or first.id)), _start(first)
    if thread_parent(first):
        chat.run.gaps["steps"] = "the log starts in the middle of a thread; log every request"
    chat.hear({"role": "system", "content": first.request.get("system")})
    for raw in first.messages[:start]:
        chat.hear(raw)
    _add(chat, first, first.messages[start:])
    links = _offers(first)
    while following := next((waiting[link].popleft() for link in links if waiting.get(link)), None):
        retried = chat.calls[-1].output_messages is None
        _add(chat, following, [] if retried else following.messages[_after_reply(following) :])
        links = _offers(following) if following.responses else links
    return chat.close()


def _add(chat: Chat, logged: Logged, new: list[Any]) -> None:
    responses = logged.responses
    if responses and new and text_at(new[-1], "role") == "assistant" and not has_calls(new[-1]):
        *new, prefill = new
        content = [*blocks_of(prefill.get("content")), *blocks_of(responses[0].get("content"))]
        responses = [responses[0] | {"content": content}, *responses[1:]]
    chat.follow(new)
    for response in responses:
        chat.reply({"usage": logged.usage} | response if len(responses) == 1 else response)
    if logged.error:
        fail(chat.calls[-1] if responses else chat.reply(None), logged.error)
    if logged.unread:
        chat.run.gaps["steps"] = logged.unread


def _start(logged: Logged) -> int:
    """Return how many messages there are up to the last in which the user, and no tool, speaks."""
    for index in reversed(range(len(logged.messages))):
        # Words may follow tool results in a message of their own.
        pair = logged.messages[max(index - 1, 0) : index + 1]
        if text_at(pair[-1], "role") == "user" and not any(map(_has_results, pair)):
            return index + 1
    return 0


def _has_results(raw: Any) -> bool:
    return text_at(raw, "role") == "user" and any(map(is_result, blocks_of(raw.get("content"))))


def _after_reply(logged: Logged) -> int:
    replies = (
        i + 1 for i, raw in enumerate(logged.messages) if text_at(raw, "role") == "assistant"
    )
    return max(replies, default=0)


def _follows(logged: Logged) -> Hashable:
    end = _after_reply(logged)
    if end > _start(logged):
        return _place(logged, end), _said(logged.messages[end - 1])
    return thread_parent(logged)


def _offers(logged: Logged) -> list[Hashable]:
    """Return the ways in which a later request may name this one's reply."""
    if not logged.responses:
        return []
    response = logged.responses[-1]
    link = _place(logged, len(logged.messages)) + 1, _said(response)
    return [link, *filter(None, [text_at(response, "id")])]


def _place(logged: Logged, end: int) -> int:
    """Count the run's replies so far, which tells apart two calls that were given one id."""
    return sum(text_at(raw, "role") == "assistant" for raw in logged.messages[_start(logged) : end])


def _said(reply: Any) -> Hashable:
    blocks = blocks_of(reply.get("content"))
    calls = tuple((text_at(b, "id"), text_at(b, "name")) for b in blocks if is_call(b))
    return calls or "".join(text_at(block, "text") or "" for block in blocks)


def _identity(logged: Logged) -> Hashable:
    """A record is a repeat only if its response has an id, and everything else agrees too."""
    if logged.responses and logged.responses[-1].get("id"):
        return as_text([logged.metadata, logged.messages, logged.responses])
    return logged.id
