"""``heeler convert``, which streams runs from any format into Heeler's own."""

import sys
from collections.abc import Iterator
from functools import partial

import click

from heeler._reading.losses import raise_for_bad_records
from heeler._registry import warn
from heeler._schema.stored import to_line
from heeler._schema.trace import AgentTrace
from heeler._secrets.redaction import Redactor
from heeler._text import counted, printable
from heeler_toolkit._cli.options import how_to_read, or_stored_runs, what_to_redact, where_to_work
from heeler_toolkit._cli.output import refuse_to_overwrite, write_out
from heeler_toolkit._inputs.reader import Reader, ReadOptions, StoredRuns
from heeler_toolkit._reports.terminal import terminal_progress


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@how_to_read
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@what_to_redact
@where_to_work
@or_stored_runs
def convert(
    paths: tuple[str, ...],
    format: str | None,
    mapping: str | None,
    skip_bad: bool,
    output: str,
    redact: bool,
    patterns: tuple[str, ...],
    workers: int,
    scheduler: str | None,
    stored: StoredRuns,
) -> None:
    """Write runs as Heeler's own JSON Lines, one trace to a line.

    A PATH is a file, a folder, a glob, or - for standard input. If a record cannot be read, the
    rest is still written, and the exit status is 2.
    """
    redactor = Redactor(patterns) if redact or patterns else None
    refuse_to_overwrite(output, [*paths, mapping] if mapping else paths)
    written = 0
    incomplete = 0
    first_gap = None

    def lines(reader: Reader) -> Iterator[bytes]:
        nonlocal written, incomplete, first_gap
        for line, gap in reader.map(partial(_line_and_gap, redactor)):
            written += 1
            if gap is not None:
                incomplete += 1
                first_gap = first_gap or gap
            yield line
        if not written:  # raising here leaves the output as it was
            raise_for_bad_records(reader.losses.records, skip_bad=False, any_read=False)

    with terminal_progress(wanted=output != "-" or not sys.stdout.isatty()) as on_progress:
        options = ReadOptions(format, mapping, workers, scheduler, on_progress, stored)
        reader = Reader.of_paths(paths, options)
        write_out(output, lines(reader))
    if output != "-":
        click.echo(printable(f"Wrote {counted(written, 'trace')} to {output}"), err=True)
    if incomplete:
        warn(f"{counted(incomplete, 'trace')} may lack steps: {first_gap}")
    raise_for_bad_records(reader.losses.records, skip_bad=skip_bad, any_read=True)


def _line_and_gap(redactor: Redactor | None, trace: AgentTrace) -> tuple[bytes, str | None]:
    """Return a trace's line, and why it may lack steps. This may run in a worker process."""
    if redactor:
        trace = redactor.redact(trace)
    return to_line(trace), trace.gaps.get("steps")
