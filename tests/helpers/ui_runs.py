"""Runs and alerts for the web UI's tests."""

from datetime import timedelta

from sqlalchemy import insert

from heeler._assembly.assemble import assemble
from heeler._json import make_encodable
from heeler.plugin import Citation, Event, Message, Run, Span, ToolRequest, Usage
from heeler_monitor._store.tables import incidents, storable
from helpers.stored_runs import ago

CURRENT = {"id": "returns-2026.md", "content": "Return it within 60 days."}
OUTDATED = {"id": "returns-2024.md", "content": "Return it within 14 days."}


def span(id, kind, name=None, parent_id="top", **fields):
    return Span(id=id, kind=kind, name=name or id, parent_id=parent_id, **fields)


def assembled(id, spans, name="support", ask="Can I return it?", minutes_ago=5, **fields):
    """The spans take a second each, one after another, inside an agent."""
    start, second = ago(minutes=minutes_ago), timedelta(seconds=1)
    for number, one in enumerate(spans):
        one.started_at, one.ended_at = start + number * second, start + (number + 1) * second
    times = {"started_at": start, "ended_at": start + len(spans) * second}
    top = span("top", "agent", name, None, input=ask, **times)
    return assemble(Run(id=id, name=name, spans=[top, *spans], **fields))


def reply(text, *before, id="reply", model="gpt-4o", **fields):
    said = {"input_messages": list(before), "output_messages": [Message("assistant", text)]}
    return span(id, "llm", model=model, **said, **fields)


def returns(id, *documents, days, **options):
    """A SKU flows from ``find`` to ``stock``, and the days from a document to the answer."""
    spans = [
        span("find", "tool", input={"order": "latest"}, output={"sku": "ESP-220"}),
        span("wrapper", "custom"),
        span("policies", "retrieval", None, "wrapper", attributes={"documents": list(documents)}),
        span("stock", "tool", input={"sku": "ESP-220"}, output="plenty"),
        reply(
            f"You have {days} days.",
            Message("user", "Can I return it?"),
            usage=Usage(input_tokens=900, output_tokens=20),
        ),
    ]
    return assembled(id, spans, **options)


def good_and_stale():
    return [
        returns("good", CURRENT, days=60, minutes_ago=30),
        returns("stale", OUTDATED, CURRENT, days=14),
    ]


def long_run(calls, failing=()):
    """Each call takes the cursor that the one before gave. Its conversation has all of them."""
    spans, said = [], [Message("user", "Read it all.")]
    for n in range(calls):
        arguments, result = {"cursor": f"CUR-{1000 + n}"}, f"next is CUR-{1001 + n}"
        outcome = {"error": "disk on fire"} if n in failing else {"output": result}
        spans.append(
            span(f"c{n}", "tool", f"read_{n}", input=arguments, call_id=f"k{n}", **outcome)
        )
        said.append(Message("assistant", tool_calls=[ToolRequest(f"read_{n}", arguments, f"k{n}")]))
        said.append(Message("tool", *outcome.values(), tool_call_id=f"k{n}"))
    return assembled("long", [*spans, reply("All read.", *said)], "reader", "Read it all.")


def hostile_runs(text):
    """The text is in every field of two runs, of which the later has findings."""
    text, named = make_encodable(text), storable(text)

    def one(id, word, **options):
        request = ToolRequest(text, {text: text}, text)
        said = [
            Message("system", f"{word} {text}"),
            Message("user", text),
            Message("assistant", text, [request], thinking=text, citations=[Citation(text, text)]),
            Message("tool", text, tool_call_id=text, name=text),
        ]
        found = [{"id": f"{text}{word}", "content": text, "metadata": {text: text}}] * 2
        more = {"attributes": {text: text}, "events": [Event(text, {text: text})]}
        outcome = {"error": text} if word == "now" else {"output": text}
        spans = [
            span(f"t{text}", "tool", text, input={text: text}, call_id=text, **outcome, **more),
            span(f"r{text}", "retrieval", text, attributes={"query": text, "documents": found}),
            reply(text, *said, id=f"m{text}", model=f"{word}{text}", finish_reason=text),
        ]
        facts = {"session_id": text, "metadata": {text: text, "heeler.action": text}}
        return assembled(id, spans, text, text, gaps={"steps": text}, **facts, **options)

    bad = one(named, "now")
    bad.status, bad.error = "error", text
    return [one(f"g{named}", "then", minutes_ago=30), bad]


def add_alert(database, agent, message, minutes_ago=10, **fields):
    time = ago(minutes=minutes_ago)
    row = {"agent": agent, "message": message, "kind": "error_rate", "action": "run"}
    row |= dict.fromkeys(("opened_at", "began_at", "judged_until"), time)
    row |= dict.fromkeys(("is_tool", "accepted", "sustained"), False)
    with database.writing() as connection:
        connection.execute(insert(incidents).values(row | fields))
