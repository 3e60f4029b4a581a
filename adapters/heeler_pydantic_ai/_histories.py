"""WRITE THIS DOCSTRING."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Unwrapped, as_text, parse_json
from heeler_payloads.values import Json, mapping

# FORMER MODULE _histories: The JSON of a message history: recognising it, ordering it, and cutting it into runs.

_KINDS = ("request", "response")


class Stretch(NamedTuple):
    """Where one run lies in a history."""

    run_id: str | None
    start: int
    stop: int


class Saved(NamedTuple):
    """What one record says of a run."""

    labels: Unwrapped
    result: Json
    own: Sequence[Json] = ()
    history: Sequence[Json] = ()
    following: Sequence[Json] = ()
    """The first message of the next run."""
    is_last: bool = False


def is_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("kind") in _KINDS
        and isinstance(parts := value.get("parts"), list)
        and all(isinstance(part, dict) for part in parts)
        and (not parts or any("part_kind" in part for part in parts))
    )


def is_history(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value[:8]))


def checked(history: list[Any]) -> list[Json]:
    for number, message in enumerate(history, 1):
        if not is_message(message):
            raise HeelerError(
                f"message {number} is not Pydantic AI's: a request or a response, with parts"
            )
        for part in message["parts"]:
            of_a_tool = str(part.get("part_kind")).endswith(("tool-call", "tool-return"))
            if of_a_tool and not isinstance(part.get("tool_name"), str):
                raise HeelerError(f"message {number} has a {part['part_kind']} with no tool_name")
    return history


def moment(text: Any) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def identity(message: Json) -> Hashable:
    """Know a message of a run by its times and ids, which survive a trimming of its content."""
    marks = [(part.get("timestamp"), part.get("tool_call_id")) for part in message["parts"]]
    if message["kind"] == "response":
        marks.append((message.get("timestamp"), message.get("provider_response_id")))
    if message.get("run_id") and any(time for time, _ in marks):
        return as_text([message["run_id"], marks])
    return as_text(message)


def once_each(messages: Iterable[Json]) -> list[Json]:
    """Drop the messages that were logged twice, and sort the rest if each says when it was made."""
    kept: dict[Hashable, Json] = {}
    for position, message in enumerate(messages):
        timed = any("timestamp" in holder for holder in (message, *message["parts"]))
        kept.setdefault(identity(message) if timed else position, message)
    times = {key: time for key, m in kept.items() if (time := moment(m.get("timestamp")))}
    order = sorted(times, key=times.__getitem__) if len(times) == len(kept) else kept
    return [kept[key] for key in order]


def stretches(history: list[Json]) -> Iterator[Stretch]:
    """Cut a history at each new ``run_id``. One that has none is a single run."""
    last = {message.get("run_id"): index for index, message in enumerate(history)}
    run_id, start = history[0].get("run_id"), 0
    for index, message in enumerate(history):
        own = message.get("run_id")
        goes_on = own == run_id or (run_id is not None and index < last[run_id])
        if goes_on or (own is None and not has_prompt(message)):
            continue
        # Examples and system prompts that the caller wrote are context, and no run.
        if run_id is not None or any(map(_was_generated, history[start:index])):
            yield Stretch(run_id, start, index)
        run_id, start = own, index
    yield Stretch(run_id, start, len(history))


def parts_of(messages: Iterable[Json]) -> Iterator[Json]:
    return (part for message in messages for part in message["parts"])


def results_in(messages: Iterable[Json]) -> list[Json]:
    requests = (message for message in messages if message["kind"] == "request")
    return [part for part in parts_of(requests) if part.get("tool_name")]


def has_prompt(message: Json) -> bool:
    return any(part.get("part_kind") == "user-prompt" for part in message["parts"])


def _was_generated(message: Json) -> bool:
    return message["kind"] == "response" and bool(message.get("model_name"))


# FORMER MODULE _results: What a dumped ``AgentRunResult``, or a user's log object, says beside its messages.

_START_KEYS = ("new_message_index", "_new_message_index")
_OUTPUT_TOOL_KEYS = ("output_tool_name", "_output_tool_name", "_result_tool_name")
_FULL = "conversation_messages"
NOT_METADATA = (
    *_START_KEYS, *_OUTPUT_TOOL_KEYS, "conversation_run_start", "retries", "run_step",
)  # fmt: skip


def read_result(record: Any, path: str, history: list[Any]) -> tuple[list[Any] | None, int, Json]:
    """Return the history, where its last run began, and that run's output, error and usage.

    The history is None if the list at ``path`` is only the bookkeeping of another.
    """
    start, result = 0, {}
    for key in path.split("."):
        if not isinstance(record, dict):
            break
        if error := record.get("error"):
            result["error"] = error
        if "requests" in mapping(record.get("usage")):
            result["usage"] = record["usage"]
        if starts := [record[name] for name in _START_KEYS if name in record]:
            if key in (_FULL, "conversation_unsaved"):
                return None, 0, {}
            start = int(starts[0] or 0)
            result["output"] = record.get("output", record.get("data"))
            if full := record.get(_FULL):  # compaction has taken messages out of the history
                history = [history[item] if isinstance(item, int) else item for item in full]
                start = int(record.get("conversation_run_start") or 0)
        record = parse_json(record.get(key))
    return history, start, result


def deferred_calls(output: Any) -> list[Json] | None:
    """Return the calls that wait, if a run's output is a ``DeferredToolRequests``."""
    match output:
        case {"calls": list(external), "approvals": list(unapproved)}:
            calls = external + unapproved
        case {"tool_calls": list(calls), "tool_defs": dict()}:  # before version 1
            pass
        case _:
            return None
    are_calls = all(isinstance(call, dict) and "tool_name" in call for call in calls)
    return calls if calls and are_calls else None
