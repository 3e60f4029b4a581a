"""``heeler import``."""

import click

from heeler_monitor._opening import open_database
from heeler_toolkit.internals import (
    Options,
    ProblemsError,
    Reader,
    Redactor,
    counted,
    how_to_read,
    printable,
    settle,
    terminal_progress,
    what_to_redact,
    which_store,
)

_MOST_REFUSALS = 10


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@how_to_read
@which_store
@what_to_redact
@click.option("--replace", is_flag=True, help="Overwrite stored runs that have the same ids.")
def import_(
    paths: tuple[str, ...],
    format: str | None,
    mapping: str | None,
    skip_bad: bool,
    db: str | None,
    redact: bool,
    patterns: tuple[str, ...],
    replace: bool,
) -> None:
    """Add runs in any format to the store.

    Importing a file again changes nothing, and further spans of a stored run are added to it. If a
    record cannot be read, the rest is still stored, and the exit status is 2.
    """
    redactor = Redactor(patterns) if redact or patterns else None
    with terminal_progress() as tick:
        reader = Reader.of_paths(paths, Options(format, mapping, tick=tick))
        database = open_database(db, create=True)
        from heeler_monitor._store.saving import save

        traces = reader.map(redactor.redact if redactor else lambda trace: trace)
        saved = save(database, traces, replace=replace)
    if total := saved.added + saved.updated + saved.unchanged:
        counts = (
            f"{saved.added:,} new, {saved.updated:,} updated, {saved.unchanged:,} already there"
        )
        click.echo(printable(f"{counted(total, 'run')} in {database.name}: {counts}"), err=True)
    problems = saved.refused[:_MOST_REFUSALS]
    if saved.refused:
        advice = "give each run an id of its own, or pass --replace"
        problems.append(f"{counted(len(saved.refused), 'run')} could not be stored; {advice}")
    try:
        settle(reader.losses.records, skip_bad=skip_bad, any_read=bool(total or problems))
    except ProblemsError as unreadable:
        problems += unreadable.lines
    if problems:
        raise ProblemsError(*problems)
