"""Finding the traces and observations in an export, each with the id of its trace.

Langfuse's objects do not say what they are, so each is recognised by its fields. They may be nested
in a trace, listed in pages, or spread over the events of an ingestion batch, which create and then
update them. An export that lacks some pages of a list gives the gap ``steps``.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from heeler import HeelerError
from heeler.plugin import Record, SpanKind, as_text, unwrap
from heeler_langfuse._fields import (
    decoded,
    decoded_mapping,
    enum_name,
    normalised,
    parse_time,
)
from heeler_payloads.values import Json, label, snake_case

_Shape = Literal["observation", "trace", "download", "event", "score", "list"]

KINDS: dict[str, SpanKind] = {
    "GENERATION": "llm",
    "TOOL": "tool",
    "AGENT": "agent",
    "RETRIEVER": "retrieval",
    "EMBEDDING": "embedding",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluation",
    "CHAIN": "custom",
    "SPAN": "custom",
    "EVENT": "custom",
}
_OBSERVATION_ONLY_FIELDS = {"parent_observation_id", "usage_details", "completion_start_time"}
_TRACE_ONLY_FIELDS = {"html_path", "bookmarked"}
_TRACE_FIELDS = {"project_id", "environment", "public", "tags", "release", "scores", "observations"}
_MIN_TRACE_FIELDS = 3


_IGNORED_EVENTS = ("score", "sdk", "dataset")
_UNREAD_PAGES = "the export lacks some pages of a list of observations; fetch them all"


class Part(NamedTuple):
    """One record's version of a trace or an observation, or the fields of the log around it."""

    kind: Literal["trace", "observation", "wrapper", "gap"]
    fields: Json
    is_update: bool = False
    written_at: float = 0


_Keyed = tuple[str, Part]


class _Listing(NamedTuple):
    """What the pages of one list have in common."""

    total_pages: Any
    total_items: Any


def is_langfuse(value: Any) -> bool:
    return _shape_of(value) is not None


class Splitter:
    """Reads records one by one. ``finish`` yields what is known only once all have been read."""

    def __init__(self) -> None:
        self._trace_of_observation: dict[str, str] = {}
        self._updates_without_trace: list[tuple[Record, Part]] = []
        self._pages_seen: dict[_Listing, set[Any]] = defaultdict(set)
        self._traces_in_listing: dict[_Listing, set[str]] = defaultdict(set)

    def split(self, record: Record, trace_id: str | None = None) -> Iterator[_Keyed]:
        for item in record.items():
            with item.guard():
                yield from self._item(item, trace_id)

    def finish(self) -> Iterator[_Keyed]:
        for record, part in self._updates_without_trace:
            with record.guard():
                if (trace_id := self._trace_of_observation.get(part.fields["id"])) is None:
                    raise HeelerError("it updates an observation that is nowhere created")
                yield trace_id, part
        for listing, trace_ids in self._traces_in_listing.items():
            if _lacks_pages(listing.total_pages, self._pages_seen[listing]):
                gap = Part("gap", {"steps": _UNREAD_PAGES})
                yield from ((trace_id, gap) for trace_id in sorted(trace_ids))

    def _item(self, item: Record, trace_id: str | None) -> Iterator[_Keyed]:
        value = item.value
        is_inside_trace = trace_id and isinstance(value, dict)
        match "observation" if is_inside_trace else _shape_of(value):
            case "observation":
                yield from self._observation(item, normalised(value), trace_id)
            case "trace":
                yield from self._trace(item, value, [])
            case "download":
                yield from self._trace(item, value["trace"], value["observations"])
            case "event":
                yield from self._event(item)
            case "list":
                yield from self.split(item)
            case None:
                yield from self._wrapped(item)

    def _trace(self, item: Record, raw: Json, more_observations: list[Any]) -> Iterator[_Keyed]:
        fields = normalised(raw)
        trace_id = _id(fields, "a trace")
        listed = [*(decoded(fields.pop("observations", None)) or ()), *more_observations]
        inside = [entry for entry in listed if not isinstance(entry, str)]
        fields["observation_ids"] = [entry for entry in listed if isinstance(entry, str)]
        fields["has_observations"] = bool(inside)
        fields.pop("scores", None)
        yield trace_id, _part("trace", fields)
        yield from self.split(_within(item, inside, "observations"), trace_id)

    def _observation(self, item: Record, fields: Json, trace_id: str | None) -> Iterator[_Keyed]:
        fields["id"] = _id(fields, "an observation")
        trace_id = label(fields, "trace_id") or trace_id
        if trace_id is None:
            raise HeelerError("an observation has no trace id")
        children = fields.pop("children", None)
        yield trace_id, _part("observation", fields)
        if isinstance(children, list):
            nested = [{"parentObservationId": fields["id"], **child} for child in children]
            yield from self.split(_within(item, nested, "children"), trace_id)

    def _event(self, item: Record) -> Iterator[_Keyed]:
        subject, _, action = item.value["type"].partition("-")
        if subject in _IGNORED_EVENTS:
            return
        fields = normalised(decoded_mapping(item.value["body"]))
        fields["id"] = _id(fields, f"the body of a {item.value['type']}")
        fields["updated_at"] = item.value.get("timestamp")
        if subject == "trace":
            yield fields["id"], _part("trace", fields)
            return
        if subject != "observation":
            fields["type"] = subject.upper()
        fields["level_implied"] = True  # an SDK sends only a level that is not the default
        part = _part("observation", fields, update=action == "update")
        # The server gives an observation with no trace a trace of its own.
        trace_id = label(fields, "trace_id") or (fields["id"] if action == "create" else None)
        if trace_id is None:
            self._updates_without_trace.append((item, part))
            return
        self._trace_of_observation[fields["id"]] = trace_id
        yield trace_id, part

    def _wrapped(self, item: Record) -> Iterator[_Keyed]:
        """Read a page of the API, an ingestion batch, a session, or a user's own object."""
        value = item.value
        wrapper = unwrap(value, is_langfuse)
        if not wrapper.found:
            fields = decoded_mapping(value)
            is_empty = fields.get("data") == [] or fields.get("batch") == []
            if not is_empty:
                raise HeelerError("it is not a Langfuse trace, observation or ingestion event")
        listing = self._note_page(decoded_mapping(value["meta"])) if "meta" in value else None
        around = Part("wrapper", {} if "batch" in value else wrapper.metadata)
        for path, inner in wrapper.found.items():
            lists_observations = isinstance(inner, list) and _shape_of(inner[0]) == "observation"
            for trace_id, part in self.split(_within(item, inner, path)):
                if listing and lists_observations:
                    self._traces_in_listing[listing].add(trace_id)
                if around.fields:
                    yield trace_id, around
                yield trace_id, part

    def _note_page(self, meta: Json) -> _Listing:
        """Note that a page was seen: by its number, or else by whether a cursor leads to more."""
        meta = normalised(meta)
        listing = _Listing(meta.get("total_pages"), meta.get("total_items"))
        position = "more" if "cursor" in meta else "last"
        self._pages_seen[listing].add(meta.get("page") or position)
        return listing


def _lacks_pages(count: Any, seen: set[Any]) -> bool:
    """Say whether a list lacks pages: one of ``count`` numbered pages, or a cursor's last."""
    return len(seen) < count if isinstance(count, int) else seen == {"more"}


def _within(record: Record, value: Any, path: str) -> Record:
    return Record(value, record.file, f"{record.place}: {path}")


def _id(fields: Json, what: str) -> str:
    if (found := label(fields, "id")) is None:
        raise HeelerError(f"{what} has no id: {as_text(fields):.80}")
    return found


def _part(kind: Literal["trace", "observation"], fields: Json, *, update: bool = False) -> Part:
    for name in ("start_time", "end_time", "timestamp", "updated_at"):
        if name in fields:
            fields[name] = parse_time(fields[name])
    written = fields.pop("updated_at", None)
    return Part(kind, fields, update, written.timestamp() if written else 0)


def _shape_of(value: Any) -> _Shape | None:
    if isinstance(value, list):
        return "list" if any(map(_shape_of, value[:2])) else None
    if not isinstance(value, dict):
        return None
    names = set(map(snake_case, value))
    if "body" in names and str(value.get("type")).endswith(("-create", "-update", "sdk-log")):
        return "event"
    if _is_observation(value, names):
        return "observation"
    if {"id", "data_type", "source"} <= names and names & {"trace_id", "session_id"}:
        return "score"
    if isinstance(value.get("trace"), dict) and _holds_observations(value):
        return "download"
    return "trace" if _is_trace(value, names) else None


def _is_observation(value: dict[str, Any], names: set[str]) -> bool:
    if not {"id", "type"} <= names:
        return False
    if names & _OBSERVATION_ONLY_FIELDS:
        return True
    typed = isinstance(value["type"], str) and value["type"] in KINDS
    return typed and "start_time" in names and bool(names & {"trace_id", "level"})


def _is_trace(value: dict[str, Any], names: set[str]) -> bool:
    if "id" not in names or names & {"traces", "trace_id", "trace_ids"}:
        return False
    if _holds_observations(value):
        return True
    marked = bool(names & _TRACE_ONLY_FIELDS) or len(names & _TRACE_FIELDS) >= _MIN_TRACE_FIELDS
    return "timestamp" in names and marked


def _holds_observations(value: dict[str, Any]) -> bool:
    listed = value.get("observations")
    return isinstance(listed, list) and any(
        isinstance(item, dict) and "id" in item and enum_name(item.get("type")) in KINDS
        for item in listed[:2]
    )
