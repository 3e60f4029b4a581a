"""Reading a small text file, and writing output files."""

import codecs
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from heeler._errors import HeelerError

_ACL = "system.posix_acl_access"


def wide_encoding(head: bytes) -> str | None:
    """Name the encoding of text that starts so, if it is UTF-16 or UTF-32, as Windows writes."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding in ("utf-16-le", "utf-16-be"):  # with no mark, only JSON's opening gives it away
        start = head[:4].decode(encoding, "replace")
        if len(start) == 2 and start[0] in "{[" and start[1] in '{["\r\n ':
            return encoding
    return None


def read_utf8(path: Path) -> bytes:
    """Return a text file as UTF-8, without a byte order mark."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise HeelerError(f"{path}: cannot be read: {error.strerror}") from None
    if encoding := wide_encoding(data):
        return data.decode(encoding, "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """Write ``path`` completely or, if anything goes wrong, leave it as it was."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as stream:
                stream.writelines(chunks)
            return
        _replace(path.resolve(), chunks)
    except OSError as error:
        raise HeelerError(f"{path}: cannot be written: {error.strerror}") from error


def _replace(target: Path, chunks: Iterable[bytes]) -> None:
    """Write a draft, and move it into place. It is at no time more readable than the old file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".heeler-{os.urandom(8).hex()}.tmp")
    inherits = os.name == "posix" and target.exists()
    mode = target.stat().st_mode & stat.S_IRWXU if inherits else 0o666
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
            if inherits:
                _copy_access(target, stream.fileno())
            stream.writelines(chunks)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, descriptor: int) -> None:
    """Give an open file the owner, group, access list and mode of another, as far as is allowed."""
    old = source.stat()
    mode = stat.S_IMODE(old.st_mode)
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    if os.fstat(descriptor).st_gid != old.st_gid:
        # Another group has the file, and its members get only what they had as others.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    elif hasattr(os, "setxattr"):
        with suppress(OSError):
            os.removexattr(descriptor, _ACL)  # the folder's default, which the old file may lack
        with suppress(OSError):
            os.setxattr(descriptor, _ACL, os.getxattr(source, _ACL))
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, mode)
