"""``heeler export``."""

from collections.abc import Iterator
from typing import Any

import click

from heeler import HeelerError
from heeler_monitor._commands.filters import which_runs
from heeler_monitor._opening import open_store
from heeler_toolkit.internals import (
    ProblemsError,
    Redactor,
    counted,
    printable,
    refuse_to_overwrite,
    to_line,
    what_to_redact,
    write_out,
)


@click.command()
@which_runs
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Only the newest N.")
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@what_to_redact
def export(
    db: str | None, output: str, redact: bool, patterns: tuple[str, ...], **filters: Any
) -> None:
    """Write stored runs as Heeler's own JSON Lines, oldest first."""
    store = open_store(db, create=False)
    refuse_to_overwrite(output, store._database.files())
    if not (traces := store.list_traces(**filters)[::-1]):
        raise HeelerError("no stored run matches, so nothing was written")
    redactor = Redactor(patterns) if redact or patterns else None
    damaged: list[str] = []

    def lines() -> Iterator[bytes]:
        try:
            for trace in traces:
                yield to_line(redactor.redact(trace) if redactor else trace)
        except ProblemsError as error:  # the others are still worth having
            damaged.extend(error.lines)

    write_out(output, lines())
    if output != "-":
        written = counted(len(traces) - len(damaged), "trace")
        click.echo(printable(f"Wrote {written} to {output}"), err=True)
    if damaged:
        raise ProblemsError(*damaged)
