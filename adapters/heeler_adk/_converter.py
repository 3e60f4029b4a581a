"""Finding the invocations in what Google ADK saves: sessions, evaluation results and bare events.

A session is saved whole each time, so one invocation may be in many files.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from heeler import HeelerError
from heeler.plugin import Record, Run, Sample, Source, unwrap
from heeler_adk._invocations import Invocation, to_run
from heeler_payloads.values import Json, in_snake_case, label, listed, mapping

_EVENT_KEYS = ("content", "actions", "error_code", "output")
_SESSION_LABELS = ("app_name", "user_id")
_EVAL_SET = (
    "it is an ADK eval set, which says what should happen and not what did; give Heeler a saved "
    "session, or the results of `adk eval`"
)


class AdkConverter:
    """Google ADK's sessions and events, with keys in snake case or camel case."""

    def detect(self, sample: Sample) -> float:
        return 0.9 if any(unwrap(value, _is_adk).found for value in sample.values) else 0.0

    def split(self, source: Source) -> Iterator[tuple[str, Invocation]]:
        for file in source.files:
            loose_sessions: dict[str | None, Json] = {}
            for record in file.records():
                for item in record.items():
                    with item.guard():
                        for session in _sessions_in(item, loose_sessions):
                            yield from list(_invocations(session, item.id))
            for session in loose_sessions.values():
                yield from _invocations(session, record.id)

    def join(self, key: str, parts: list[Invocation]) -> Iterator[Run]:
        parts = sorted(parts, key=lambda part: part.session_id or "")
        for _, copies in groupby(parts, lambda part: part.session_id):
            if run := to_run(key, _merged(list(copies))):
                yield run


def _is_adk(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_event, value[:3]))
    keys = in_snake_case(value).keys()
    return _is_event(value) or _is_session(value) or "eval_set_id" in keys


def _is_event(value: Any) -> bool:
    keys = in_snake_case(value).keys()
    return keys >= {"author", "invocation_id"} and not keys.isdisjoint(_EVENT_KEYS)


def _is_session(value: Any) -> bool:
    fields = in_snake_case(value)
    return isinstance(fields.get("events"), list) and (
        fields.keys() >= set(_SESSION_LABELS) or any(map(_is_event, fields["events"][:3]))
    )


def _sessions_in(record: Record, loose_sessions: dict[str | None, Json]) -> list[Json]:
    """Return a record's whole sessions. A lone event is added to ``loose_sessions`` instead."""
    wrapper = unwrap(record.value, _is_adk)
    if not wrapper.found:
        if not (loose_sessions and mapping(record.value).get("error")):
            raise HeelerError("it is neither a session nor an event of Google ADK")
        # The API server ends a stream in this way when the agent raises.
        latest = next(reversed(loose_sessions.values()))
        latest["events"].append({"error_message": record.value["error"]})
    sessions = []
    around = in_snake_case(wrapper.metadata) | in_snake_case(record.value)
    session_id = label(around, "session_id")
    for value in wrapper.found.values():
        if isinstance(value, list):
            sessions.append(around | {"id": session_id, "events": value})
        elif _is_event(value):
            new_session: Json = around | {"id": session_id, "events": []}
            loose_sessions.setdefault(session_id, new_session)["events"].append(value)
        elif _is_session(value):
            sessions.append(in_snake_case(value))
        else:
            sessions += _evaluated_sessions(in_snake_case(value))
    return sessions


def _evaluated_sessions(results: Json) -> list[Json]:
    cases = [in_snake_case(case) for case in listed(results.get("eval_case_results"))]
    if not cases:
        raise HeelerError(_EVAL_SET)
    if not all("session_details" in case for case in cases):
        raise HeelerError("these results of `adk eval` were saved without their sessions")
    return [in_snake_case(c["session_details"]) | {"eval_id": c.get("eval_id")} for c in cases]


def _invocations(session: Json, fallback_id: str) -> Iterator[tuple[str, Invocation]]:
    """Cut a session into invocations, each with its id.

    An event that names none, as one added by hand may not, goes with the event before it.
    """
    labels = {key: session[key] for key in (*_SESSION_LABELS, "eval_id") if session.get(key)}
    events: list[Json] = []
    invocations: dict[str, Invocation] = {}
    key = fallback_id
    for number, raw in enumerate(session["events"], 1):
        if not isinstance(raw, dict):
            raise HeelerError(f"event {number} of the session is not an object")
        event = in_snake_case(raw)
        key = label(event, "invocation_id") or key
        if key not in invocations:
            is_cut = not events and "last_update_time" in session and event.get("author") != "user"
            invocations[key] = Invocation(label(session, "id"), labels, list(events), [], is_cut)
        invocations[key].events.append(event)
        events.append(event)
    yield from invocations.items()


def _merged(copies: list[Invocation]) -> Invocation:
    """Merge the copies of an invocation, each of which may have only some of its events.

    When an invocation resumes, the API server returns only its new events.
    """
    if len(copies) == 1:
        return copies[0]
    events = {
        (event.get("id") or place, bool(event.get("partial"))): event
        for copy in copies
        for place, event in enumerate(copy.events)
    }
    in_order = sorted(events.values(), key=lambda event: event.get("timestamp", 0))
    fullest = max(copies, key=lambda copy: (not copy.lacks_start, len(copy.earlier)))
    return fullest._replace(events=in_order)
