"""Votes kept on disk, each in a file that is named by a hash of all that led to it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from heeler._json import dumps
from heeler._registry import warn
from heeler_toolkit._config import read_config

_VARIABLE = "HEELER_JUDGE_CACHE"


class Cache:
    """Any number of threads and processes may share a folder. No fault here fails a check."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser().absolute()
        self._warned = False

    def get(self, key: str) -> str | None:
        try:
            return self._path(key).read_text("utf-8")
        except (OSError, UnicodeError):
            return None

    def put(self, key: str, value: Any) -> None:
        path = self._path(key)
        draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            self._make_folder()
            draft.write_bytes(dumps(value))
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if not self._warned:
                self._warned = True
                warn(f"the judge's votes cannot be cached in {self._folder}: {error.strerror}")

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _make_folder(self) -> None:
        with suppress(FileExistsError):
            self._folder.mkdir(parents=True)
            (self._folder / ".gitignore").write_text("*\n")  # reasons quote the traces


def choose_cache(setting: bool | str | os.PathLike[str]) -> Cache | None:
    """The environment may switch off any cache, and moves one whose folder was not given."""
    ambient = os.environ.get(_VARIABLE, "")
    if setting is False or ambient.lower() in ("off", "false", "no", "0"):
        return None
    if setting is not True:
        return Cache(Path(setting))
    return Cache(Path(ambient) if ambient else read_config().root / ".heeler_cache" / "judge")
