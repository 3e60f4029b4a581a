"""From everything that was exported under one trace id to its run.

A span may have been exported several times, and its events apart from it, as log records. So each
span's records are first made into one entry. The entries are then translated, and given to
``build_run``.

Every model call's span has the whole conversation so far, so an export grows with the square of
its run, and may be too large to hold at once. A ``LongRun`` translates each span as soon as all its
records are at hand, and keeps each message once. It gives the same run as ``join``.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from msgspec import Struct, field

from heeler.plugin import Event, MessagePool, Run, Span, as_text, parse_json
from heeler_otel._cuts import Longest, limit_shown_by, longest_in
from heeler_otel._envelopes.entries import NO_TRACE, Exported, Logged
from heeler_otel._envelopes.flat import LOGFIRE_TYPE
from heeler_otel._envelopes.ids_and_times import SPAN_DIGITS, read_id
from heeler_otel._repeated_prompts import sharing_prompts
from heeler_otel._runs import build_run, group_by_run
from heeler_otel._spans import interpret

# Envelopes round or cut a time to microseconds, so two copies of an event may differ by this much.
_SAME_MOMENT_NS = 2000
_NO_STATUS = "the export has no column for a span's status; export that too"

Records = list[Exported | Logged]
"""All that was exported of one span: its copies, and its events."""
_Wrappers = dict[str, dict[str, Any]]
"""Each distinct wrapper of a trace's entries, by its JSON."""


def join(trace_id: str, entries: Iterable[Exported | Logged]) -> Iterator[Run]:
    """Yield a trace's run. Only rows that have no trace id may make several."""
    wrappers: _Wrappers = {}
    by_id = _one_entry_per_span(trace_id, entries, wrappers)
    limit = limit_shown_by([longest_in([entry.span for entry in by_id.values()])])
    with _sharing_unless_cut(limit):
        for entry in by_id.values():
            _translate_entry(entry, limit)
    return _runs_of(trace_id, by_id, wrappers)


class LongRun(Struct):
    """The spans of one trace that have been translated so far. It can be stored and resumed."""

    trace_id: str
    translated: dict[str, Exported] = field(default_factory=dict)
    longest: dict[str, Longest] = field(default_factory=dict)
    limit: int | None = None
    """The length to which values were taken to be cut, when the spans were translated."""
    wrappers: _Wrappers = field(default_factory=dict)

    def add(self, new: Iterable[Records], everything: Callable[[], Iterable[Records]]) -> None:
        """Translate spans that are new or have changed. If ``limit`` changes, redo them all."""
        self._translate(new)
        limit = limit_shown_by(self.longest.values())
        if limit != self.limit:
            self.limit = limit
            self._translate(everything())

    def runs(self) -> Iterator[Run]:
        """Yield the run. It takes over the spans, so nothing can be added after this."""
        return _runs_of(self.trace_id, self.translated, self.wrappers)

    def _translate(self, spans: Iterable[Records]) -> None:
        pool = MessagePool()
        with _sharing_unless_cut(self.limit):
            for records in spans:
                for entry in _one_entry_per_span(self.trace_id, records, self.wrappers).values():
                    self.longest[entry.span.id] = longest_in([entry.span])
                    _translate_entry(entry, self.limit)
                    pool.share_in(entry.span)
                    self.translated[entry.span.id] = entry


def join_long(trace_id: str, read: Callable[[], Iterable[Exported | Logged]]) -> Iterator[Run]:
    """Yield a long trace's run. ``read`` is called several times, and yields all its entries."""
    counts = Counter(map(span_id_of, read()))

    def by_span() -> Iterator[Records]:
        waiting: dict[str, Records] = {}
        for entry in read():
            span_id = span_id_of(entry)
            waiting.setdefault(span_id, []).append(entry)
            if len(waiting[span_id]) == counts[span_id]:
                yield waiting.pop(span_id)

    if counts:
        run = LongRun(trace_id)
        run.add(by_span(), by_span)
        yield from run.runs()


def span_id_of(entry: Exported | Logged) -> str:
    """Return the id of the span that an entry is a record of.

    Logfire announces a span as it opens, with a *pending* child. Such a child is here made into an
    unfinished copy of the span that it announces.
    """
    if isinstance(entry, Logged):
        return entry.span_id
    span = entry.span
    if span.attributes.get(LOGFIRE_TYPE) == "pending_span" and span.parent_id:
        span.id = span.parent_id
        span.ended_at = None
        span.attributes[LOGFIRE_TYPE] = "span"
        parent_id = span.attributes.pop("logfire.pending_parent_id", None)
        span.parent_id = read_id(parent_id, SPAN_DIGITS)
    return span.id


def _translate_entry(entry: Exported, limit: int | None) -> None:
    """Translate an entry's span, allowing for what its envelope has no column for."""
    span = entry.span
    if "end" in entry.unrecorded:  # with a start and no end, it would be taken for unfinished
        started_at = span.started_at
        span.started_at = None
        interpret(span, limit)
        span.started_at = started_at
    else:
        interpret(span, limit)
    if "status" in entry.unrecorded and span.kind in ("tool", "mcp") and span.status == "ok":
        span.gaps["tool_errors"] = _NO_STATUS


def _sharing_unless_cut(limit: int | None) -> AbstractContextManager[None]:
    """Share prompts between spans, unless values were cut: each span reports its own cuts."""
    return sharing_prompts() if limit is None else nullcontext()


def _runs_of(trace_id: str, translated: dict[str, Exported], wrappers: _Wrappers) -> Iterator[Run]:
    # In the order of their ids, so that nothing depends on the order of their arrival.
    entries = [translated[span_id] for span_id in sorted(translated)]
    if trace_id == NO_TRACE:
        for run_id, members in group_by_run(entries):
            yield build_run(run_id, members, [members[0].wrapper])
    else:
        yield build_run(trace_id, entries, [wrappers[text] for text in sorted(wrappers)])


def _one_entry_per_span(
    trace_id: str, entries: Iterable[Exported | Logged], wrappers: _Wrappers
) -> dict[str, Exported]:
    """Make one entry of all the records of each span, and add their wrappers to ``wrappers``."""
    by_id: dict[str, Exported] = {}
    logs: dict[str, list[Logged]] = {}
    for entry in entries:
        span_id = span_id_of(entry)
        if isinstance(entry, Logged):
            logs.setdefault(span_id, []).append(entry)
            continue
        by_id[span_id] = merge_copies(by_id[span_id], entry) if span_id in by_id else entry
        if entry.wrapper:
            wrappers[as_text(entry.wrapper)] = entry.wrapper
    for span_id, events in logs.items():
        if span_id not in by_id:
            by_id[span_id] = Exported(trace_id, _missing_span(span_id))
        _add_events(by_id[span_id].span, events)
    return by_id


def merge_copies(first: Exported, second: Exported) -> Exported:
    """Return the fuller of two copies of a span, which may come from different envelopes."""
    if first == second:
        return first
    kept, other = sorted((first, second), key=_fullness, reverse=True)
    kept.remote = kept.remote or other.remote
    kept.resource = other.resource | kept.resource
    kept.span.gaps = other.span.gaps | kept.span.gaps  # not every envelope tells what was dropped
    if _contradict(kept.span, other.span):
        kept.span.gaps["steps"] = (
            f"two different spans have the id {kept.span.id}; if runs reuse ids, read each alone"
        )
    return kept


def _fullness(entry: Exported) -> tuple[Any, ...]:
    """Return a sort key by which the more complete copy of a span is the greater."""
    span = entry.span
    content = repr((span.attributes, span.events))
    return (
        span.ended_at is not None,
        span.status == "error",
        -len(entry.unrecorded),
        len(span.attributes),
        len(content),
        # The rest only breaks ties, so that the order of arrival never decides.
        content,
        repr((span.started_at, span.ended_at, span.name, span.parent_id, span.error)),
        repr(entry.resource),
    )


def _contradict(first: Span, second: Span) -> bool:
    """Say whether two finished copies of a span differ in their name or in some text.

    Other values are not compared, since envelopes write those differently.
    """
    if not (first.ended_at and second.ended_at):
        return False
    pairs = [(value, second.attributes.get(key)) for key, value in first.attributes.items()]
    return any(
        isinstance(one, str) and isinstance(other, str) and parse_json(one) != parse_json(other)
        for one, other in [(first.name, second.name), *pairs]
        if one != other
    )


def _missing_span(span_id: str) -> Span:
    why = f"log records of span {span_id} arrived, but not the span; give the traces' export too"
    return Span(id=span_id, kind="custom", name="missing span", gaps={"steps": why})


def _add_events(span: Span, logs: list[Logged]) -> None:
    """Add each event once, though the span may have it already, or two files may."""
    own = set(map(_content_of, span.events))
    last_seen: dict[str, int] = {}
    for log in sorted(logs, key=_event_order):
        content = _content_of(log.event)
        is_copy = content in last_seen and log.nanoseconds - last_seen[content] <= _SAME_MOMENT_NS
        last_seen[content] = log.nanoseconds
        if not is_copy and content not in own:
            span.events.append(log.event)


def _event_order(log: Logged) -> tuple[int, bool, int]:
    """Sort events by time. At the same time, messages go by their index, and the reply is last."""
    index = log.event.attributes.get("gen_ai.message.index")
    is_reply = log.event.name == "gen_ai.choice"
    return log.nanoseconds, is_reply, index if isinstance(index, int) else 0


def _content_of(event: Event) -> str:
    return event.name + as_text(_in_key_order(event.attributes))


def _in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value)}
    return list(map(_in_key_order, value)) if isinstance(value, list) else value
