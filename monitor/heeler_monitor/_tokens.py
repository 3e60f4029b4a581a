"""A server's token, and the file in which its owner's commands find it.

A server that is given no token makes a new one at each start, so the token that a killed server
leaves behind is useless. If the file cannot be written, the server says so, and its sign-in link
still works. This module needs nothing of the monitor extra.
"""

import hmac
import os
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from heeler_toolkit.internals import describe, warn

SIGNATURE_HEADER = "Heeler-Signature"
_Address = Sequence[Any]  # a socket's address: its host, its port, and more for IPv6
_FILE_ERRORS = (OSError, RuntimeError)  # Path.home() raises the second, for a user with no home


@dataclass(frozen=True)
class Token:
    """A server's secret. The user chose it if ``is_given``. Otherwise it is saved in ``file``."""

    secret: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)
    is_given: bool = False
    file: Path | None = None

    def matches(self, text: str) -> bool:
        return _equal_in_constant_time(text.strip(), self.secret)

    def signature(self, client: _Address) -> str:
        """Return a proof of knowing the token that is valid only from the address ``client``."""
        connection = f"{client[0]} {client[1]}"
        return hmac.new(self.secret.encode(), connection.encode(), "sha256").hexdigest()

    def has_signed(self, client: _Address, text: str) -> bool:
        return _equal_in_constant_time(text, self.signature(client))

    def remove_file(self) -> None:
        """Delete the token's file, unless a newer server on the same port has overwritten it."""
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
    """Return the header that lets this user in, if they have a token for the server reached.

    The token itself is not sent, since another program may have taken the server's port.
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
    with open(file, "x", encoding="ascii", opener=partial(os.open, mode=0o600)) as stream:
        stream.write(secret)


def _read(file: Path) -> str:
    return file.read_text("ascii", "replace")


def _equal_in_constant_time(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
