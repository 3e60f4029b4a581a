"""``heeler prune``."""

from datetime import UTC, datetime, timedelta

import click

from heeler_monitor._commands.table import moment
from heeler_monitor._opening import open_database
from heeler_toolkit.internals import PERIOD, counted, printable, which_store


@click.command()
@which_store
@click.option("--older-than", "age", type=PERIOD, required=True, help="Such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only say how many.")
def prune(db: str | None, age: timedelta, dry_run: bool) -> None:
    """Remove old runs from the store, for good."""
    database, before = open_database(db, create=False), datetime.now(UTC) - age
    from heeler_monitor._store import pruning

    count = (
        len(pruning.older_than(database, before)) if dry_run else pruning.prune(database, before)
    )
    what = f"{counted(count, 'run')} from before {moment(before)} UTC in {database.name}"
    click.echo(printable(f"{'Would remove' if dry_run else 'Removed'} {what}"), err=True)
