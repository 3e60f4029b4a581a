"""A server's token, and the file in which its owner's commands find it.

A server that is given no token makes a new one at each start, so the file that a killed server
leaves behind opens nothing. If the file cannot be written, the server says so, and its link still
works. This needs nothing of the monitor extra.
"""

import hmac
import os
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from heeler_toolkit.internals import describe, warn

SIGNATURE_HEADER = "Heeler-Signature"
_Address = Sequence[Any]  # a socket's, which starts with its host and port
_FILE_ERRORS = (OSError, RuntimeError)  # Path.home() raises the second, for a user with no home


@dataclass(frozen=True)
class Token:
    """If ``is_given``, the user chose it. Otherwise ``file`` has it, if one could be written."""

    secret: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)
    is_given: bool = False
    file: Path | None = None

    def matches(self, text: str) -> bool:
        return _same(text.strip(), self.secret)

    def signature(self, client: _Address) -> str:
        """Show knowledge of the token, on the connection from ``client`` and on no other."""
        connection = f"{client[0]} {client[1]}"
        return hmac.new(self.secret.encode(), connection.encode(), "sha256").hexdigest()

    def has_signed(self, client: _Address, text: str) -> bool:
        return _same(text, self.signature(client))

    def remove_file(self) -> None:
        """While this server finished its requests, the next may have taken the port and file."""
        with suppress(OSError):
            if self.file and _read(self.file) == self.secret:
                self.file.unlink()


def new_token(listener: socket.socket) -> Token:
    """Make a token, and save it under the listener's address, which no other server now has."""
    token = Token()
    try:
        file = _file_of(listener.getsockname())
        _write_privately(file, token.secret)
    except _FILE_ERRORS as error:
        why = describe(error)
        warn(f"the token cannot be saved, so `--db URL` needs it in HEELER_TOKEN: {why}")
        return token
    return Token(token.secret, file=file)


def signature_headers(connection: socket.socket) -> dict[str, str]:
    """Return what lets this user in, if they started a server at the address that was reached.

    The token only signs the connection. It is not sent, as another program may have the port now.
    """
    try:
        token = Token(_read(_file_of(connection.getpeername())))
    except _FILE_ERRORS:
        return {}
    return {SIGNATURE_HEADER: token.signature(connection.getsockname())}


def _file_of(server: _Address) -> Path:
    named = Path(os.environ.get("XDG_DATA_HOME", ""))
    data = named if named.is_absolute() else Path.home() / ".local" / "share"
    return data / "heeler" / "tokens" / f"{server[0].replace(':', '_')}-{server[1]}"


def _write_privately(file: Path, secret: str) -> None:
    for folder in (file.parent.parent, file.parent):  # the first also holds the default store
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.parent.chmod(0o700)
    file.unlink(missing_ok=True)
    with open(file, "x", encoding="ascii", opener=_open_privately) as stream:
        stream.write(secret)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _read(file: Path) -> str:
    return file.read_text("ascii", "replace")


def _same(given: str, expected: str) -> bool:
    """Compare in constant time, so that a guess cannot be improved by timing it."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
