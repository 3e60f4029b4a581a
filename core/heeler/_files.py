"""Writing output files."""

import os
from collections.abc import Iterable
from pathlib import Path

from heeler._errors import HeelerError


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """Write ``path`` completely or, if anything goes wrong, leave it as it was."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as stream:
                stream.writelines(chunks)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as stream:
                stream.writelines(chunks)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise HeelerError(f"{path}: cannot be written: {error.strerror}") from error
