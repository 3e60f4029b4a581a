"""Pickling checks for a process that has not loaded the user's suite."""

import pickle
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from heeler._errors import HeelerError, describe

user_folders: set[Path] = set()
"""Where suites and plugins were loaded from. Another machine has none of the modules there."""


def pack(value: Any) -> bytes:
    """Pickle a value, with the code of the user's own checks where cloudpickle is installed."""
    try:
        cloudpickle = import_module("cloudpickle")
    except ImportError:
        cloudpickle = None
    try:
        return _with_code(cloudpickle, value) if cloudpickle else pickle.dumps(value)
    except Exception as error:
        advice = "" if cloudpickle else "; installing cloudpickle may help"
        problem = f"the checks cannot be sent to another process: {describe(error)}{advice}"
        raise HeelerError(problem) from None


def _with_code(cloudpickle: ModuleType, value: Any) -> bytes:
    modules = [
        module for name, module in list(sys.modules.items()) if _is_user_module(name, module)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_user_module(name: str, module: ModuleType) -> bool:
    """Say whether a module was loaded from the folder of a suite or a plugin.

    A module that is registered under a name other than its own does not count, since it cannot be
    pickled by value.
    """
    folder = import_folder_of(name, module)
    has_own_name = getattr(module, "__dict__", {}).get("__name__") == name
    return has_own_name and folder is not None and folder.resolve() in user_folders


def import_folder_of(name: str, module: ModuleType) -> Path | None:
    """Return the entry of ``sys.path`` in which a module was found, if it has a file."""
    # getattr() would make a lazy module import itself.
    file = Path(getattr(module, "__dict__", {}).get("__file__") or "/")
    depth = name.count(".")
    if file.name == "__init__.py":
        depth += 1
    return file.parents[depth] if depth < len(file.parents) else None
