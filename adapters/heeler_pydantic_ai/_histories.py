"""The JSON of a saved message history: recognising it, ordering it, and cutting it into runs.

A history holds every run of a conversation so far. Newer releases mark each message with its
``run_id``. A dumped ``AgentRunResult`` around the history also says where its last run began.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Unwrapped, as_text, parse_json
from heeler_payloads.values import Json, mapping, time_of

_KINDS = ("request", "response")

_START_KEYS = ("new_message_index", "_new_message_index")
_OUTPUT_TOOL_KEYS = ("output_tool_name", "_output_tool_name", "_result_tool_name")
_FULL_HISTORY_KEY = "conversation_messages"
# The fields of a dumped run result that are bookkeeping, and so stay out of the run's metadata.
NOT_METADATA = (
    *_START_KEYS, *_OUTPUT_TOOL_KEYS, "conversation_run_start", "retries", "run_step",
)  # fmt: skip


class RunRange(NamedTuple):
    """Where one run lies in a history."""

    run_id: str | None
    start: int
    stop: int


class SavedRun(NamedTuple):
    """What one record says of a run."""

    labels: Unwrapped
    """The fields of the user's log around the history."""
    result: Json
    """The run's "output", "error" and "usage", as far as the record has them."""
    messages: Sequence[Json] = ()
    history: Sequence[Json] = ()
    """The messages before the run."""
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


def validated(history: list[Any]) -> list[Json]:
    """Return the history, or raise HeelerError for a message that is not Pydantic AI's."""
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


def read_run_result(
    record: Any, path: str, history: list[Any]
) -> tuple[list[Any] | None, int, Json]:
    """Return the history, where its last run began, and that run's output, error and usage.

    The history is None if the list at ``path`` is only the bookkeeping of another.
    """
    start = 0
    result = {}
    for key in path.split("."):
        if not isinstance(record, dict):
            break
        if error := record.get("error"):
            result["error"] = error
        if "requests" in mapping(record.get("usage")):
            result["usage"] = record["usage"]
        if starts := [record[name] for name in _START_KEYS if name in record]:
            if key in (_FULL_HISTORY_KEY, "conversation_unsaved"):
                return None, 0, {}
            start = int(starts[0] or 0)
            result["output"] = record.get("output", record.get("data"))
            # After compaction this lists every message. One still in the history is an index.
            if full := record.get(_FULL_HISTORY_KEY):
                history = [history[item] if isinstance(item, int) else item for item in full]
                start = int(record.get("conversation_run_start") or 0)
        record = parse_json(record.get(key))
    return history, start, result


def run_ranges(history: list[Json]) -> Iterator[RunRange]:
    """Cut a history at each new ``run_id``. A history with no run ids is a single run."""
    last_index = {message.get("run_id"): index for index, message in enumerate(history)}
    run_id = history[0].get("run_id")
    start = 0
    for index, message in enumerate(history):
        own_id = message.get("run_id")
        is_inside_run = own_id == run_id or (run_id is not None and index < last_index[run_id])
        if is_inside_run or (own_id is None and not has_prompt(message)):
            continue
        # Examples and system prompts that the caller wrote are context, and no run.
        if run_id is not None or any(map(_was_generated, history[start:index])):
            yield RunRange(run_id, start, index)
        run_id = own_id
        start = index
    yield RunRange(run_id, start, len(history))


def deduplicated(messages: Iterable[Json]) -> list[Json]:
    """Drop the messages that were logged twice, and sort the rest if each says when it was made."""
    kept: dict[Hashable, Json] = {}
    for position, message in enumerate(messages):
        timed = any("timestamp" in holder for holder in (message, *message["parts"]))
        kept.setdefault(identity(message) if timed else position, message)
    times = {key: time for key, m in kept.items() if (time := time_of(m.get("timestamp")))}
    order = sorted(times, key=times.__getitem__) if len(times) == len(kept) else kept
    return [kept[key] for key in order]


def identity(message: Json) -> Hashable:
    """Return a key for a message. It is made of times and ids, which survive trimmed content."""
    marks = [(part.get("timestamp"), part.get("tool_call_id")) for part in message["parts"]]
    if message["kind"] == "response":
        marks.append((message.get("timestamp"), message.get("provider_response_id")))
    if message.get("run_id") and any(time for time, _ in marks):
        return as_text([message["run_id"], marks])
    return as_text(message)


def parts_of(messages: Iterable[Json]) -> Iterator[Json]:
    return (part for message in messages for part in message["parts"])


def results_in(messages: Iterable[Json]) -> list[Json]:
    requests = (message for message in messages if message["kind"] == "request")
    return [part for part in parts_of(requests) if part.get("tool_name")]


def has_prompt(message: Json) -> bool:
    return any(part.get("part_kind") == "user-prompt" for part in message["parts"])


def _was_generated(message: Json) -> bool:
    return message["kind"] == "response" and bool(message.get("model_name"))
