"""Pickling checks for a process that has not loaded the user's suite."""

import pickle
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from heeler._errors import HeelerError, describe

users_folders: set[Path] = set()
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
    modules = [module for name, module in list(sys.modules.items()) if _is_users(name, module)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_users(name: str, module: ModuleType) -> bool:
    file = Path(getattr(module, "__dict__", {}).get("__file__") or "/")
    depth = name.count(".") + (file.name == "__init__.py")
    return (
        getattr(module, "__dict__", {}).get("__name__") == name
        and depth < len(file.parents)
        and file.parents[depth].resolve() in users_folders
    )
