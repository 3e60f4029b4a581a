"""Reading a small text file, and writing output files safely.

An output file is written beside its target and then moved into place, so a reader never sees half
of one. A pipe, a device or a CI step's summary cannot be replaced, and is added to.
"""

import errno
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from heeler._errors import HeelerError

_ACL = "system.posix_acl_access"
_MOST_LINKS = 40
# A first byte that is a control character, unless it is the zero of "{" or "[" in UTF-16-BE.
# A binary format's length prefix, or the zeros that a crash leaves, would be taken for UTF-16.
_NO_TEXT = re.compile(rb"(?!\0[{\[]\0)[\0-\x08]")
_unfinished: set[Path] = set()


def encoding_of(head: bytes) -> str:
    """Name the Unicode encoding of a file that opens with these bytes."""
    return "utf-8" if _NO_TEXT.match(head) else json.detect_encoding(head)


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(encoding_of(data))
    except OSError as error:
        raise HeelerError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise HeelerError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """Write ``path`` completely or, if anything goes wrong, leave it as it was."""
    with _reported_as(f"{path}: cannot be written"):
        if is_stream(path):
            _append(path, chunks)
        else:
            _replace(_target_of(path), chunks)


def check_writable(path: Path) -> None:
    """Raise now what ``write_whole`` would raise later. Nothing is changed, and nothing is left."""
    with _reported_as(f"{path}: cannot be written"):
        if (descriptor := descriptor_named_by(path)) is not None:
            os.write(descriptor, b"")
        elif not is_stream(path):
            _try_writing_in(_target_of(path).parent)
        elif path.exists() and not os.access(path, os.W_OK):  # opening a pipe would wait
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def check_folder(folder: Path, purpose: str) -> None:
    """Raise now, with ``purpose`` in the message, if no file could be made in a folder."""
    with _reported_as(f"{folder}: {purpose}"):
        _try_writing_in(_target_of(folder))


def is_stream(path: Path) -> bool:
    """Say whether others write there too: a pipe, a device, an open file or a CI step's summary."""
    if descriptor_named_by(path) is not None or _is_step_summary(path):
        return True
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except OSError:
        return False


def descriptor_named_by(path: Path) -> int | None:
    """Return the descriptor behind a name such as ``/dev/stdout`` or ``/dev/fd/3``."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not os.path.islink(path):  # noqa: PTH114 - it never raises
            break
        path = path.parent / path.readlink()
    return None


def delete_unfinished_files() -> None:
    """Delete what is half written, for a process that must end without unwinding."""
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()


def _is_step_summary(path: Path) -> bool:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return os.path.realpath(path) == os.path.realpath(summary) if summary else False


def _target_of(path: Path) -> Path:
    """Follow links. A loop of them, or a name that is too long, raises an OSError."""
    with suppress(FileNotFoundError):
        path.stat()
    return path.resolve()


@contextmanager
def _reported_as(problem: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HeelerError(f"{problem}: {error.strerror}") from error


def _append(path: Path, chunks: Iterable[bytes]) -> None:
    descriptor = descriptor_named_by(path)
    if descriptor is not None:
        sys.stdout.flush()  # what was printed earlier comes first
    with path.open("ab") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
        if _is_step_summary(path) and stream.tell():
            stream.write(b"\n\n")  # or the report could become part of the line or table above
        stream.writelines(chunks)


def _replace(target: Path, chunks: Iterable[bytes]) -> None:
    """Write a new file, and move it into place. It is never more readable than the old file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    inherits = os.name == "posix" and target.exists()
    mode = target.stat().st_mode & stat.S_IRWXU if inherits else 0o666
    with _temporary_name_in(target.parent) as temporary:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as stream:
            if inherits:
                _copy_access(target, stream.fileno())
            stream.writelines(chunks)
        temporary.replace(target)


def _try_writing_in(folder: Path) -> None:
    nearest = next(above for above in (folder, *folder.parents) if above.exists())
    with _temporary_name_in(nearest) as temporary:
        temporary.touch(0o600)


@contextmanager
def _temporary_name_in(folder: Path) -> Iterator[Path]:
    """Give an unused name, and delete whatever has it when the block ends."""
    temporary = folder / f".heeler-{os.urandom(8).hex()}.tmp"
    _unfinished.add(temporary)
    try:
        yield temporary
    finally:
        with suppress(OSError):
            temporary.unlink()
        _unfinished.discard(temporary)


def _copy_access(source: Path, descriptor: int) -> None:
    """Give an open file the owner, group, access list and mode of another, as far as is allowed."""
    old = source.stat()
    mode = stat.S_IMODE(old.st_mode)
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    if os.fstat(descriptor).st_gid != old.st_gid:
        # Another group has the file, and its members get only what they had as others.
        others_as_group = (mode & stat.S_IRWXO) << 3
        mode &= ~stat.S_IRWXG | others_as_group
    elif hasattr(os, "setxattr"):
        with suppress(OSError):
            os.removexattr(descriptor, _ACL)  # the folder's default, which the old file may lack
        with suppress(OSError):
            os.setxattr(descriptor, _ACL, os.getxattr(source, _ACL))
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, mode)
