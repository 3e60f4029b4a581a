"""Where alerts go: what every destination does, and the two on this machine."""

import os
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from heeler_monitor._watchdog.alerts.messages import Alert, as_record
from heeler_toolkit.internals import dumps, print_lines


class Outcome(NamedTuple):
    """With no ``problem``, the alert arrived."""

    problem: str | None = None
    wait: float = 0
    """Seconds before anything more may be sent there."""
    transient: bool = False
    """It is worth trying again at once. Otherwise, that waits for the next pass."""
    refused: bool = False
    """The fault may lie in this alert alone, so the next is worth trying."""


class Destination(Protocol):
    id: str
    name: str

    def send(self, alert: Alert) -> Outcome: ...


def id_of(kind: str, address: str) -> str:
    return f"{kind} {sha256(address.encode(errors='replace')).hexdigest()[:16]}"


class Terminal:
    id, name = "terminal", "the terminal"

    def send(self, alert: Alert) -> Outcome:
        style = "bold green" if alert.is_recovery else "bold red"
        try:
            print_lines([[(alert.title, style)], *([(f"  {line}", "")] for line in alert.details)])
        except OSError as error:
            return Outcome(error.strerror or "it cannot be written")
        return Outcome()


class File:
    """A line of JSON is added for each alert."""

    def __init__(self, path: Path) -> None:
        self._path, self.id, self.name = path, id_of("file", str(path.resolve())), str(path)

    def send(self, alert: Alert) -> Outcome:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._path, "ab", opener=_for_its_owner) as file:
                file.write(dumps(as_record(alert)) + b"\n")
        except OSError as error:
            return Outcome(error.strerror or "it cannot be written")
        return Outcome()


def _for_its_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
