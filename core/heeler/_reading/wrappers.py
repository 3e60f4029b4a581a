"""Finding a format's own values inside whatever a user's log wraps them in.

A log line such as ``{"session_id": "s1", "payload": {"messages": [...]}}`` holds a conversation two
levels down. The fields around it become the run's metadata.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from heeler._json import parse_json

_DEPTH = 3
SESSION_KEYS = ("session_id", "conversation_id", "thread_id")
_RUN_KEYS = ("trace_id", "run_id", "id")
# A dataset keeps the right answer under such a key. It is no record of what the agent did.
_REFERENCE_KEY = re.compile(r"expected|ideal|reference|gold|ground_?truth|target|label", re.I)


class Unwrapped(NamedTuple):
    found: dict[str, Any]
    """The wanted values, by dotted path. The record itself has the path ""."""
    metadata: dict[str, Any]
    """The record's ``metadata``, its scalar fields, and those beside a wanted value."""

    @property
    def run_id(self) -> str | None:
        return self._first(_RUN_KEYS)

    @property
    def session_id(self) -> str | None:
        return self._first(SESSION_KEYS)

    def _first(self, keys: tuple[str, ...]) -> str | None:
        values = (self.metadata.get(key) for key in keys)
        return next((str(v) for v in values if isinstance(v, str | int) and v != ""), None)


def unwrap(record: Any, wanted: Callable[[Any], bool]) -> Unwrapped:
    """Search a record's objects, and its strings of JSON, under any key."""
    if wanted(record):
        return Unwrapped({"": record}, {})
    result = Unwrapped({}, {})
    if isinstance(record, dict):
        _search(record, wanted, "", result)
    return result


def _search(
    holder: dict[str, Any], wanted: Callable[[Any], bool], prefix: str, result: Unwrapped
) -> None:
    """Add to ``result`` what one object holds, and its scalars too if anything was found."""
    found_earlier = len(result.found)
    scalars = {}
    for key, recorded in holder.items():
        value = None if _REFERENCE_KEY.match(key) else parse_json(recorded)
        if value and wanted(value):
            result.found[prefix + key] = value
            continue
        before = len(result.found)
        if isinstance(value, dict) and prefix.count(".") + 1 < _DEPTH:
            _search(value, wanted, f"{prefix}{key}.", result)
        if isinstance(recorded, str | int | float) and len(result.found) == before:
            scalars[key] = recorded
    if len(result.found) > found_earlier:
        own = holder.get("metadata")
        result.metadata.update((own if isinstance(own, dict) else {}) | scalars)
