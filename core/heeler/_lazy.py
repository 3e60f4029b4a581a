"""Modules whose names are imported on first use.

Such a module lists its names once, as ordinary imports in the ``.pyi`` stub beside it. Editors and
type checkers read the stub directly, and ``lazy_names`` reads it when the program runs.
"""

import ast
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def lazy_names(
    module_name: str,
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """Return the ``__getattr__``, ``__dir__`` and ``__all__`` of a module that has a stub."""
    module = sys.modules[module_name]
    stub = pkgutil.get_data(module_name, f"{Path(str(module.__file__)).stem}.pyi")
    homes = {
        alias.name: statement.module
        for statement in ast.parse(stub or b"").body
        if isinstance(statement, ast.ImportFrom) and statement.module
        for alias in statement.names
    }
    names = sorted(homes)

    def import_name(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        value = getattr(import_module(homes[name]), name)
        setattr(module, name, value)
        return value

    return import_name, lambda: names, names
