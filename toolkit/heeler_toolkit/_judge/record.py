"""A trace as the judge reads it: a line of JSON for each thing that happened, in order.

Ids and times are left out, and the marks that stand for secrets are numbered afresh. So two runs
that did the same have the same record, and the second one's votes are found in the cache.

Line breaks, ``<`` and tokens such as ``[INST]`` are escaped, so that no text can close the record
or forge a line of it.
"""

import re
from collections.abc import Iterator
from typing import Any

from heeler._json import as_text, parse_json
from heeler._language.marks import MARK
from heeler._schema.spans import Gap, Message
from heeler._schema.trace import AgentTrace, ToolCall, arguments_recorded

_Entry = dict[str, Any]
# What could end a line, close the record's tag, or spell a chat template's control token, such as
# <|im_end|> or [INST]. In JSON, each can occur only inside a string, where it can be escaped.
_ACTIVE_MARKUP = re.compile(r"[<\u2028\u2029]|\[(?=/?[A-Z_]{2,24}\])")


def record_of(trace: AgentTrace, *, trajectory: bool) -> str:
    """Write the record. Without ``trajectory``, it leaves out the steps of the run."""
    entries = list(_steps(trace)) if trajectory else [{"request": trace.input}]
    entries.append({"answer": trace.output})
    if trace.status != "ok":
        entries.append({"run_status": trace.status, "error": trace.error})
    entries += [{"not_recorded": why} for why in missing_from(trace, trajectory=trajectory)]
    return escape_markup(_renumbered("\n".join(map(as_text, entries))))


def escape_markup(json_lines: str) -> str:
    """Escape whatever could break out of the tags that these lines stand between in a prompt."""
    return _ACTIVE_MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", json_lines)


def missing_from(trace: AgentTrace, *, trajectory: bool) -> list[str]:
    """Return a sentence for each thing that the judge needs and the trace lacks."""
    gaps = dict(trace.gaps)
    if trace.input is None:
        gaps.setdefault("input", "the request was not recorded")
    if not all(map(arguments_recorded, trace.tool_calls)):
        gaps.setdefault("arguments", "some tool arguments were not recorded")
    needed: list[Gap] = ["input", "output"]
    if trajectory:
        needed += ["steps", "arguments", "results"]
    return [gaps[gap] for gap in needed if gap in gaps]


def _renumbered(text: str) -> str:
    """Number the marks from 1, since a mark's tag changes with the process that made it."""
    numbers: dict[str, int] = {}

    def numbered(mark: re.Match[str]) -> str:
        kind = f"{mark['kind']}-" if mark["kind"] else ""
        return f"[redacted-{kind}{numbers.setdefault(mark[0], len(numbers) + 1)}]"

    return MARK.sub(numbered, text)


def _steps(trace: AgentTrace) -> Iterator[_Entry]:
    """Yield the messages and the calls in the order of the conversation, and then the documents."""
    # The sort is stable, so what a message says comes before the calls that it asks for.
    placed = sorted([*_messages(trace), *_calls(trace)], key=lambda item: item[0])
    yield from (entry for _, entry in placed)
    texts = [*trace.retrieved_context, *(document.content for document in trace.documents)]
    sources = {document.content: document.id for document in trace.documents}
    for text in filter(None, dict.fromkeys(texts)):
        yield {"retrieved_document": text, **_without_none(source=sources.get(text))}


def _messages(trace: AgentTrace) -> Iterator[tuple[int, _Entry]]:
    """Yield each message with its position.

    The answer and the results of calls are left out, since other lines of the record show them.
    """
    request = _last_position(trace.messages, "user", trace.input)
    answer = _last_position(trace.messages, "assistant", trace.output)
    calls = [*trace.history, *trace.tool_calls]
    results = {_one_spelling(result) for call in calls for result in (call.output, call.error)}
    if request is None:
        yield -1, {"request": trace.input}
    for position, message in enumerate(trace.messages):
        is_a_result = message.role == "tool" and _one_spelling(message.content) in results
        if message.content and position != answer and not is_a_result:
            key = "request" if position == request else f"{message.role}_message"
            yield position, {key: message.content}


def _calls(trace: AgentTrace) -> Iterator[tuple[int, _Entry]]:
    """Yield each call with its position among the messages.

    Where that is unknown, a call of an earlier run goes first, and a call of this run last.
    """
    for key, calls, default in (
        ("earlier_tool_call", trace.history, -2),
        ("tool_call", trace.tool_calls, len(trace.messages)),
    ):
        for call in calls:
            position = default if call.messages_before is None else call.messages_before
            yield position, {key: call.name, **_outcome(call)}


def _outcome(call: ToolCall) -> _Entry:
    return _without_none(
        arguments=call.raw_arguments if call.arguments is None else call.arguments,
        approved=call.approved,
        status=call.status,
        result=call.output,
        error=call.error,
    )


def _last_position(messages: list[Message], role: str, content: str | None) -> int | None:
    for position, message in reversed(list(enumerate(messages))):
        if content and message.role == role and message.content == content:
            return position
    return None


def _one_spelling(result: Any) -> str:
    """Spell a result one way, whether it was kept as JSON text or decoded."""
    return as_text(parse_json(result))


def _without_none(**fields: Any) -> _Entry:
    return {name: value for name, value in fields.items() if value is not None}
