"""Stored runs as input, in place of files or beside them."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from heeler._errors import HeelerError, ProblemsError
from heeler._reading.losses import BadRecord, Losses
from heeler._reading.paths import StrPath
from heeler._schema.trace import AgentTrace
from heeler._stores import Location, NoSuchTraceError, connect


def is_path(reference: StrPath) -> bool:
    """Anything else may be the id of a stored run."""
    if not isinstance(reference, str) or reference in ("", "-"):
        return True
    return glob.has_magic(reference) or os.path.lexists(os.path.expanduser(reference))  # noqa: PTH111


@dataclass(frozen=True)
class Stored:
    """A store, and which of its runs are meant when none is named."""

    db: Location | None = None
    name: str | None = None
    since: datetime | None = None

    def __bool__(self) -> bool:
        """HEELER_DB alone is not enough, or a forgotten ``--agent`` would check old runs."""
        return self != Stored()

    def read(self, references: Iterable[StrPath], losses: Losses) -> Iterator[AgentTrace]:
        """Yield the runs whose ids are among the references. With no reference, yield all."""
        if not (given := list(references)):
            return self._all(losses)
        if self.name is not None or self.since is not None:
            raise HeelerError("--name and --since choose among stored runs, so name no trace too")
        if not (ids := [str(reference) for reference in given if not is_path(reference)]):
            return iter(())
        store = connect(self.db, create=False)
        return iter({trace.id: trace for trace in map(store.get_trace, ids)}.values())

    def those_of(self, ids: Iterable[str]) -> Iterator[AgentTrace]:
        """Yield the runs that have exactly these ids, and leave out any that is not there."""
        store = connect(self.db, create=False)
        for wanted in dict.fromkeys(ids):
            try:
                if (trace := store.get_trace(wanted)).id == wanted:
                    yield trace
            except NoSuchTraceError:
                continue

    def _all(self, losses: Losses) -> Iterator[AgentTrace]:
        store = connect(self.db, create=False)
        if not (traces := store.list_traces(name=self.name, since=self.since)):
            raise HeelerError("no stored run matches; `heeler list` shows those that there are")
        try:
            yield from traces[::-1]
        except ProblemsError as damaged:
            for number, why in enumerate(damaged.lines, 1):
                losses.add(BadRecord(f"damaged run {number}", why))
