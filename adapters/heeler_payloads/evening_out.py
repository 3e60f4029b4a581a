"""Taking out of a request what differs between two runs that ask a model the same thing.

Call ids become "call 1", "call 2" and so on, parallel results are put in the order of their calls,
and bookkeeping is left out. Only a conversation's own structure is touched. Arguments and results
are the user's data, in which an ``id`` counts.
"""

from collections import deque
from copy import copy
from itertools import groupby
from typing import Any, NamedTuple, Self

from heeler.plugin import as_text
from heeler_payloads.model_calls import PROMPT_KEYS
from heeler_payloads.values import Json, first, label, listed

_BOOKKEEPING = (
    "client_metadata", "labels", "metadata", "prompt_cache_key", "requestMetadata",
    "safety_identifier", "user",
)  # fmt: skip
_PART_LISTS = ("content", "parts")
# Gemini and Bedrock keep a call's or a result's fields under one of these keys.
_CALL_HOLDERS = ("functionCall", "function_call", "toolUse", "toolCall")
_RESULT_HOLDERS = ("functionResponse", "function_response", "toolResult", "toolResponse")
_CALL_IDS = ("call_id", "toolUseId", "id")
_RESULT_IDS = ("tool_call_id", "tool_use_id", *_CALL_IDS)

_Rank = tuple[int, str]


class _Prompt(NamedTuple):
    """A prompt that has been evened out, for a later one that goes on from it."""

    text: str
    """Its JSON, with a comma in place of the closing bracket."""
    evened: list[Any]
    conversation: "_Conversation"


_latest: deque[_Prompt] = deque(maxlen=8)


def evened_out(request: Json) -> Json:
    """Return a request in the form by which it is matched. Parts of it may be shared."""
    evened = {key: value for key, value in request.items() if key not in _BOOKKEEPING}
    for key in PROMPT_KEYS:
        if isinstance(request.get(key), list):
            evened[key] = _evened_prompt(request[key])
    if isinstance(request.get("tools"), list):
        evened["tools"] = list(map(_without_credentials, request["tools"]))
    return evened


def _evened_prompt(entries: list[Any]) -> list[Any]:
    """Even out only what is new, since each request of a long run repeats the one before."""
    text = as_text(entries)
    conversation = _Conversation()
    evened: list[Any] = []
    for earlier in _latest.copy():  # another thread may add one
        # One more result might belong before those with which the earlier prompt ends.
        if text.startswith(earlier.text) and not _is_result(entries[len(earlier.evened)]):
            conversation = earlier.conversation.branch()
            evened = earlier.evened
            break
    evened = evened + conversation.evened(entries[len(evened) :])
    _latest.appendleft(_Prompt(f"{text[:-1]},", evened, conversation))
    return evened


def _without_credentials(tool: Any) -> Any:
    """Leave out what the provider is to send to a hosted MCP server, which may have any name."""
    if not isinstance(tool, dict) or tool.get("type") not in ("mcp", "mcp_server"):
        return tool
    return {key: value for key, value in tool.items() if key not in ("authorization", "headers")}


class _Conversation:
    """Numbers the calls of one request as it meets them.

    A result whose call is not in the request keeps its id, which is all that says what it answers.
    That happens where the provider keeps the history, and the id is then the one in its reply.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._calls = 0

    def branch(self) -> Self:
        """Return a copy that goes on numbering from here."""
        other = copy(self)
        other._numbers = dict(self._numbers)
        return other

    def evened(self, entries: list[Any]) -> list[Any]:
        """Even out a list of messages or items, or the parts of one message."""
        evened: list[Any] = []
        for are_results, group in groupby(entries, _is_result):
            run = list(group)
            if are_results and len(run) > 1:
                run.sort(key=self._rank)
            evened += map(self._entry, run)
        return evened

    def _entry(self, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        entry = dict(entry)
        entry.pop("cache_control", None)  # clients move it to whichever part is the last
        kind = label(entry, "type") or ""
        if "call_id" in entry or kind in ("message", "reasoning") or "role" in entry:
            entry.pop("id", None)  # the id of an item, which some frameworks make up
        if holder := _holder_in(entry, _RESULT_HOLDERS):
            return entry | {holder: self._result(entry[holder])}
        if _has_results_fields(entry):
            return self._result(entry)
        if holder := _holder_in(entry, _CALL_HOLDERS):
            entry[holder] = self._call(entry[holder])
        elif "call_id" in entry or kind.endswith("tool_use"):
            return self._call(entry)
        if isinstance(entry.get("tool_calls"), list):
            entry["tool_calls"] = list(map(self._call, entry["tool_calls"]))
        for key in _PART_LISTS:
            if isinstance(entry.get(key), list):
                entry[key] = self.evened(entry[key])
        return entry

    def _call(self, call: Any) -> Any:
        key = _key_of_id(call, _CALL_IDS)
        if key is None:
            return call
        self._calls += 1
        self._numbers[str(call[key])] = self._calls  # some servers use the same ids in every reply
        return call | {key: f"call {self._calls}"}

    def _result(self, result: Json) -> Json:
        key = _key_of_id(result, _RESULT_IDS)
        if key is None or str(result[key]) not in self._numbers:
            return result
        return result | {key: f"call {self._numbers[str(result[key])]}"}

    def _rank(self, result: Json) -> _Rank:
        """Say where a result belongs. Without ids, those of one tool must keep their order."""
        if holder := _holder_in(result, _RESULT_HOLDERS):
            result = result[holder]
        elif not _has_results_fields(result):
            return min(map(self._rank, _parts_of(result)))
        call_id = label(result, *_RESULT_IDS)
        name = label(result, "tool_name", "name")
        return self._numbers.get(call_id or "", 0), call_id or name or ""


def _is_result(entry: Any) -> bool:
    """Recognise a result, or a message that has nothing but results."""
    if not isinstance(entry, dict):
        return False
    if _has_results_fields(entry) or _holder_in(entry, _RESULT_HOLDERS):
        return True
    parts = _parts_of(entry)
    return bool(parts) and all(map(_is_result, parts))


def _has_results_fields(entry: Json) -> bool:
    is_item = "call_id" in entry and str(entry.get("type")).endswith(("_output", "_result"))
    is_message = entry.get("role") == "tool" and "parts" not in entry
    return is_item or is_message or "tool_use_id" in entry


def _parts_of(entry: Json) -> list[Any]:
    return listed(first(entry, *_PART_LISTS))


def _holder_in(entry: Json, keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in entry and isinstance(entry[key], dict):
            return key
    return None


def _key_of_id(fields: Any, keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if label(fields, key):
            return key
    return None
