"""Finding the one run that a command line names: as a file, as FILE#ID, or by an id in the store.

The start of an id will do, unless it fits several runs. A whole id always wins over ids that only
start with it.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from heeler._errors import HeelerError
from heeler._reading.load import load
from heeler._schema.trace import AgentTrace
from heeler._stores import connect
from heeler._text import listing
from heeler_toolkit._inputs.reader import is_path

_LIKE_A_FILE = re.compile(r"[/\\]|\.[a-z]{2,7}$")  # it has a folder or an extension


@dataclass
class TraceFinder:
    """Finds a run by its reference. The fields are the command's options of the same names."""

    format: str | None
    mapping: str | None
    skip_bad: bool
    db: str | None

    def find(self, reference: str) -> AgentTrace:
        if is_stored(reference, self.db):
            return stored_trace(reference, self.db)
        path, wanted = split_reference(reference)
        ids = []
        found = None
        for trace in self.runs_in_file(reference):
            trace_id = trace.id or ""
            ids.append(trace_id)
            if trace_id == wanted or (found is None and trace_id.startswith(wanted)):
                found = trace
        if found is None:
            raise no_such_trace(path, wanted, ids)
        exact = [trace_id for trace_id in ids if trace_id == wanted]
        matching = exact or [trace_id for trace_id in ids if trace_id.startswith(wanted)]
        if len(matching) > 1:
            raise HeelerError(
                f"{path}: name one run, as '{path}#ID'; the ids are {listing(matching)}"
            )
        return found

    def runs_in_file(self, reference: str) -> Iterator[AgentTrace]:
        path, _ = split_reference(reference)
        return load(path, format=self.format, mapping=self.mapping, skip_bad=self.skip_bad)


def split_reference(reference: str) -> tuple[str, str]:
    """Return the path and the start of the id in ``FILE#ID``. A file's own name may have a #."""
    if "#" in reference and not os.path.exists(reference):  # noqa: PTH110
        path, _, wanted = reference.rpartition("#")
        return path, wanted
    return reference, ""


def is_stored(reference: str, db: str | None) -> bool:
    """Say whether a reference is an id in the store.

    Without ``--db``, what looks like a file is taken for one even if it does not exist, so that a
    mistyped name is reported as a missing file.
    """
    path, _ = split_reference(reference)
    return not is_path(path) and (db is not None or not _LIKE_A_FILE.search(path))


def stored_trace(reference: str, db: str | None) -> AgentTrace:
    try:
        return connect(db, create=False).get_trace(reference)
    except HeelerError as error:
        raise HeelerError(f"{reference}: no such file or folder, and {error}") from None


def no_such_trace(path: str, wanted: str, ids: list[str]) -> HeelerError:
    return HeelerError(f"{path}: no trace has the id {wanted!r}; the ids are {listing(ids)}")
