"""Dummy keys, for the clients that will not start without one.

The environment belongs to the whole process, and replays run side by side. So a variable is set
while any replay needs it, and only if the user has not set it.

An agent may choose its provider by which key it finds. So a cassette names the keys that were set
when it was recorded, and its replay gets no others. If it names none, the replay gets them all.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterable

from heeler._registry import working_plugins
from heeler_toolkit._cassettes.file import Contents

_lock = threading.Lock()
_supplied: dict[str, str] = {}
_users: Counter[str] = Counter()


def names_set() -> list[str]:
    """Name the keys that the user has set."""
    return sorted(name for name in _variables_for(set()) if _is_set_by_user(name))


def _is_set_by_user(name: str) -> bool:
    return bool(os.environ.get(name)) and name not in _supplied


def _variables_for(addresses: set[str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for hook in working_plugins("hooks").values():
        if hasattr(hook, "replay_environment"):
            variables |= hook.replay_environment(addresses)
    return variables


def needed_by(cassette: Contents) -> dict[str, str]:
    """Return what the hooks say that clients need for a replay, less the keys that were unset."""
    needed = _variables_for({entry.model for entry in cassette.all_calls() if entry.model})
    unset = _variables_for(set()).keys() - cassette.had_set if cassette.had_set else set()
    return {name: value for name, value in needed.items() if name not in unset}


def supply(cassettes: Iterable[Contents]) -> list[str]:
    """Set what the cassettes' clients need, and return the names for ``withdraw``."""
    return supply_all(map(needed_by, cassettes))


def supply_all(needs: Iterable[dict[str, str]]) -> list[str]:
    wanted = {name: value for needed in needs for name, value in needed.items()}
    wanted = wanted or _variables_for(set())  # an agent is imported even if its cassette is absent
    with _lock:
        # CI gives a pull request from a fork each secret as an empty variable.
        for name in wanted:
            if not os.environ.get(name):
                os.environ[name] = _supplied[name] = wanted[name]
        names = list(_supplied)
        _users.update(names)
    return names


def withdraw(names: Iterable[str]) -> None:
    with _lock:
        for name in names:
            _users[name] -= 1
            if not _users[name] and os.environ.get(name) == _supplied.pop(name):
                del os.environ[name]
