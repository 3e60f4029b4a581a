"""The changes that a tool makes to the run's own state, such as a cart in a framework's context.

A recording compares the state before and after the tool, and a replay makes the same changes. Only
data is changed. An object that does work, such as a client or a database, is left as it is.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from msgspec import UNSET, Struct

from heeler._capture.recorder import snapshot
from heeler_toolkit._cassettes import values
from heeler_toolkit._cassettes.coverage import is_users

_DEEPEST = 5
"""A value that lies deeper is compared and stored whole."""


class Change(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What happened to one value. With neither ``set`` nor ``append``, it was deleted."""

    path: list[str]
    """The name that the hook gave the state, and then keys or attributes."""
    set: Any = UNSET
    append: list[Any] = []


class _Unstorable(NamedTuple):
    looks: Any
    """Enough of the value to notice that it has changed."""


class _Fields(NamedTuple):
    kind: type
    copies: dict[str, Any]


class Watch:
    """Notices how one object has changed since the watch was made."""

    def __init__(self, name: str, state: Any) -> None:
        self._name = name
        self._state = state
        self._before = _copy(state, depth=0)

    def changes(self) -> tuple[list[Change], list[str]]:
        """Return the changes, and the paths of those that cannot be stored."""
        found = list(_compare([self._name], self._before, self._state))
        lost = [".".join(change.path) for change in found if type(change.set) is _Unstorable]
        return [change for change in found if type(change.set) is not _Unstorable], lost


def _fields_of(value: Any, depth: int) -> dict[str, Any] | None:
    """Return the parts of a value that is compared part by part, or else None."""
    kind = type(value)
    if depth == _DEEPEST:
        return None
    if kind is dict:
        return dict(value) if all(type(key) is str for key in value) else None
    if isinstance(value, dict | list | set | tuple):
        return None
    is_record = values.is_record_type(kind)
    is_own = is_users(kind.__module__) or kind is SimpleNamespace
    # The state itself holds data whatever its class, unless it is a library's client or the like.
    holds_data = (is_record and is_own) if depth else (is_record or is_own)
    if not holds_data:
        return None
    slots = [] if hasattr(value, "__dict__") else values.field_names(kind) or []
    return values.attributes_of(value) | {name: getattr(value, name) for name in slots}


def _copy(value: Any, depth: int) -> Any:
    fields = _fields_of(value, depth)
    if fields is None:
        return _encoded(value)
    return _Fields(type(value), {name: _copy(part, depth + 1) for name, part in fields.items()})


def _encoded(value: Any) -> Any:
    kind = type(value)
    # The state's own client or database is often of a plain class, and must not be replaced.
    if values.is_record_type(kind) or not values.is_plain_class(kind):
        with suppress(values.UnstorableError):
            return values.encode(value)
    if isinstance(value, dict | list | set | tuple):
        return _Unstorable(snapshot(value))
    own = values.attributes_of(value) if is_users(kind.__module__) else {}
    return _Unstorable([id(value), snapshot(own)])


def _compare(path: list[str], before: Any, value: Any) -> Iterator[Change]:
    fields = _fields_of(value, len(path) - 1)
    if fields is not None and type(before) is _Fields and before.kind is type(value):
        yield from (Change([*path, name]) for name in before.copies if name not in fields)
        for name, part in fields.items():
            yield from _compare([*path, name], before.copies.get(name, UNSET), part)
        return
    after = _encoded(value)
    if after == before:
        return
    if type(before) is list and type(after) is list and after[: len(before)] == before:
        yield Change(path, append=after[len(before) :])
    else:
        yield Change(path, set=after)


class Repeater:
    """Makes recorded changes again. The parallel calls of one reply may come in another order now.

    Of two that set the same value, the one that was recorded later has the last word.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._set_by: dict[tuple[Any, ...], int] = {}

    def start_round(self) -> None:
        """Call this at each model call. The calls that follow did not run beside earlier ones."""
        with self._lock:
            self._set_by.clear()

    def repeat(self, changes: list[Change], states: dict[str, Any], position: int) -> None:
        """Make one call's changes. ``position`` is that of the call in the recording."""
        with self._lock:
            for change in changes:
                key = (*(id(states.get(name)) for name in change.path[:1]), *change.path)
                if change.append:
                    _apply(change, states)
                elif self._set_by.get(key, position) <= position:
                    self._set_by[key] = position
                    _apply(change, states)


def _apply(change: Change, states: dict[str, Any]) -> None:
    """Make a change again. It can reach only what a recording would have looked at."""
    holder: Any = None
    fields: dict[str, Any] | None = states
    value: Any = states
    for depth, name in enumerate(change.path):
        if fields is None:
            raise _misfit(change)
        holder = value
        value = fields.get(name, UNSET)
        fields = _fields_of(value, depth)
    if holder is None or change.path[-1].startswith("__"):
        raise _misfit(change)

    name = change.path[-1]
    new = values.decode(change.set)
    if change.append:
        if type(value) is not list:
            raise _misfit(change)
        value += values.decode(change.append)
    elif type(new) is type(value) and isinstance(value, dict | list | set):
        value.clear()  # in place, since the app may hold it under another name
        (value.extend if isinstance(value, list) else value.update)(new)
    elif holder is states:
        raise _misfit(change)
    elif type(holder) is dict and new is UNSET:
        holder.pop(name, None)
    elif type(holder) is dict:
        holder[name] = new
    elif new is not UNSET:
        object.__setattr__(holder, name, new)
    elif value is not UNSET:
        object.__delattr__(holder, name)


def _misfit(change: Change) -> values.UnstorableError:
    return values.UnstorableError(f"it changed {'.'.join(change.path)}, which the run now lacks")
