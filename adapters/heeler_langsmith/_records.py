"""WRITE THIS DOCSTRING."""

import pickle
import re
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from heeler import HeelerError
from heeler.plugin import Record, Source, parse_json, unwrap
from heeler_langsmith._rows import decoded, read_row
from heeler_payloads.values import Json, listed, mapping

# FORMER MODULE _records: Finding the runs in a record: a row, a tree, a page of results, or the body of an upload.

CHILD_KEYS = ("child_runs", "children")
RUN_TYPES = ("llm", "chain", "tool", "retriever", "embedding", "prompt", "parser")
_PLACE_KEYS = ("trace_id", "parent_run_id", "parent_run_ids", "child_runs")
_CONTENT_KEYS = ("inputs", "outputs", "start_time", "end_time")
_LIST_KEYS = ("runs", "items", "post", "patch")
_PART = r"(post|patch|feedback|attachment)\.([\w-]{8,})(?:\.(.+))?"
_PART_VALUES = ("value", "data", "content", "body", "json")
_DEPTH = 3


def is_run(value: Any) -> bool:
    """A patch may have no type, and JS leaves out its id too."""
    if not isinstance(value, dict):
        return False
    has_content = any(key in value for key in _CONTENT_KEYS)
    if isinstance(kind := value.get("run_type"), str):
        is_placed = any(key in value for key in _PLACE_KEYS)
        if kind.lower() in RUN_TYPES:
            return has_content or is_placed or ("name" in value and "id" in value)
        if is_placed and "inputs" in value and "id" in value:
            return True
    is_patch = value.get("operation") in ("post", "patch") and "id" in value and has_content
    return is_patch or (isinstance(value.get("dotted_order"), str) and has_content)


def holds_runs(value: Any, depth: int = _DEPTH) -> bool:
    def wanted(item: Any) -> bool:
        inner = listed(item)[:20] if depth else ()
        return is_run(item) or bool(_parts(item)) or any(holds_runs(i, depth - 1) for i in inner)

    return bool(unwrap(value, wanted).found)


def rows_in(record: Record, around: Json) -> Iterator[tuple[Record, Json, Json]]:
    """Yield each run's record, its row, and the fields of the log around it."""
    inner: list[Record] = []
    rows: list[Json] = []
    with record.guard():
        value = record.value
        if is_run(value):
            rows = [value]
        elif parts := _parts(value):
            rows = [_fragment(*part) for part in parts if part[0] in ("post", "patch")]
        elif isinstance(value, list):
            inner = list(record.items())
        else:
            inner, own = _unwrapped(record)
            around = around | own
    for row in rows:
        yield record, row, around
    for item in inner:
        yield from rows_in(item, around)


def _unwrapped(record: Record) -> tuple[list[Record], Json]:
    def wanted(value: Any) -> bool:
        return (
            is_run(value)
            or (isinstance(value, list) and any(map(holds_runs, value)))
            or bool(_parts(value))
        )

    found, own = unwrap(record.value, wanted)
    if not found and not _is_harmless(mapping(record.value)):
        raise HeelerError("it is not a LangSmith run")
    inner = [Record(value, record.file, f"{record.place}: {path}") for path, value in found.items()]
    return inner, {key: value for key, value in own.items() if "cursor" not in key}


def _is_harmless(fields: Json) -> bool:
    is_feedback = "key" in fields and "run_id" in fields
    lists = [fields[key] for key in _LIST_KEYS if key in fields]
    return is_feedback or (bool(lists) and not any(lists))


def _parts(value: Any) -> list[tuple[str, str, str | None, Any]]:
    """Read the parts of a multipart body: by their names, or one with its name beside it."""
    match value:
        case [str(name), content]:
            named = {name: content}
        case {"name": str(name)} if any(key in value for key in _PART_VALUES):
            named = {name: next(value[key] for key in _PART_VALUES if key in value)}
        case _:
            named = mapping(value)
    names = (re.fullmatch(_PART, name) for name in named if "." in name)
    return [(name[1], name[2], name[3], named[name[0]]) for name in names if name]


def _fragment(operation: str, run_id: str, field: str | None, content: Any) -> Json:
    fields = {field: content} if field else parse_json(content)
    if not isinstance(fields, dict):
        raise HeelerError(f"the part for the run {run_id} is not an object")
    return fields | {"id": run_id, "operation": operation}


# FORMER MODULE _splitting: Giving each row the id of its trace, which not every row states.

_SPOOLED_BYTES = 8 << 20


def split(source: Source) -> Iterator[tuple[str, Json]]:
    """A row with no trace id waits on disk until its parents, or its post, have been seen."""
    above: dict[str, str] = {}
    waiting: list[Record] = []
    with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        for record, run in _runs_in(source):
            trace_id = run.get("trace_id")
            is_whole = "end_time" in run and "inputs" in run
            if not (trace_id and is_whole) and (top := trace_id or run.get("parent_id")):
                above[run["id"]] = top
            if trace_id:
                yield trace_id, run
            else:
                waiting.append(Record(None, record.file, record.place))
                pickle.dump(run, spool)
        spool.seek(0)
        for record in waiting:
            with record.guard():  # so that an error in this part names its line
                run = pickle.load(spool)
            yield _top(run["id"], above), run


def _runs_in(source: Source) -> Iterator[tuple[Record, Json]]:
    for whole in source.records():
        for record, row, around in rows_in(whole, {}):
            for run in _flattened(row, record):
                yield record, (run | {"around": around} if around else run)


def _flattened(tree: Json, record: Record) -> list[Json]:
    """Read a row and the runs nested in it."""
    runs: list[Json] = []
    stack: list[tuple[object, Json]] = [(tree, {})]
    while stack:
        row, parent = stack.pop()
        with record.guard():
            if not isinstance(row, dict):
                raise HeelerError("a child run is not an object")
            run = read_row(row)
            children = [child for key in CHILD_KEYS for child in listed(decoded(row.get(key)))]
            if "id" not in run and not (parent or children):
                raise HeelerError("a run has neither an id nor a dotted_order")
            if "id" not in run:
                run["id"] = f"{record.id}-{len(runs)}"
            inherited = {"parent_id": parent.get("id"), "trace_id": parent.get("trace_id")}
            runs.append(run := {key: value for key, value in inherited.items() if value} | run)
            stack += [(child, run) for child in reversed(children)]
    return runs


def _top(run_id: str, above: dict[str, str]) -> str:
    """Follow a run's parents up. The runs of a loop all go with the first of their ids."""
    path: dict[str, None] = {}
    while run_id in above and run_id not in path:
        path[run_id] = None
        run_id = above[run_id]
    if run_id in path:
        run_id = min(list(path)[list(path).index(run_id) :])
    above.update(dict.fromkeys(path, run_id))
    return run_id
