"""Pydantic AI's message histories, as people save them.

A history holds the earlier runs of its conversation too, so one run may be in many records.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Record, Run, Sample, Source, Unwrapped, as_text, unwrap
from heeler_payloads.values import Json
from heeler_pydantic_ai._histories import (
    NOT_METADATA,
    Saved,
    Stretch,
    checked,
    identity,
    is_history,
    is_message,
    once_each,
    read_result,
    stretches,
)
from heeler_pydantic_ai._history_runs import to_run

_Parts = Iterator[tuple[str, Saved]]


class _Loose(NamedTuple):
    """Messages that were logged one to a record, and the first of those records."""

    record: Record
    wrapper: Unwrapped
    messages: list[Json]


class PydanticAIConverter:
    """Pydantic AI's message histories and run results, of any release."""

    def detect(self, sample: Sample) -> float:
        return 0.85 if any(unwrap(value, _is_ours).found for value in sample.values) else 0.0

    def split(self, source: Source) -> _Parts:
        sent: set[Hashable] = set()
        for file in source.files:
            loose: dict[Any, _Loose] = {}
            for record in file.records():
                for item in [record] if is_history(record.value) else record.items():
                    with item.guard():
                        yield from _whole(item, list(_read(item, loose, sent)))
            for first, wrapper, messages in loose.values():
                with first.guard():
                    saved = Saved(_labels(wrapper, {}), {})
                    yield from list(_cut(once_each(messages), first.id, saved, sent))

    def join(self, key: str, parts: list[Saved]) -> Iterator[Run]:
        saved = parts[0] if len(parts) == 1 else _merged(parts)
        if saved.own:
            yield to_run(key, saved)


def _merged(parts: list[Saved]) -> Saved:
    """Take the fullest copy of a run, and whatever the other copies add to it."""
    own = max((part.own for part in parts), key=lambda messages: (len(messages), as_text(messages)))
    known = set(map(identity, own))
    if more := [
        message for part in parts for message in part.own if identity(message) not in known
    ]:
        own = once_each([*own, *more])
    # A record that ends with the run knows the most about it.
    teller = max(parts, key=lambda part: (part.is_last, as_text([part.result, part.labels])))
    return teller._replace(
        own=own,
        history=max((part.history for part in parts), key=len),
        following=max((part.following for part in parts), key=len),
    )


def _whole(record: Record, keyed: list[tuple[str, Any]]) -> list[tuple[str, Saved]]:
    """Say that these runs lie wholly in the record. What is left of a broken one is kept too."""
    record.runs(lambda _: [part for _, part in keyed])
    return keyed


def _is_ours(value: Any) -> bool:
    return is_history(value) or is_message(value)


def _read(record: Record, loose: dict[Any, _Loose], sent: set[Hashable]) -> _Parts:
    wrapper = unwrap(record.value, _is_ours)
    if not wrapper.found:
        raise HeelerError("it holds no Pydantic AI messages")
    histories = {path: found for path, found in wrapper.found.items() if isinstance(found, list)}
    singles = checked([found for found in wrapper.found.values() if isinstance(found, dict)])
    if not histories:
        session = wrapper.session_id or singles[0].get("conversation_id")
        group = as_text([session, wrapper.metadata.get("run_id"), wrapper.metadata.get("trace_id")])
        loose.setdefault(group, _Loose(record, wrapper, [])).messages.extend(singles)
        return
    seen: set[Hashable] = set()
    for number, path in enumerate(sorted(histories, key=lambda path: -len(histories[path]))):
        history, start, result = read_result(record.value, path, histories[path])
        if history is None:
            continue
        checked(history)
        if len(wrapper.found) > 1:  # often all the messages, and the new ones again
            if seen >= (these := set(map(identity, history))):
                continue
            seen |= these
            if number == 0 and "output" not in result:  # such as a response beside its prompt
                history = [*history, *(m for m in singles if identity(m) not in seen)]
        saved = Saved(_labels(wrapper, result), result)
        key = f"{record.id}-{number}" if number else record.id
        yield from _cut(history, key, saved, sent, start)


def _cut(history: list[Json], key: str, saved: Saved, sent: set[Hashable], new: int = 0) -> _Parts:
    """Yield each run of a history. ``new`` is where a run's result says that the run began."""
    found = list(stretches(history))
    if found[-1].run_id is None and found[-1].start < new < len(history):
        found[-1] = Stretch(None, new, len(history))
    for run_id, start, stop in found:
        is_last = stop == len(history)
        part = saved._replace(is_last=is_last, following=history[stop : stop + 1])
        if not is_last:
            part = part._replace(result={})
        # Each turn's record may repeat all the earlier turns, which need not all go to disk again.
        if is_last or run_id is None or (run_id, start, stop) not in sent:
            part = part._replace(own=history[start:stop], history=history[:start])
        if not is_last and run_id:
            sent.add((run_id, start, stop))
        yield str(run_id or (f"{key}.{start}" if len(found) > 1 else key)), part


def _labels(wrapper: Unwrapped, result: Json) -> Unwrapped:
    used = (*NOT_METADATA, *result) if "output" in result else result
    return Unwrapped({}, {k: value for k, value in wrapper.metadata.items() if k not in used})
