"""WRITE THIS DOCSTRING."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from heeler.plugin import Event, MessagePool, Run, Span, as_text, parse_json
from heeler_otel._cuts import Longest, limit_shown_by, longest_in
from heeler_otel._dialects.logfire import join_streams
from heeler_otel._envelopes import unlinked
from heeler_otel._envelopes.entries import NO_TRACE, Exported, Logged
from heeler_otel._envelopes.logfire import unpend
from heeler_otel._spans import interpret, to_run

# FORMER MODULE _agent_names: Which agent a run belongs to while its root span, which is the last to be sent, has not come.

# Attributes that frameworks put on each step of an agent, the outermost name first.
_KEYS = (
    "traceloop.workflow.name",
    "gen_ai.agent.name",
    "agent_name",
    "lc_agent_name",
    "langsmith.metadata.lc_agent_name",
    "langfuse.observation.metadata.lc_agent_name",
)


def name_without_root(spans: list[Span]) -> str | None:
    """Return the agent that the first of the outermost spans names, if the root is absent."""
    present = {span.id for span in spans}
    tops = [span for span in spans if span.parent_id not in present]
    if not all(top.parent_id for top in tops):
        return None
    return next((name for top in tops for name in _names_on(top)), None)


def _names_on(span: Span) -> Iterator[str]:
    metadata = parse_json(span.attributes.get("metadata"))  # OpenInference's
    stated = (metadata if isinstance(metadata, dict) else {}) | span.attributes
    for key in _KEYS:
        if (name := stated.get(key)) and isinstance(name, str):
            yield name.strip('"')  # Langfuse writes each value as JSON


# FORMER MODULE joining: From everything that was exported under one trace id to its run.

# Envelopes round or cut a time to microseconds, so two copies of an event may differ by this much.
_SAME_MOMENT_NS = 2000
_NO_STATUS = "the export has no column for a span's status; export that too"

Wrappers = dict[str, dict[str, Any]]
"""Each distinct wrapper of a trace's entries, by its JSON."""


def join(trace_id: str, entries: Iterable[Exported | Logged]) -> Iterator[Run]:
    """Yield a trace's run. Only rows that have no trace id may make several."""
    wrappers: Wrappers = {}
    exported = whole_spans(trace_id, entries, wrappers)
    limit = limit_shown_by([longest_in([entry.span for entry in exported.values()])])
    for entry in exported.values():
        translate_entry(entry, limit)
    return runs_of(trace_id, exported, wrappers)


def whole_spans(
    trace_id: str, entries: Iterable[Exported | Logged], wrappers: Wrappers
) -> dict[str, Exported]:
    """Make one entry of all the records of each span, and add their wrappers to ``wrappers``."""
    exported: dict[str, Exported] = {}
    logs: dict[str, list[Logged]] = {}
    for entry in entries:
        if isinstance(entry, Logged):
            logs.setdefault(entry.span_id, []).append(entry)
            continue
        unpend(entry.span)
        known = exported.setdefault(entry.span.id, entry)
        if known is not entry:
            exported[entry.span.id] = merge_copies(known, entry)
        if entry.wrapper:
            wrappers[as_text(entry.wrapper)] = entry.wrapper
    for span_id, events in logs.items():
        if span_id not in exported:
            exported[span_id] = Exported(trace_id, _absent(span_id))
        _attach(exported[span_id].span, events)
    return exported


def runs_of(trace_id: str, translated: dict[str, Exported], wrappers: Wrappers) -> Iterator[Run]:
    # In the order of their ids, so that nothing depends on the order of their arrival.
    trace = [translated[span_id] for span_id in sorted(translated)]
    if trace_id != NO_TRACE:
        yield _run(trace_id, trace, [wrappers[text] for text in sorted(wrappers)])
        return
    for run_id, members in unlinked.runs_among(trace):
        yield _run(run_id, members, [members[0].wrapper])


def merge_copies(first: Exported, second: Exported) -> Exported:
    """Choose between two copies of a span, which may come from different envelopes."""
    if first == second:
        return first
    kept, spare = sorted((first, second), key=_fullness, reverse=True)
    kept.remote, kept.resource = kept.remote or spare.remote, spare.resource | kept.resource
    kept.span.gaps = spare.span.gaps | kept.span.gaps  # not every envelope tells what was dropped
    if _contradict(kept.span, spare.span):
        kept.span.gaps["steps"] = (
            f"two different spans have the id {kept.span.id}; if runs reuse ids, read each alone"
        )
    return kept


def _contradict(first: Span, second: Span) -> bool:
    """Compare only finished spans, and only text: envelopes write other values differently."""
    if not (first.ended_at and second.ended_at):
        return False
    pairs = [(value, second.attributes.get(key)) for key, value in first.attributes.items()]
    return any(
        isinstance(one, str) and isinstance(other, str) and parse_json(one) != parse_json(other)
        for one, other in [(first.name, second.name), *pairs]
        if one != other
    )


def _fullness(entry: Exported) -> tuple[Any, ...]:
    span = entry.span
    told = span.ended_at is not None, span.status == "error", -len(entry.unrecorded)
    content = repr((span.attributes, span.events))
    rest = repr((span.started_at, span.ended_at, span.name, span.parent_id, span.error))
    return *told, len(span.attributes), len(content), content, rest, repr(entry.resource)


def _absent(span_id: str) -> Span:
    why = f"log records of span {span_id} arrived, but not the span; give the traces' export too"
    return Span(id=span_id, kind="custom", name="missing span", gaps={"steps": why})


def _attach(span: Span, logs: list[Logged]) -> None:
    """Add each event once. Those of one moment go by their index, or else stay in their order."""
    own = set(map(_content, span.events))
    latest: dict[str, int] = {}
    for log in sorted(logs, key=_turn):
        content = _content(log.event)
        repeated = content in latest and log.nanoseconds - latest[content] <= _SAME_MOMENT_NS
        latest[content] = log.nanoseconds
        if not repeated and content not in own:
            span.events.append(log.event)


def _turn(log: Logged) -> tuple[int, bool, int]:
    index = log.event.attributes.get("gen_ai.message.index")
    is_reply = log.event.name == "gen_ai.choice"
    return log.nanoseconds, is_reply, index if isinstance(index, int) else 0


def _content(event: Event) -> str:
    return event.name + as_text(_in_key_order(event.attributes))


def _in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value)}
    return list(map(_in_key_order, value)) if isinstance(value, list) else value


def translate_entry(entry: Exported, limit: int | None) -> None:
    span = entry.span
    if "end" in entry.unrecorded:  # without an end, it would be taken for unfinished
        started_at, span.started_at = span.started_at, None
        interpret(span, limit).started_at = started_at
    else:
        interpret(span, limit)
    if "status" in entry.unrecorded and span.kind in ("tool", "mcp") and span.status == "ok":
        span.gaps["tool_errors"] = _NO_STATUS


def _run(run_id: str, members: list[Exported], wrappers: list[dict[str, Any]]) -> Run:
    spans = [entry.span for entry in members]
    if all("parent" in entry.unrecorded for entry in members):
        unlinked.nest(spans)
    join_streams(spans)
    resources = {entry.span.id: entry.resource for entry in members}
    run = to_run(run_id, spans, resources, {entry.span.id for entry in members if entry.remote})
    run.name = name_without_root(run.spans)
    for wrapper in wrappers:
        run.metadata |= wrapper
        if session_id := wrapper.get("session_id"):
            run.session_id = str(session_id)
    return run


# FORMER MODULE long_runs: Joining a run whose untranslated spans are too large to hold at once.
#
# Every model call's span has the whole conversation so far, so an export grows with the square of
# its run. Here each span is translated as soon as all its records are at hand, and then shares its
# messages with the others. The result is the run that ``join`` would give.

Records = list[Exported | Logged]
"""All that was exported of one span: its copies, and its events."""


class LongRun(Struct):
    """The spans of one trace that have been translated so far. It can be stored, and taken up."""

    trace_id: str
    translated: dict[str, Exported] = field(default_factory=dict)
    longest: dict[str, Longest] = field(default_factory=dict)
    limit: int | None = None
    """The length to which values were taken to be cut, when the spans were translated."""
    wrappers: Wrappers = field(default_factory=dict)

    def add(self, new: Iterable[Records], everything: Callable[[], Iterable[Records]]) -> None:
        """Translate spans that are new or have changed. If they show another limit, redo all."""
        self._translate(new)
        if (limit := limit_shown_by(self.longest.values())) != self.limit:
            self.limit = limit
            self._translate(everything())

    def runs(self) -> Iterator[Run]:
        """Yield the run. It takes over the spans, so nothing can be added after this."""
        return runs_of(self.trace_id, self.translated, self.wrappers)

    def _translate(self, spans: Iterable[Records]) -> None:
        pool = MessagePool()
        for records in spans:
            for span_id, entry in whole_spans(self.trace_id, records, self.wrappers).items():
                self.longest[span_id] = longest_in([entry.span])
                translate_entry(entry, self.limit)
                pool.share_in(entry.span)
                self.translated[span_id] = entry


def join_long(trace_id: str, read: Callable[[], Iterable[Exported | Logged]]) -> Iterator[Run]:
    """Yield the run of the entries that ``read`` gives, anew each time that it is called."""
    counts = Counter(map(span_id_of, read()))

    def by_span() -> Iterator[Records]:
        waiting: dict[str, Records] = {}
        for entry in read():
            records = waiting.setdefault(span_id := span_id_of(entry), [])
            records.append(entry)
            if len(records) == counts[span_id]:
                yield waiting.pop(span_id)

    if counts:
        run = LongRun(trace_id)
        run.add(by_span(), by_span)
        yield from run.runs()


def span_id_of(entry: Exported | Logged) -> str:
    """Return the id of the span that an entry is a record of."""
    if isinstance(entry, Logged):
        return entry.span_id
    unpend(entry.span)
    return entry.span.id
