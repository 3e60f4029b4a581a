"""One good booking, as each kind of source would record it."""

import json
from datetime import UTC, datetime, timedelta

from heeler._assembly.assemble import assemble
from heeler.plugin import Message, Run, Span, ToolRequest, Usage
from helpers.traces import asks, call, chat, result, says, trace, user

ASK = "Book a flight to Rome."
FOUND, BOOKED = "Flight AZ611 costs $120.", "Booked AZ611."
ANSWER = "Booked flight AZ611 for $120."


def by_hand(tokens=330, **fields):
    calls = call("search", FOUND, to="Rome"), call("book", BOOKED, flight="AZ611")
    return trace(*calls, ask=ASK, answer=ANSWER, total_tokens=tokens, **fields)


def transcript():
    search = asks("search", to="Rome"), result("search", FOUND)
    return chat(
        user(ASK), *search, asks("book", flight="AZ611"), result("book", BOOKED), says(ANSWER)
    )


def with_spans(*, before=(), minute=0, **run):
    """Every prompt replays the conversation, and each step is inside a node of a graph."""
    start = datetime(2026, 3, 14, 9, minute, tzinfo=UTC)
    spans, said = [], [*before, Message("user", ASK)]

    def step(kind, name, **fields):
        at, node = start + timedelta(seconds=len(spans)), f"node-{minute}-{len(spans)}"
        times = {"started_at": at, "ended_at": at + timedelta(seconds=1)}
        shared = {"output": fields.get("output"), **times}
        spans.append(
            Span(id=node, kind="custom", name="node", parent_id=f"root-{minute}", **shared)
        )
        spans.append(Span(id=f"in-{node}", kind=kind, name=name, parent_id=node, **fields, **times))

    def reply(message):
        usage = Usage(input_tokens=100, output_tokens=10)
        step("llm", "chat", input_messages=list(said), output_messages=[message], usage=usage)
        said.append(message)

    for name, given, got in (
        ("search", {"to": "Rome"}, FOUND),
        ("book", {"flight": "AZ611"}, BOOKED),
    ):
        call_id = f"{name}-{minute}"
        reply(Message("assistant", tool_calls=[ToolRequest(name, json.dumps(given), call_id)]))
        step("tool", name, input=given, output=got, call_id=call_id)
        said.append(Message("tool", got, tool_call_id=call_id))
    reply(Message("assistant", ANSWER))
    times = {"started_at": start, "ended_at": spans[-1].ended_at}
    own = said[len(before) + 1 :]
    root = Span(id=f"root-{minute}", kind="agent", name="booker", output_messages=own, **times)
    return assemble(Run(id=f"run-{minute}", spans=[root, *spans], **run))


SHAPES = [by_hand, transcript, with_spans]
