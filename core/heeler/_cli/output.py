"""Where a command's data goes: to a file, or to standard output for ``-``."""

import sys
from collections.abc import Iterable
from pathlib import Path

from heeler._errors import HeelerError
from heeler._files import write_whole
from heeler._reading.paths import StrPath, expand


def write_out(target: str, chunks: Iterable[bytes]) -> None:
    if target == "-":
        try:
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise HeelerError(f"standard output cannot be written: {error.strerror}") from None
    else:
        write_whole(Path(target), chunks)


def refuse_to_overwrite(target: str | None, inputs: Iterable[StrPath]) -> None:
    if target is None or target == "-" or not Path(target).is_file():
        return
    if any(found.path.samefile(target) for found in expand(inputs)):
        raise HeelerError(f"{target}: it is also an input; write somewhere else")
