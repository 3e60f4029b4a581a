"""Finding Pydantic AI's message histories, as people save them.

A history holds the earlier runs of its conversation too, so one run may be in many records, whose
copies are merged. Messages may also be logged one to a record.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Record, Run, Sample, Source, Unwrapped, as_text, unwrap
from heeler_payloads.values import Json
from heeler_pydantic_ai._histories import (
    NOT_METADATA,
    RunRange,
    SavedRun,
    deduplicated,
    identity,
    is_history,
    is_message,
    read_run_result,
    run_ranges,
    validated,
)
from heeler_pydantic_ai._history_runs import to_run

_Parts = Iterator[tuple[str, SavedRun]]


class _LooseMessages(NamedTuple):
    """Messages that were logged one to a record, and the first of those records."""

    record: Record
    wrapper: Unwrapped
    messages: list[Json]


class PydanticAIConverter:
    """Pydantic AI's message histories and run results, of any release."""

    def detect(self, sample: Sample) -> float:
        return 0.85 if any(unwrap(value, _holds_messages).found for value in sample.values) else 0.0

    def split(self, source: Source) -> _Parts:
        yielded: set[Hashable] = set()
        for file in source.files:
            loose: dict[Any, _LooseMessages] = {}
            for record in file.records():
                for item in [record] if is_history(record.value) else record.items():
                    with item.guard():
                        yield from _marked_whole(item, list(_read(item, loose, yielded)))
            for first, wrapper, messages in loose.values():
                with first.guard():
                    saved = SavedRun(_labels(wrapper, {}), {})
                    yield from list(_runs_in(deduplicated(messages), first.id, saved, yielded))

    def join(self, key: str, parts: list[SavedRun]) -> Iterator[Run]:
        saved = parts[0] if len(parts) == 1 else _merged(parts)
        if saved.messages:
            yield to_run(key, saved)


def _merged(parts: list[SavedRun]) -> SavedRun:
    """Take the fullest copy of a run, and whatever the other copies add to it."""
    copies = [part.messages for part in parts]
    messages = max(copies, key=lambda copy: (len(copy), as_text(copy)))
    known = set(map(identity, messages))
    if more := [message for copy in copies for message in copy if identity(message) not in known]:
        messages = deduplicated([*messages, *more])
    # A record that ends with the run knows the most about it.
    best = max(parts, key=lambda part: (part.is_last, as_text([part.result, part.labels])))
    return best._replace(
        messages=messages,
        history=max((part.history for part in parts), key=len),
        following=max((part.following for part in parts), key=len),
    )


def _marked_whole(record: Record, keyed: list[tuple[str, Any]]) -> list[tuple[str, SavedRun]]:
    """Mark these runs as wholly in the record, so that damage elsewhere gives them no gap.

    The runs are returned even if the record is what is left of a broken one.
    """
    record.runs(lambda _: [part for _, part in keyed])
    return keyed


def _holds_messages(value: Any) -> bool:
    return is_history(value) or is_message(value)


def _read(record: Record, loose: dict[Any, _LooseMessages], yielded: set[Hashable]) -> _Parts:
    """Yield the runs in a record's histories, or else add its single messages to ``loose``."""
    wrapper = unwrap(record.value, _holds_messages)
    if not wrapper.found:
        raise HeelerError("it holds no Pydantic AI messages")
    histories = {path: found for path, found in wrapper.found.items() if isinstance(found, list)}
    singles = validated([found for found in wrapper.found.values() if isinstance(found, dict)])
    if not histories:
        session = wrapper.session_id or singles[0].get("conversation_id")
        group = as_text([session, wrapper.metadata.get("run_id"), wrapper.metadata.get("trace_id")])
        loose.setdefault(group, _LooseMessages(record, wrapper, [])).messages.extend(singles)
        return
    seen: set[Hashable] = set()
    for number, path in enumerate(sorted(histories, key=lambda path: -len(histories[path]))):
        history, start, result = read_run_result(record.value, path, histories[path])
        if history is None:
            continue
        validated(history)
        if len(wrapper.found) > 1:  # often all the messages, and the new ones again
            identities = set(map(identity, history))
            if identities <= seen:
                continue
            seen |= identities
            if number == 0 and "output" not in result:  # such as a response beside its prompt
                history = [*history, *(m for m in singles if identity(m) not in seen)]
        saved = SavedRun(_labels(wrapper, result), result)
        key = f"{record.id}-{number}" if number else record.id
        yield from _runs_in(history, key, saved, yielded, start)


def _runs_in(
    history: list[Json], key: str, saved: SavedRun, yielded: set[Hashable], last_start: int = 0
) -> _Parts:
    """Yield each run of a history. ``last_start`` is where a result says the last run began."""
    found = list(run_ranges(history))
    if found[-1].run_id is None and found[-1].start < last_start < len(history):
        found[-1] = RunRange(None, last_start, len(history))
    for run_id, start, stop in found:
        is_last = stop == len(history)
        part = saved._replace(is_last=is_last, following=history[stop : stop + 1])
        if not is_last:
            part = part._replace(result={})
        # Each turn's record may repeat all the earlier runs. Their messages are yielded only once.
        if is_last or run_id is None or (run_id, start, stop) not in yielded:
            part = part._replace(messages=history[start:stop], history=history[:start])
        if not is_last and run_id:
            yielded.add((run_id, start, stop))
        fallback_id = f"{key}.{start}" if len(found) > 1 else key
        yield str(run_id or fallback_id), part


def _labels(wrapper: Unwrapped, result: Json) -> Unwrapped:
    """Return the fields of the user's log, without those that belong to the run's result."""
    used = (*NOT_METADATA, *result) if "output" in result else result
    return Unwrapped({}, {k: value for k, value in wrapper.metadata.items() if k not in used})
