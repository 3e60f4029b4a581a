"""Deciding which dumps in a log make one run.

A record with a history, a store or an engine's response gives whole runs. A record with one message
or event is only a line of a run, so `split` keys it by its run and `join` reads the lines together.
"""

from collections.abc import Iterator
from typing import Any

from heeler import HeelerError
from heeler.plugin import Record, Run, Source, Unwrapped, answer_in
from heeler_llamaindex._dumps.events import Logged, event_runs
from heeler_llamaindex._dumps.shapes import dumps_in, is_history, is_store, items_of, kind_of
from heeler_llamaindex._dumps.spans import add_engine_response, add_history, new_run
from heeler_llamaindex._message_parts import text_at


def split(source: Source) -> Iterator[tuple[str, Run | Logged]]:
    for file in source.files:
        file_key = None
        for document in file.records():
            file_key = file_key or document.id
            # Lines that name no run belong with the rest of their list, or else of their file.
            key = document.id if isinstance(document.value, list) else file_key
            for record in [document] if is_history(document.value) else document.items():
                with record.guard():
                    yield from _parts(record, key)


def join(parts: list[Any]) -> Iterator[Run]:
    yield from (part for part in parts if isinstance(part, Run))
    lines = [part for part in parts if isinstance(part, Logged)]
    if messages := [line for line in lines if kind_of(line.value) == "message"]:
        shared = {
            key: value
            for key, value in messages[0].metadata.items()
            if all(message.metadata.get(key) == value for message in messages)
        }
        run = new_run(shared, messages[0].id)
        add_history(run, [line.value for line in messages])
        yield run
    yield from event_runs([line for line in lines if kind_of(line.value) != "message"])


def _parts(record: Record, key: str) -> Iterator[tuple[str, Run | Logged]]:
    found = dumps_in(record.value)
    if not found.found:
        raise HeelerError("it has no LlamaIndex message, event or response")
    [first, *others] = found.found.values()
    if others or kind_of(first) in (None, "engine"):
        yield from ((record.id, run) for run in record.runs(lambda _: _runs(found, record.id)))
    else:
        metadata = found.metadata
        own_key = text_at(metadata, "run_id") or found.session_id or text_at(metadata, "key")
        yield own_key or key, Logged(first, metadata, record.id)


def _runs(found: Unwrapped, record_id: str) -> Iterator[Run]:
    """Yield a record's runs. A history and a result beside it are the same run."""
    histories = []
    results = []
    for value in found.found.values():
        if is_store(value):
            yield from _store_runs(value["store"], found.metadata, record_id)
        elif is_history(value):
            histories.append(value)
        elif kind_of(value) == "message":
            histories.append([value])
        else:
            results += [item for item in items_of(value) if kind_of(item) != "message"]
    result_runs = list(_result_runs(results, found.metadata, record_id))
    if histories:
        history = _one_history(histories)
        yield _with_history(history, result_runs, new_run(found.metadata, record_id))
    else:
        yield from result_runs


def _store_runs(store: dict[str, Any], metadata: dict[str, Any], record_id: str) -> Iterator[Run]:
    for index, (key, history) in enumerate(store.items()):
        if history:
            run = new_run({"chat_store_key": key}, f"{record_id}-{index}")
            run.session_id = key
            run.metadata = metadata | run.metadata
            add_history(run, history)
            yield run


def _result_runs(results: list[Any], metadata: dict[str, Any], record_id: str) -> Iterator[Run]:
    events = []
    for index, result in enumerate(results):
        own_id = f"{record_id}-{index}" if index else record_id
        if kind_of(result) == "engine":
            run = new_run(dict(metadata), own_id)
            add_engine_response(run, result)
            yield run
        else:
            events.append(Logged(result, metadata, own_id))
    for run in event_runs(events):
        if isinstance(answer := answer_in(metadata), str):
            run.spans[0].output = run.spans[0].output or answer or None
        yield run


def _one_history(histories: list[list[Any]]) -> list[Any]:
    """Merge a record's histories. One may repeat part of another, or be just the last reply."""
    longest, *others = sorted(histories, key=len, reverse=True)
    for other in others:
        if len(other) == 1 and other != longest[-1:] and other != longest[:1]:
            longest = [*longest, *other]
        elif other not in (longest[: len(other)], longest[-len(other) :]):
            raise HeelerError("it holds several conversations; keep one per record")
    return longest


def _with_history(history: list[Any], result_runs: list[Run], run: Run) -> Run:
    """Give a history what only the run's result has: documents, outcomes and the answer."""
    add_history(run, history)
    for result in result_runs:
        run.spans[0].output = result.spans[0].output
        run.gaps |= result.gaps
        for span in result.spans:
            if span.kind in ("tool", "retrieval"):
                span.id = f"{span.kind}-{len(run.spans)}"
                run.spans.append(span)
    _place_tools(run)
    return run


def _place_tools(run: Run) -> None:
    """Move each tool span to just after the model call that asked for it."""
    asked_at: dict[str, list[int]] = {}  # by tool, the places of the model calls that asked for it
    for place, span in enumerate(run.spans):
        if span.kind != "llm":
            continue
        for message in span.output_messages or ():
            for request in message.tool_calls:
                asked_at.setdefault(request.name, []).append(place)
    places = {span.id: place for place, span in enumerate(run.spans)}
    for span in reversed(run.spans):  # the result is of the history's last turn
        if span.kind == "tool" and asked_at.get(span.name):
            places[span.id] = asked_at[span.name].pop()
    run.spans.sort(key=lambda span: places[span.id])
