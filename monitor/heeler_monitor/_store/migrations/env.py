"""Alembic runs this. The connection is already in a transaction, so a migration is all or none."""

from alembic import context

from heeler_monitor._store.versions import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
