"""WRITE THIS DOCSTRING."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from heeler import HeelerError
from heeler.plugin import Record, SpanKind, as_text, unwrap
from heeler_langfuse._fields import decoded, decoded_mapping, moment, names_of, spelt, word
from heeler_payloads.values import Json, label

# FORMER MODULE _shapes: Telling Langfuse's objects apart, and from everyone else's.

Shape = Literal["observation", "trace", "download", "event", "score", "list"]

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
_OBSERVATION_MARKS = {"parent_observation_id", "usage_details", "completion_start_time"}
_TRACE_MARKS = {"html_path", "bookmarked"}
_TRACE_FIELDS = {"project_id", "environment", "public", "tags", "release", "scores", "observations"}
_FIELDS_OF_A_TRACE = 3


def shape_of(value: Any) -> Shape | None:
    if isinstance(value, list):
        return "list" if any(map(shape_of, value[:2])) else None
    if not isinstance(value, dict):
        return None
    names = names_of(value)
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
    if names & _OBSERVATION_MARKS:
        return True
    typed = isinstance(value["type"], str) and value["type"] in KINDS
    return typed and "start_time" in names and bool(names & {"trace_id", "level"})


def _is_trace(value: dict[str, Any], names: set[str]) -> bool:
    if "id" not in names or names & {"traces", "trace_id", "trace_ids"}:
        return False
    if _holds_observations(value):
        return True
    marked = bool(names & _TRACE_MARKS) or len(names & _TRACE_FIELDS) >= _FIELDS_OF_A_TRACE
    return "timestamp" in names and marked


def _holds_observations(value: dict[str, Any]) -> bool:
    listed = value.get("observations")
    return isinstance(listed, list) and any(
        isinstance(item, dict) and "id" in item and word(item.get("type")) in KINDS
        for item in listed[:2]
    )


# FORMER MODULE _splitting: From records to the traces and observations in them, each after the id of its trace.

_NO_STEPS = ("score", "sdk", "dataset")
_UNREAD_PAGES = "the export lacks some pages of a list of observations; fetch them all"


class Part(NamedTuple):
    kind: Literal["trace", "observation", "wrapper", "gap"]
    fields: Json
    version: tuple[bool, float] = (False, 0)
    """Whether it is an update, and when it was written. The greatest is the last word."""


Keyed = tuple[str, Part]


class Splitter:
    """Reads records one by one. ``finish`` gives what only all of them together can tell."""

    def __init__(self) -> None:
        self._traces_of: dict[str, str] = {}
        self._updates: list[tuple[Record, Part]] = []
        self._pages: dict[Any, set[Any]] = defaultdict(set)
        self._paged: dict[Any, set[str]] = defaultdict(set)

    def split(self, record: Record, trace_id: str | None = None) -> Iterator[Keyed]:
        for item in record.items():
            with item.guard():
                yield from self._item(item, trace_id)

    def finish(self) -> Iterator[Keyed]:
        for record, part in self._updates:
            with record.guard():
                if (trace_id := self._traces_of.get(part.fields["id"])) is None:
                    raise HeelerError("it updates an observation that is nowhere created")
                yield trace_id, part
        for listing, trace_ids in self._paged.items():
            if _lacks_pages(listing[0], self._pages[listing]):
                gap = Part("gap", {"steps": _UNREAD_PAGES})
                yield from ((trace_id, gap) for trace_id in sorted(trace_ids))

    def _item(self, item: Record, trace_id: str | None) -> Iterator[Keyed]:
        value = item.value
        match "observation" if trace_id and isinstance(value, dict) else shape_of(value):
            case "observation":
                yield from self._observation(item, spelt(value), trace_id)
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

    def _trace(self, item: Record, raw: Json, beside: list[Any]) -> Iterator[Keyed]:
        fields = spelt(raw)
        trace_id = _id(fields, "a trace")
        listed = [*(decoded(fields.pop("observations", None)) or ()), *beside]
        inside = [entry for entry in listed if not isinstance(entry, str)]
        fields["expected"] = [entry for entry in listed if isinstance(entry, str)]
        fields["whole"] = bool(inside)
        fields.pop("scores", None)
        yield trace_id, _part("trace", fields)
        yield from self.split(_within(item, inside, "observations"), trace_id)

    def _observation(self, item: Record, fields: Json, trace_id: str | None) -> Iterator[Keyed]:
        fields["id"] = _id(fields, "an observation")
        if (trace_id := label(fields, "trace_id") or trace_id) is None:
            raise HeelerError("an observation has no trace id")
        children = fields.pop("children", None)
        yield trace_id, _part("observation", fields)
        if isinstance(children, list):
            nested = [{"parentObservationId": fields["id"], **child} for child in children]
            yield from self.split(_within(item, nested, "children"), trace_id)

    def _event(self, item: Record) -> Iterator[Keyed]:
        subject, _, action = item.value["type"].partition("-")
        if subject in _NO_STEPS:
            return
        fields = spelt(decoded_mapping(item.value["body"]))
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
            self._updates.append((item, part))
            return
        self._traces_of[fields["id"]] = trace_id
        yield trace_id, part

    def _wrapped(self, item: Record) -> Iterator[Keyed]:
        """Read a page of the API, an ingestion batch, a session, or a user's own object."""
        value = item.value
        wrapper = unwrap(value, lambda inner: shape_of(inner) is not None)
        if not wrapper.found and [] not in (
            decoded_mapping(value).get("data"),
            decoded_mapping(value).get("batch"),
        ):
            raise HeelerError("it is not a Langfuse trace, observation or ingestion event")
        listing = self._note_page(decoded_mapping(value["meta"])) if "meta" in value else None
        described = Part("wrapper", {} if "batch" in value else wrapper.metadata)
        for path, inner in wrapper.found.items():
            paged = isinstance(inner, list) and shape_of(inner[0]) == "observation"
            for trace_id, part in self.split(_within(item, inner, path)):
                if listing and paged:
                    self._paged[listing].add(trace_id)
                if described.fields:
                    yield trace_id, described
                yield trace_id, part

    def _note_page(self, meta: Json) -> tuple[Any, Any]:
        """Return what the pages of one list have in common."""
        meta = spelt(meta)
        listing = meta.get("total_pages"), meta.get("total_items")
        self._pages[listing].add(meta.get("page") or ("more" if "cursor" in meta else "last"))
        return listing


def _lacks_pages(count: Any, seen: set[Any]) -> bool:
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
            fields[name] = moment(fields[name])
    written = fields.pop("updated_at", None)
    return Part(kind, fields, (update, written.timestamp() if written else 0))
