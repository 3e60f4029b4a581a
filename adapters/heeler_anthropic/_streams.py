"""The events of a streamed reply, put together into the response that they spell out."""

from typing import Any

from heeler import HeelerError
from heeler.plugin import parse_json
from heeler_anthropic._blocks import Json, text_at

CUT_OFF = "heeler.cut_off"
"""Marks a response whose stream is not all there."""

_EVENTS = (
    "message_start", "message_delta", "message_stop", "content_block_start", "content_block_delta",
    "content_block_stop",
)  # fmt: skip
# A keep-alive, and the events by which the SDK's stream helper repeats each delta.
_ECHOES = ("ping", "text", "input_json", "citation", "thinking", "signature", "compaction")
_APPENDED = {
    "text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json",
}  # fmt: skip


def is_event(value: Any) -> bool:
    return text_at(value, "type") in _EVENTS


def is_echo(value: Any) -> bool:
    return text_at(value, "type") in _ECHOES


def events_in(value: Any) -> list[Any]:
    """Return a whole stream's events, from a list or from the text that the server sent."""
    if isinstance(value, str) and value.lstrip().startswith(("event: message_start", "data: {")):
        lines = (line for line in value.split("\n") if line.startswith("data:"))
        value = [parse_json(line.removeprefix("data:")) for line in lines]
    return value if isinstance(value, list) and value and is_event(value[0]) else []


class Stream:
    """One reply, as far as it has come."""

    def __init__(self) -> None:
        self._message: Json = {"role": "assistant", "stop_reason": None, "usage": {}}
        self._blocks: dict[Any, Json] = {}
        self._pieces: dict[tuple[Any, str], list[str]] = {}
        self._started = False

    def add(self, event: Any) -> None:
        kind = text_at(event, "type")
        if kind == "message_start":
            self._started = True
            self._message |= event["message"] | {"usage": event["message"].get("usage") or {}}
            self._blocks = dict(enumerate(self._message.get("content") or ()))
        elif kind == "content_block_start":
            self._blocks[event.get("index")] = dict(event["content_block"])
        elif kind == "content_block_delta":
            self._add_delta(event.get("index"), event["delta"])
        elif kind == "message_delta":
            self._message |= event["delta"]
            # The counts are running totals, and are not to be added up.
            counts = (event.get("usage") or {}).items()
            self._message["usage"] |= {key: count for key, count in counts if count is not None}
        elif kind == "error":
            self._message["error"] = event.get("error") or "the stream failed"
        elif not (is_event(event) or is_echo(event)):
            raise HeelerError(f"a stream has an event of the unknown type {kind!r}")

    def response(self) -> Json:
        for (index, key), pieces in self._pieces.items():
            block, whole = self._blocks[index], "".join(pieces)
            if key != "partial_json":
                block[key] = (block.get(key) or "") + whole
            elif whole:
                block["input"] = parse_json(whole)
        response: Json = self._message | {"content": list(self._blocks.values())}
        if not (self._started and response["stop_reason"]):
            response["usage"].pop("output_tokens", None)  # until the end, it is a placeholder
            response[CUT_OFF] = True
        return response

    def _add_delta(self, index: Any, delta: Json) -> None:
        if index not in self._blocks:
            raise HeelerError("a stream has a delta for a block that never started")
        if key := _APPENDED.get(text_at(delta, "type") or ""):
            self._pieces.setdefault((index, key), []).append(str(delta.get(key) or ""))
        elif delta.get("type") == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta.get("citation")]


def response_of(events: list[Any]) -> Json:
    if sum(text_at(event, "type") == "message_start" for event in events) > 1:
        raise HeelerError("it holds the events of several replies; keep one stream per record")
    stream = Stream()
    for event in events:
        stream.add(event)
    return stream.response()
