"""Which version of the schema a database has, and migrating it with Alembic.

Each migration's file is named for its revision. So the revisions are known without Alembic, and
opening a database that is up to date does not wait for that library to load.
"""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from heeler_monitor._store.errors import StoreError
from heeler_monitor._store.tables import metadata

VERSION_TABLE = "heeler_version"
_MIGRATIONS = Path(__file__).with_name("migrations")
REVISIONS = sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))


def stored_revision(connection: Connection, name: str) -> str | None:
    """Return the database's revision, or None if Heeler's tables have yet to be made.

    Raise if it is another program's, or if a newer Heeler has migrated it.
    """
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in tables:
        if connection.dialect.name != "sqlite":
            # A PostgreSQL database may be shared, so only tables that are in the way count.
            tables.intersection_update(metadata.tables)
        if tables:
            raise StoreError(f"{name} is not a Heeler store: it has the table {min(tables)!r}")
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found not in REVISIONS:
        raise StoreError(
            f"the store {name} has version {found}, and this Heeler knows up to {REVISIONS[-1]}; "
            "it was left as it is, and needs a newer Heeler"
        )
    return found


def migrate(connection: Connection, revision: str) -> None:
    """Run the migrations up to ``revision``, in the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
