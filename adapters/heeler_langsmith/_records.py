"""Finding the runs in an export, and the trace that each belongs to.

A record may be a row of a table, a tree of runs, a page of results, or the body of an upload, which
has a "post" for the start of each run and a "patch" for its end. Not every row states its trace. If
it does not, the trace is found by following the run's parents.
"""

import pickle
import re
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Record, Source, parse_json, unwrap
from heeler_langsmith._rows import RUN_TYPES, decoded, read_row
from heeler_payloads.values import Json, listed, mapping

_CHILD_KEYS = ("child_runs", "children")
_TREE_KEYS = ("trace_id", "parent_run_id", "parent_run_ids", "child_runs")
_CONTENT_KEYS = ("inputs", "outputs", "start_time", "end_time")
_LIST_KEYS = ("runs", "items", "post", "patch")
# The name of a part of a multipart upload, such as "post.<id>" or "patch.<id>.outputs".
_PART_NAME = r"(post|patch|feedback|attachment)\.([\w-]{8,})(?:\.(.+))?"
_PART_VALUE_KEYS = ("value", "data", "content", "body", "json")
_DEPTH = 3
_SAMPLED_ITEMS = 20

_SPOOLED_BYTES = 8 << 20


def holds_runs(value: Any, depth: int = _DEPTH) -> bool:
    """Say whether a value is a run, or has one in a wrapper or among the first items of a list."""

    def wanted(item: Any) -> bool:
        inner = listed(item)[:_SAMPLED_ITEMS] if depth else ()
        return (
            _is_run(item)
            or bool(_upload_parts(item))
            or any(holds_runs(each, depth - 1) for each in inner)
        )

    return bool(unwrap(value, wanted).found)


def split_by_trace(source: Source) -> Iterator[tuple[str, Json]]:
    """Yield each run with the id of its trace.

    A row with no trace id waits on disk until its parents, or its post, have been seen.
    """
    ancestors: dict[str, str] = {}
    waiting: list[Record] = []
    with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        for record, run in _runs_in(source):
            trace_id = run.get("trace_id")
            ancestor = trace_id or run.get("parent_id")
            is_complete = trace_id and "end_time" in run and "inputs" in run
            if ancestor and not is_complete:
                ancestors[run["id"]] = ancestor
            if trace_id:
                yield trace_id, run
            else:
                waiting.append(Record(None, record.file, record.place))
                pickle.dump(run, spool)
        spool.seek(0)
        for record in waiting:
            with record.guard():  # so that an error in this part names its line
                run = pickle.load(spool)
            yield _root_of(run["id"], ancestors), run


def _root_of(run_id: str, ancestors: dict[str, str]) -> str:
    """Follow a run's ancestors to the top. If they form a loop, its lowest id is the root."""
    path: dict[str, None] = {}  # an ordered set
    while run_id in ancestors and run_id not in path:
        path[run_id] = None
        run_id = ancestors[run_id]
    if run_id in path:
        visited = list(path)
        run_id = min(visited[visited.index(run_id) :])
    ancestors.update(dict.fromkeys(path, run_id))
    return run_id


def _runs_in(source: Source) -> Iterator[tuple[Record, Json]]:
    for document in source.records():
        for record, row, around in _rows_in(document, {}):
            for run in _flattened(row, record):
                yield record, (run | {"around": around} if around else run)


def _rows_in(record: Record, around: Json) -> Iterator[tuple[Record, Json, Json]]:
    """Yield each run's record, its row, and the fields of the log around it."""
    inner: list[Record] = []
    rows: list[Json] = []
    with record.guard():
        value = record.value
        if _is_run(value):
            rows = [value]
        elif parts := _upload_parts(value):
            rows = [_row_of_part(part) for part in parts if part.operation in ("post", "patch")]
        elif isinstance(value, list):
            inner = list(record.items())
        else:
            inner, fields = _unwrapped(record)
            around = around | fields
    for row in rows:
        yield record, row, around
    for item in inner:
        yield from _rows_in(item, around)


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
            children = [child for key in _CHILD_KEYS for child in listed(decoded(row.get(key)))]
            if "id" not in run and not (parent or children):
                raise HeelerError("a run has neither an id nor a dotted_order")
            if "id" not in run:
                run["id"] = f"{record.id}-{len(runs)}"
            inherited = {"parent_id": parent.get("id"), "trace_id": parent.get("trace_id")}
            run = {key: value for key, value in inherited.items() if value} | run
            runs.append(run)
            stack += [(child, run) for child in reversed(children)]
    return runs


def _is_run(value: Any) -> bool:
    """Recognise a run or a patch. A patch may have no type, and from JavaScript no id either."""
    if not isinstance(value, dict):
        return False
    has_content = any(key in value for key in _CONTENT_KEYS)
    if isinstance(kind := value.get("run_type"), str):
        is_in_tree = any(key in value for key in _TREE_KEYS)
        if kind.lower() in RUN_TYPES:
            return has_content or is_in_tree or ("name" in value and "id" in value)
        if is_in_tree and "inputs" in value and "id" in value:
            return True
    is_patch = value.get("operation") in ("post", "patch") and "id" in value and has_content
    return is_patch or (isinstance(value.get("dotted_order"), str) and has_content)


def _unwrapped(record: Record) -> tuple[list[Record], Json]:
    """Return the records inside a wrapper, such as a page, and the wrapper's own fields."""

    def wanted(value: Any) -> bool:
        return (
            _is_run(value)
            or (isinstance(value, list) and any(map(holds_runs, value)))
            or bool(_upload_parts(value))
        )

    found, own = unwrap(record.value, wanted)
    if not found and not _has_no_runs(mapping(record.value)):
        raise HeelerError("it is not a LangSmith run")
    inner = [Record(value, record.file, f"{record.place}: {path}") for path, value in found.items()]
    return inner, {key: value for key, value in own.items() if "cursor" not in key}


def _has_no_runs(fields: Json) -> bool:
    """Recognise what LangSmith exports that rightly has no run: feedback, or an empty page."""
    is_feedback = "key" in fields and "run_id" in fields
    lists = [fields[key] for key in _LIST_KEYS if key in fields]
    return is_feedback or (bool(lists) and not any(lists))


class _UploadPart(NamedTuple):
    operation: str
    run_id: str
    field: str | None
    """The one field of the run that the content is, or None if it is an object of fields."""
    content: Any


def _upload_parts(value: Any) -> list[_UploadPart]:
    """Read the parts of a multipart body: several under their names, or one beside its name."""
    match value:
        case [str(name), content]:
            contents = {name: content}
        case {"name": str(name)} if any(key in value for key in _PART_VALUE_KEYS):
            contents = {name: next(value[key] for key in _PART_VALUE_KEYS if key in value)}
        case _:
            contents = mapping(value)
    names = (re.fullmatch(_PART_NAME, name) for name in contents if "." in name)
    return [_UploadPart(name[1], name[2], name[3], contents[name[0]]) for name in names if name]


def _row_of_part(part: _UploadPart) -> Json:
    fields = {part.field: part.content} if part.field else parse_json(part.content)
    if not isinstance(fields, dict):
        raise HeelerError(f"the part for the run {part.run_id} is not an object")
    return fields | {"id": part.run_id, "operation": part.operation}
