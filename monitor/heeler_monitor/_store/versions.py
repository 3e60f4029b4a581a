"""Making a database, or migrating one. Any that is not ours, or is newer, is left as it is."""

import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from heeler_monitor._store.errors import BusyError, StoreError
from heeler_monitor._store.tables import metadata

if TYPE_CHECKING:
    from heeler_monitor._store.database import Database

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION_TABLE = "heeler_version"
# Each file is named for its revision, so that a current database need not wait for Alembic to load.
REVISIONS = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
_migrating = threading.Lock()  # Alembic keeps its connection in a global


def bring_up_to_date(database: "Database", *, create: bool) -> None:
    with database.reading() as connection:
        found = _revision(connection, database.name)
    if found == REVISIONS[-1]:
        return
    if found is None and not create:
        raise StoreError(f"there is no store at {database.name}; `heeler import` makes one")
    if found is None and database.is_sqlite:
        _switch_to_wal(database)
    with _migrating, database.migrating() as connection:
        if _revision(connection, database.name) != REVISIONS[-1]:  # another may have been first
            migrate(connection, "head")


def migrate(connection: Connection, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def _revision(connection: Connection, name: str) -> str | None:
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in tables:
        # A PostgreSQL database may be shared, so only tables that are in the way count.
        if others := tables if connection.dialect.name == "sqlite" else tables & {*metadata.tables}:
            raise StoreError(f"{name} is not a Heeler store: it has the table {min(others)!r}")
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found not in REVISIONS:
        raise StoreError(
            f"the store {name} has version {found}, and this Heeler knows up to {REVISIONS[-1]}; "
            "it was left as it is, and needs a newer Heeler"
        )
    return found


def _switch_to_wal(database: "Database") -> None:
    """SQLite does not wait for this lock by itself, and many processes may start at once."""
    deadline = time.monotonic() + database.patience
    while True:
        try:
            with database.outside_transactions() as connection:
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
        except BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
        else:
            return
