"""From the facts of one run to its spans."""

from datetime import datetime
from functools import partial

from heeler._assembly.cut_offs import UNANSWERED
from heeler._reading.mapping.facts import Fact, Findings
from heeler._reading.mapping.sections import OUTCOME
from heeler._reading.mapping.serial_dates import correct_serial_dates
from heeler._reading.mapping.spans import duration_ms, fill
from heeler._reading.mapping.tools import Tools
from heeler._reading.mapping.turns import Turns
from heeler._schema.spans import Message, Run, Span, SpanKind

_NO_TOOLS = (
    "the mapping has no tool_call, so the run may have called any tool; add one, or write "
    "`tool_call: none` if the agent has no tools"
)
# A run's own lists do not say which came first. Read so, no later word approves an earlier call.
_LIST_ORDER = ("run", "approval", "retrieval", "tool_call", "tool_result", "model_call", "message")


def make_run(key: str, parts: list[Findings], kinds: set[str]) -> Run:
    """``kinds`` are the sections that the mapping has, whether or not this run needed them."""
    correct_serial_dates(parts)
    facts = _in_order(parts)
    about = _merged([fact for fact in facts if fact.kind == "run"])
    found = about.values
    root = Span(id="run", kind="agent", name=found.get("name") or "run", continues=True)
    root.input, root.output = found.get("input"), found.get("output")
    fill(root, about)
    run = Run(
        id=found.get("id") or key,
        spans=[root],
        session_id=found.get("session_id"),
        metadata=found.get("metadata") or {},
        latency_ms=duration_ms(found),
        lists_all_calls=True,
    )
    answered = _add_steps(run, facts, kinds)
    ended = found.get("ok") or found.get("status") == "ok" or root.ended_at
    if root.status == "ok" and not (answered or ended or _ends_with_no_error(facts)):
        root.status = "incomplete"
        root.attributes[UNANSWERED] = True
    for part in parts:
        run.gaps.update(part.gaps)
    if "tool_call" not in kinds:
        run.gaps["steps"] = _NO_TOOLS
    return run


def _add_steps(run: Run, facts: list[Fact], kinds: set[str]) -> bool:
    """Add a span for each step, and say whether the run ended with an answer."""
    root = run.spans[0]

    def add(kind: SpanKind, name: str) -> Span:
        # Spans of one moment are put in order by their ids.
        run.spans.append(
            Span(id=f"step-{len(run.spans):06}", kind=kind, name=name, parent_id="run")
        )
        return run.spans[-1]

    tools = Tools(add, results_apart="tool_result" in kinds)
    turns = Turns(root, add, metered="model_call" in kinds)
    said_last = False
    for fact in facts:
        match fact.kind:
            case "tool_call":
                turns.tool_call(fact, partial(tools.call, fact))
            case "tool_result":
                tools.result(fact)
            case "approval":
                tools.approval(fact)
            case "message":
                turns.message(fact)
            case "model_call":
                turns.model_call(fact)
            case "retrieval":
                _describe_retrieval(add("retrieval", "retrieval"), fact)
        if fact.kind != "run":
            reply = fact.values.get("output") or fact.values.get("role") == "assistant"
            said_last = bool(reply) or (said_last and fact.kind == "model_call")
    tools.finish()
    _close_conversation(root, turns.unanswered, facts)
    return said_last or root.output is not None


def _ends_with_no_error(facts: list[Fact]) -> bool:
    """An empty ``error`` shows that a run finished only in a whole run, or on its last event."""
    return any(
        fact.event is None or (fact is facts[-1] and "input" not in fact.values)
        for fact in facts
        if fact.kind == "run" and "error" in fact.values
    )


def _describe_retrieval(span: Span, fact: Fact) -> None:
    fill(span, fact)
    span.input = fact.values.get("query")
    if (documents := fact.values.get("documents")) is not None:
        span.attributes["documents"] = documents


def _close_conversation(root: Span, rest: list[Message], facts: list[Fact]) -> None:
    """Give the run the messages that no model call heard."""
    if root.input is None:
        asked = (fact.values.get("content") for fact in facts if fact.values.get("role") == "user")
        root.input = next(asked, None)
    if rest and root.output is not None and rest[-1] != Message("assistant", root.output):
        rest.append(Message("assistant", root.output))
    root.output_messages = rest or None


def _in_order(parts: list[Findings]) -> list[Fact]:
    times = [part.time for part in parts if part.facts]
    if any(time and time.microsecond for time in times):
        # On a coarser clock, two equal lines may well be two equal calls.
        unique = {part.fingerprint if part.time else id(part): part for part in parts}
        parts = list(unique.values())
    facts = [fact for part in parts for fact in part.facts]
    facts.sort(key=lambda fact: _LIST_ORDER.index(fact.kind) if fact.event is None else 99)
    steps = [(time, fact) for fact in facts if (time := _when(fact))]
    if all(_when(fact) or fact.kind == "run" for fact in facts):
        untimed = [fact for fact in facts if not _when(fact)]
        return untimed + [fact for _, fact in sorted(steps, key=lambda step: step[0])]
    return facts


def _when(fact: Fact) -> datetime | None:
    return fact.time or fact.values.get("started_at") or fact.values.get("ended_at")


def _merged(facts: list[Fact]) -> Fact:
    """The first input and start stand, and the last of everything else."""
    about = Fact("run", {}, {}, None, None)
    found, opened, closed = about.values, None, None
    for fact in facts:
        for name, value in fact.values.items():
            known = found.setdefault(name, None)
            if name == "metadata":
                found[name] = (known or {}) | (value or {})
            elif value is not None and (known is None or name not in ("input", "started_at")):
                found[name] = value
        about.missed |= fact.missed
        if opened is None and fact.values.get("input") is not None:
            opened = fact
        elif any(fact.values.get(name) is not None for name in ("output", *OUTCOME)):
            closed = fact
    if opened and closed and duration_ms(found) is None:
        found["started_at"] = found.get("started_at") or opened.time
        found["ended_at"] = found.get("ended_at") or closed.time
    about.missed = {name: why for name, why in about.missed.items() if found[name] is None}
    return about
