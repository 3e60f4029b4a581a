"""Running the user's own code: a suite's ``evals()``, and plugin modules with scorers.

Each may import the modules that lie beside it, even if another suite has modules of the same names.
Whatever it raises, ``sys.exit(0)`` included, becomes an error that names its file and line.
"""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from heeler._errors import HeelerError, describe
from heeler._fork_guard import ForkGuard
from heeler_toolkit._inputs.packing import import_folder_of, user_folders
from heeler_toolkit._suites.case import EvalRun, TestCase


def python_cases(path: Path) -> list[TestCase | EvalRun]:
    """Return what a file's ``evals()`` gives. It may be async, and may yield."""
    with _running_user_code(str(path), path.parent, path):
        module = _run_file(path)
        evals = getattr(module, "evals", None)
        if not callable(evals):
            raise HeelerError("it has no evals() function")
        returned = evals()
        if hasattr(returned, "__await__"):
            import asyncio

            returned = asyncio.run(returned)
        items = list(returned) if isinstance(returned, Iterable) else [returned]
    for item in items:
        if not isinstance(item, TestCase | EvalRun):
            found = type(item).__name__
            raise HeelerError(f"{path}: evals() must return EvalRuns or TestCases, not {found}")
    if not items:
        raise HeelerError(f"{path}: evals() returned no cases")
    return items


def import_user_module(name: str, root: Path, role: str = "plugin") -> ModuleType:
    """Import a module by its name, from ``root`` too, or by the path of its file."""
    if not name.endswith(".py"):
        with _running_user_code(f"{role} {name}", root):
            return importlib.import_module(name)
    path = root / name
    with _running_user_code(name, path.parent, path):
        return _run_file(path)


def _run_file(path: Path) -> ModuleType:
    # The name must not shadow a real module, yet dataclasses need the module to be registered.
    name = f"heeler_suite_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise HeelerError("no such file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


@contextmanager
def _running_user_code(label: str, folder: Path, path: Path | None = None) -> Iterator[None]:
    """Let code import its neighbours, and turn whatever it raises into one clear message."""
    _put_first_on_path(folder.resolve())
    try:
        with ForkGuard():
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit(0) must not pass the build
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{label}:{lines[-1]}" if lines else label
        cause = str(error) if isinstance(error, HeelerError) else describe(error)
        raise HeelerError(f"{where}: {cause}") from error


def _put_first_on_path(folder: Path) -> None:
    """Put a folder first on the path, and forget another suite's modules of the same names."""
    first = list(dict.fromkeys([str(folder), str(Path.cwd())]))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    neighbours = {path.stem for path in folder.glob("*")}
    for name in [name for name in sys.modules if name.partition(".")[0] in neighbours]:
        if import_folder_of(name, sys.modules[name]) in user_folders - {folder}:
            del sys.modules[name]
    user_folders.add(folder)
