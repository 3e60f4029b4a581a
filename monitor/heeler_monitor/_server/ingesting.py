"""Storing the runs that a program posts, in any format that a file could have."""

from dataclasses import dataclass

from heeler_monitor._http import RefusedError
from heeler_monitor._store.database import Database
from heeler_monitor._store.saving import save
from heeler_toolkit.internals import BytesInMemory, Options, Reader, summary


@dataclass
class Ingested:
    """``problems`` has the records that were not read, and the runs that were refused."""

    ids: list[str]
    added: int
    updated: int
    unchanged: int
    problems: list[str]


def ingest(database: Database, body: bytes, *, add_only: bool) -> Ingested:
    reader = Reader([(BytesInMemory(body, "the body"), True)], Options())
    saved = save(database, reader.map(lambda trace: trace), add_only=add_only)
    problems = [*summary(reader.losses.records), *saved.refused]
    if not saved.ids:
        raise RefusedError(409 if saved.refused else 400, "; ".join(problems))
    return Ingested(saved.ids, saved.added, saved.updated, saved.unchanged, problems)
