"""From the facts of one run to its spans.

Events are put in order by their times, if all have one. A run that shows neither an answer nor any
other sign of its end is ``incomplete``, since the log may have been cut off.
"""

from datetime import UTC, datetime, timedelta
from functools import partial

from heeler.plugin import UNANSWERED, Message, Run, Span, SpanKind
from heeler_mapping._facts import Fact, RecordFacts
from heeler_mapping._language import OUTCOME
from heeler_mapping._steps import ModelCalls, ToolCalls, duration_ms, fill_span

_NO_TOOLS = (
    "the mapping has no tool_call, so the run may have called any tool; add one, or write "
    "`tool_call: none` if the agent has no tools"
)
# A run's own lists do not say which came first. Messages go last, so none approves a call.
_LIST_ORDER = ("run", "approval", "retrieval", "tool_call", "tool_result", "model_call", "message")
# A spreadsheet counts days from here. The range is that of the years 2000 to 2100.
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_FIRST_DAY = 36526
_LAST_DAY = 73051
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_TIME_FIELDS = ("started_at", "ended_at")


def make_run(key: str, parts: list[RecordFacts], kinds: set[str]) -> Run:
    """Return the run of some records' facts. ``kinds`` are all the sections of the mapping."""
    _correct_serial_dates(parts)
    facts = _in_order(parts)
    run_fact = _merged([fact for fact in facts if fact.kind == "run"])
    found = run_fact.values
    root = Span(id="run", kind="agent", name=found.get("name") or "run", continues=True)
    root.input = found.get("input")
    root.output = found.get("output")
    fill_span(root, run_fact)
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

    tools = ToolCalls(add, has_result_events="tool_result" in kinds)
    model_calls = ModelCalls(root, add, has_model_calls="model_call" in kinds)
    ends_with_reply = False
    for fact in facts:
        match fact.kind:
            case "tool_call":
                model_calls.tool_call(fact, partial(tools.call, fact))
            case "tool_result":
                tools.result(fact)
            case "approval":
                tools.approval(fact)
            case "message":
                model_calls.message(fact)
            case "model_call":
                model_calls.model_call(fact)
            case "retrieval":
                _describe_retrieval(add("retrieval", "retrieval"), fact)
        if fact.kind != "run":
            reply = fact.values.get("output") or fact.values.get("role") == "assistant"
            ends_with_reply = bool(reply) or (ends_with_reply and fact.kind == "model_call")
    tools.finish()
    _add_remaining_messages(root, model_calls.unanswered, facts)
    return ends_with_reply or root.output is not None


def _ends_with_no_error(facts: list[Fact]) -> bool:
    """Say whether an empty ``error`` field shows that the run finished.

    It does so only on a record that is a whole run, or on the run's last event.
    """
    return any(
        fact.event is None or (fact is facts[-1] and "input" not in fact.values)
        for fact in facts
        if fact.kind == "run" and "error" in fact.values
    )


def _describe_retrieval(span: Span, fact: Fact) -> None:
    fill_span(span, fact)
    span.input = fact.values.get("query")
    if (documents := fact.values.get("documents")) is not None:
        span.attributes["documents"] = documents


def _add_remaining_messages(root: Span, rest: list[Message], facts: list[Fact]) -> None:
    """Give the run the messages that no model call was given."""
    if root.input is None:
        asked = (fact.values.get("content") for fact in facts if fact.values.get("role") == "user")
        root.input = next(asked, None)
    if rest and root.output is not None and rest[-1] != Message("assistant", root.output):
        rest.append(Message("assistant", root.output))
    root.output_messages = rest or None


def _in_order(parts: list[RecordFacts]) -> list[Fact]:
    """Return the facts in the order in which they happened, less any that was sent twice."""
    times = [part.time for part in parts if part.facts]
    if any(time and time.microsecond for time in times):
        # On a coarser clock, two equal lines may well be two equal calls.
        unique = {part.fingerprint if part.time else id(part): part for part in parts}
        parts = list(unique.values())
    facts = [fact for part in parts for fact in part.facts]
    listed = [fact for fact in facts if fact.event is None]
    listed.sort(key=lambda fact: _LIST_ORDER.index(fact.kind))
    facts = listed + [fact for fact in facts if fact.event is not None]
    if all(_when(fact) or fact.kind == "run" for fact in facts):
        facts.sort(key=lambda fact: _when(fact) or _EARLIEST)
    return facts


def _when(fact: Fact) -> datetime | None:
    return fact.time or fact.values.get("started_at") or fact.values.get("ended_at")


def _merged(facts: list[Fact]) -> Fact:
    """Merge the ``run`` facts, keeping the first input and start, and the last of all else."""
    run_fact = Fact("run", {}, {}, None, None)
    found = run_fact.values
    opened = None
    closed = None
    for fact in facts:
        for name, value in fact.values.items():
            known = found.setdefault(name, None)
            if name == "metadata":
                found[name] = (known or {}) | (value or {})
            elif value is not None and (known is None or name not in ("input", "started_at")):
                found[name] = value
        run_fact.missing |= fact.missing
        if opened is None and fact.values.get("input") is not None:
            opened = fact
        elif any(fact.values.get(name) is not None for name in ("output", *OUTCOME)):
            closed = fact
    if opened and closed and duration_ms(found) is None:
        found["started_at"] = found.get("started_at") or opened.time
        found["ended_at"] = found.get("ended_at") or closed.time
    run_fact.missing = {name: why for name, why in run_fact.missing.items() if found[name] is None}
    return run_fact


def _correct_serial_dates(parts: list[RecordFacts]) -> None:
    """Read a run's times again, if they are a spreadsheet's days and not seconds since 1970.

    One such number could as well be from a clock that counts seconds since the machine started.
    But all the times of a run lie within one day, and seldom within one second.
    """
    facts = [fact for part in parts for fact in part.facts]
    times = (time for fact in facts for time in (fact.time, *map(fact.values.get, _TIME_FIELDS)))
    numbers = sorted(time.timestamp() for time in times if time)
    if not numbers or numbers[0] < _FIRST_DAY or numbers[-1] >= min(numbers[0] + 1, _LAST_DAY):
        return
    for part in parts:
        part.time = _as_days(part.time)
    for fact in facts:
        fact.time = _as_days(fact.time)
        for key in fact.values.keys() & _TIME_FIELDS:
            fact.values[key] = _as_days(fact.values[key])


def _as_days(misread: datetime | None) -> datetime | None:
    """Return the time meant by a count of days that was misread as seconds since 1970.

    The misreading kept only a millionth of a day, so the time is rounded to a tenth of a second.
    """
    if misread is None:
        return None
    return _DAY_ZERO + timedelta(milliseconds=round(misread.timestamp() * 86_400_000, -2))
