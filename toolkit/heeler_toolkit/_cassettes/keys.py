"""The keys in the environment: real ones to mask, and dummies for the clients that need one.

The environment belongs to the whole process, and replays run side by side. So a variable is set
while any replay needs it, and only if the user has not set it.

An agent may choose its provider by which key it finds. So a cassette names the keys that were set
when it was recorded, and its replay gets no others. If it names none, the replay gets them all.
"""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from heeler._capture.patching import Method, patch
from heeler._registry import working_plugins
from heeler._schema.trace import AgentTrace
from heeler_toolkit._cassettes.file import Contents

_NAME_OF_SECRET = re.compile(r"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PAT)$")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s/~.]\S{15,}")
"""A value that is no word or path. To mask the key "ollama" would spoil a model's name."""

_lock = threading.Lock()
_supplied: dict[str, str] = {}
_users: Counter[str] = Counter()


def secrets_in_environment() -> AgentTrace:
    """Return a trace that labels the user's keys, so that they are masked whatever their form."""
    values = [os.environ.get(name, "") for name in os.environ if _NAME_OF_SECRET.search(name)]
    return AgentTrace(None, None, metadata={"secret": list(filter(_RANDOM.fullmatch, values))})


def names_set() -> list[str]:
    """Name the keys that the user has set."""
    return sorted(name for name in _variables_for(set()) if _is_set_by_user(name))


def _is_set_by_user(name: str) -> bool:
    return bool(os.environ.get(name)) and os.environ.get(name) != _supplied.get(name)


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
    _let_dotenv_replace_dummies()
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


@cache
def _let_dotenv_replace_dummies() -> None:
    """``load_dotenv()`` skips a variable that is set, and a judge or a live tool needs the key."""
    with suppress(ImportError, AttributeError):
        patch(import_module("dotenv.main").DotEnv, "set_as_environment_variables", _wrap_load)


def _wrap_load(original: Method) -> Method:
    def load(dotenv: Any) -> Any:
        values = dotenv.dict()
        with _lock:
            for name in _supplied:
                if values.get(name) and not _is_set_by_user(name):
                    os.environ[name] = values[name]
                    _supplied[name] = ""  # it is the user's now, even if it equals the dummy
        return original(dotenv)

    return load
