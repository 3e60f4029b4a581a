"""Dummy keys, for the clients that will not start without one.

The environment belongs to the whole process, and replays run side by side. So a variable is set
while any replay needs it, and only if the user has not set it.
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


def supply(cassettes: Iterable[Contents]) -> list[str]:
    """Set what the hooks say that clients need, and return the names for ``withdraw``."""
    return supply_for({address for each in cassettes for address in addresses_in(each)})


def addresses_in(cassette: Contents) -> set[str]:
    return {entry.model for entry in cassette.all_calls() if entry.model}


def supply_for(addresses: set[str]) -> list[str]:
    wanted: dict[str, str] = {}
    with _lock:
        for hook in working_plugins("hooks").values():
            if hasattr(hook, "replay_environment"):
                wanted |= hook.replay_environment(addresses)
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
