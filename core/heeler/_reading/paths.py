"""Turning files, folders and globs into a list of files.

The order is the same on every machine. Hidden files in a folder are left out, and so are pipes,
unless the user names one.
"""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from heeler._errors import HeelerError

StrPath = str | os.PathLike[str]
STDIN = Path("-")


class InputPath(NamedTuple):
    path: Path
    named: bool
    """The user named this very file, rather than a folder that holds it."""


def expand(paths: Iterable[StrPath]) -> list[InputPath]:
    """List each file once, however many of the paths lead to it."""
    found: dict[Path, InputPath] = {}
    for given in paths:
        if not isinstance(given, str | os.PathLike):
            raise HeelerError(f"expected a path, not {type(given).__name__}")
        if given == "":  # such as an unset variable, which would mean the whole working directory
            raise HeelerError("a path is empty")
        if given == "-":
            found[STDIN] = InputPath(STDIN, named=True)
            continue
        path = Path(given).expanduser()
        for item in _expand(path.absolute() if path == STDIN else path):
            found.setdefault(item.path.resolve(), item)
    return list(found.values())


def _files_in(folder: Path) -> Iterator[Path]:
    """Yield a folder's files at any depth, in name order, but for hidden ones."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise HeelerError(f"{folder}: cannot be read: {error.strerror}") from None
    for path in entries:
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if not path.is_dir():
            if path.is_file() or not path.exists():  # a pipe would wait for ever
                yield path
        elif not _leads_back_up(path):
            yield from _files_in(path)


def _leads_back_up(folder: Path) -> bool:
    return folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())


def _expand(path: Path) -> list[InputPath]:
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path's, it does not raise for a name too long
        if files := [InputPath(file, named=False) for file in _files_in(path)]:
            return files
        raise HeelerError(f"{path}: the folder is empty")
    if os.path.isfile(path) or (os.path.exists(path) and path.is_fifo()):  # noqa: PTH110, PTH113
        return [InputPath(path, named=True)]
    if os.path.lexists(path):
        raise HeelerError(f"{path}: not a file, a folder or a pipe")
    if not glob.has_magic(str(path)):
        raise HeelerError(f"{path}: no such file or folder")
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise HeelerError(f"{path}: no file matches this pattern")
    return [
        InputPath(file, named=False)
        for match in matches
        for file in (_files_in(match) if match.is_dir() else [match])
    ]
