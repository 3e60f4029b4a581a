"""Finding a conversation, and the state around it, in one saved record.

A record may be a list of messages, a graph's state or snapshot, or an AgentExecutor's result, at
any depth in the user's own wrapper. If it has more messages than make one conversation, they are
reported as unread, so that the run is not taken for whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from heeler import HeelerError
from heeler.plugin import SESSION_KEYS, parse_json, unwrap
from heeler_payloads.langchain import arguments_of, fields_of
from heeler_payloads.langgraph import STOPPED
from heeler_payloads.values import Json, listed, mapping

_STEP_KEYS = ("intermediate_steps", "intermediateSteps")
_UNPARSED_TOOL = "_Exception"  # the tool that an AgentExecutor calls when it cannot parse a reply
_SNAPSHOT_FIELDS = (
    "values", "next", "config", "metadata", "created_at", "parent_config", "tasks", "interrupts",
)  # fmt: skip
# A checkpoint has copies of its messages under these keys.
_KEYS_WITH_COPIES = (
    "tasks",
    "writes",
    "pending_writes",
    "__pregel_tasks",
    "__start__",
    *_STEP_KEYS,
)
_SPAN_KEYS = {"run_type", "span_id", "spanId", "spans", "observations", "parent_ids"}
_DEPTH = 3
_SAMPLED_ITEMS = 50


@dataclass
class SavedRun:
    """A conversation as it was saved, with its messages not yet read."""

    messages: list[Any] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    """The fields beside the messages, and those of every object around them."""
    metadata: Json = field(default_factory=dict)
    run_id: str | None = None
    session_id: str | None = None
    earlier: int = 0
    """How many of the messages are from earlier runs."""
    unread: str | None = None
    """Why the record may have steps that are not among the messages."""


def find_saved(record: Any) -> SavedRun | None:
    """Return the conversation of a record, or None if it has none of its own."""
    wrapped = unwrap(record, _has_messages)
    found = {path: value for path, value in wrapped.found.items() if not _is_copy(path)}
    if not found and not is_snapshot(mapping(record)):
        return None
    saved = SavedRun(metadata=wrapped.metadata, run_id=wrapped.run_id)
    path = max(found, key=lambda path: _rank(path, found[path]), default="")
    for holder in _objects_on_path(record, path):
        saved.state |= holder
    main = mapping(found.get(path))
    if is_executor_result(main):
        history = listed(saved.state.get("chat_history"))
        saved.messages = [*history, *_executor_messages(main)]
        saved.earlier = len(history)
    elif found:
        lists = {
            path: value if isinstance(value, list) else [value] for path, value in found.items()
        }
        saved.messages, saved.unread = _one_conversation(lists, path)
    if nested := lists_of_records(record):
        saved.unread = f"the record has more messages under {next(iter(nested))!r}"
    saved.session_id = wrapped.session_id or session_in(saved.state)
    return saved


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and fields_of(value) is not None


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def named_snapshot(value: Any) -> Any:
    """Give a StateSnapshot its field names back. It is a named tuple, so JSON has it as a list."""
    match value:
        case [dict(), list(), {"configurable": _}, _, _, _, list(), *_]:
            return dict(zip(_SNAPSHOT_FIELDS, value, strict=False))
    return value


def is_snapshot(state: Json) -> bool:
    return "channel_values" in state or ("values" in state and "next" in state)


def is_span(value: object) -> bool:
    """Recognise a span or a callback's event. It often holds messages, but is only one step."""
    fields = mapping(value)
    return not _SPAN_KEYS.isdisjoint(fields) or str(fields.get("event")).startswith("on_")


def is_executor_result(value: Any) -> bool:
    """Recognise an AgentExecutor's result. A graph's state may have its keys, but has messages."""
    return (
        isinstance(value, dict)
        and any(isinstance(value.get(key), list) for key in _STEP_KEYS)
        and ("input" in value or "output" in value)
        and not value.get("messages")
    )


def contains(value: Any, wanted: Callable[[Any], bool], depth: int = _DEPTH) -> bool:
    """Say whether a wanted value is in a record, or among the first items of its lists."""

    def is_or_holds_wanted(item: Any) -> bool:
        inner = listed(item)[:_SAMPLED_ITEMS] if depth else ()
        return wanted(item) or any(contains(each, wanted, depth - 1) for each in inner)

    return bool(unwrap(value, is_or_holds_wanted).found)


def lists_of_records(record: Any) -> Json:
    """Return the lists, by path, whose items have conversations of their own."""

    def wanted(value: Any) -> bool:
        return isinstance(value, list) and (
            is_conversation(value) or contains(value, _has_messages)
        )

    found = unwrap(record, lambda value: wanted(value) or is_executor_result(value)).found
    return {
        path: value
        for path, value in found.items()
        if isinstance(value, list) and not (is_conversation(value) or _is_copy(path))
    }


def session_in(state: Json) -> str | None:
    config = mapping(mapping(state.get("config")).get("configurable"))
    places = (state, config, mapping(state.get("checkpoint")), mapping(state.get("metadata")))
    ids = (place.get(key) for place in places for key in SESSION_KEYS)
    return next((str(found) for found in ids if isinstance(found, str | int)), None)


def saved_role(message: Any) -> Any:
    return mapping(fields_of(message)).get("role")


def saved_id(message: Any) -> Any:
    return mapping(fields_of(message)).get("id")


def message_key(message: Any) -> tuple[Any, ...]:
    """Return what is the same in every copy of a message. The id is not, as a copy may lack it."""
    fields = fields_of(message) or {"content": message}
    calls = [mapping(call).get("id") for call in listed(fields.get("tool_calls"))]
    return fields.get("role"), str(fields.get("content")), str(calls), fields.get("tool_call_id")


def _has_messages(value: Any) -> bool:
    return is_conversation(value) or is_message(value) or is_executor_result(value)


def _is_copy(path: str) -> bool:
    return any(key in _KEYS_WITH_COPIES for key in path.split("."))


def _rank(path: str, value: Any) -> tuple[bool, bool, int]:
    """Rank a record's conversations: an executor's result, then "messages", then the longest."""
    return is_executor_result(value), path.endswith("messages"), len(listed(value))


def _objects_on_path(record: Any, path: str) -> Iterator[Json]:
    """Yield each object on the way to a dotted path, in which a key may have dots too."""
    while isinstance(record, dict) and not is_message(record):
        yield record
        key = next((key for key in record if f"{path}.".startswith(f"{key}.")), None)
        if key is None:
            return
        record = parse_json(record[key])
        path = path[len(key) + 1 :]


def _one_conversation(lists: dict[str, list[Any]], main: str) -> tuple[list[Any], str | None]:
    """Return the one conversation in several lists, and why any of them was left unread.

    A record may repeat part of its conversation, or keep the prompt and the reply apart.
    """
    if len(lists) == 1:
        return lists[main], None
    known = {path: set(map(message_key, messages)) for path, messages in lists.items()}
    if supersets := [path for path in lists if known[path] > known[main]]:
        main = max(supersets, key=lambda path: len(known[path]))
    others = [path for path in lists if not known[path] <= known[main]]
    if not others:
        return lists[main], None
    if len(others) == 1:
        for prompt, reply in ((lists[main], lists[others[0]]), (lists[others[0]], lists[main])):
            if saved_role(prompt[-1]) != "assistant" and saved_role(reply[0]) == "assistant":
                return [*prompt, *reply], None
    if not main.endswith("messages"):
        raise HeelerError(
            f"it holds several conversations ({', '.join(lists)}); keep one per record"
        )
    return lists[main], f"the record has other messages under {others[0]!r}"


def _executor_messages(result: Json) -> list[Any]:
    """Rewrite an AgentExecutor's input, ``intermediate_steps`` and output as messages."""
    messages: list[Any] = []
    if isinstance(result.get("input"), str):
        messages.append({"role": "user", "content": result["input"]})
    reply = None
    for step in (step for key in _STEP_KEYS for step in listed(result.get(key))):
        action, observation = _read_step(step)
        call_id = action.get("tool_call_id") or action.get("toolCallId")
        logged = listed(action.get("message_log") or action.get("messageLog"))
        # Each of a reply's parallel calls is a step, with its own copy of the reply.
        if not (logged and fields_of(logged[-1])):
            messages.append(_message_with_call(action, call_id))
        elif logged[-1] != reply or not call_id:
            reply = logged[-1]
            messages.append(reply)
        is_unknown_tool = " is not a valid tool" in str(observation)[:200]
        failed = is_unknown_tool or action["tool"] == _UNPARSED_TOOL
        answer = {"role": "tool", "content": observation, "tool_call_id": call_id}
        messages.append(answer | {"status": "error" if failed else None})
    output = result.get("output")
    if output is not None and not str(output).startswith(STOPPED):
        messages.append({"role": "assistant", "content": output})
    return messages


def _read_step(step: Any) -> tuple[Json, Any]:
    match step:
        case [action, observation] | {"action": action, "observation": observation}:
            fields = arguments_of(action)
            if isinstance(mapping(fields).get("tool"), str):
                return fields, observation
    raise HeelerError(
        "an intermediate step is not an action and its observation; save the result with "
        "langchain_core.load.dumpd"
    )


def _message_with_call(action: Json, call_id: Any) -> Json:
    arguments = action.get("tool_input", action.get("toolInput"))
    call = {"name": action["tool"], "args": arguments, "id": call_id}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
