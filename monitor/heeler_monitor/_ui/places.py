"""The order of runs: by time, and then by id."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, literal, tuple_

from heeler_monitor._store.figures import storable
from heeler_monitor._store.tables import UtcTime, runs
from heeler_toolkit.internals import moment

KEY = tuple_(runs.c.time, runs.c.id)


class Place(NamedTuple):
    """A run's place in that order."""

    time: datetime
    id: str

    def __str__(self) -> str:
        return f"{self.time.isoformat()}_{self.id}"

    @classmethod
    def read(cls, text: str | None) -> "Place | None":
        time, _, id = (text or "").partition("_")
        return cls(moment(time), storable(id, len(id))) if text else None

    @property
    def key(self) -> ColumnElement[Any]:
        return tuple_(literal(self.time, UtcTime), literal(self.id))
