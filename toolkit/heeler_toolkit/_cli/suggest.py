"""``heeler suggest``, which writes a first suite from good runs."""

from collections.abc import Iterator
from dataclasses import replace

import click

from heeler._reading.losses import raise_for_bad_records
from heeler._registry import warn
from heeler._schema.trace import AgentTrace
from heeler._text import counted, printable
from heeler_toolkit._cli.options import how_to_read, or_stored_runs
from heeler_toolkit._cli.output import refuse_to_replace, reserve_stdout, write_out
from heeler_toolkit._inputs.reader import Reader, ReadOptions, StoredRuns
from heeler_toolkit._reports.terminal import terminal_progress


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@or_stored_runs
@how_to_read
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def suggest(
    paths: tuple[str, ...],
    format: str | None,
    mapping: str | None,
    skip_bad: bool,
    output: str,
    force: bool,
    stored: StoredRuns,
) -> None:
    """Write a suite of what holds in runs that you know to be good.

    A PATH is a file, a folder, a glob, or - for standard input. The suite is run on those runs
    before it is written. Ten or more varied runs make a better one.
    """
    # This imports every scorer, which `heeler --help` does not need.
    from heeler_toolkit._suggesting.suggest import suggest as suggest_suite

    refuse_to_replace(output, [*paths, mapping] if mapping else paths, force=force)
    reserve_stdout()
    options = ReadOptions(format, mapping, stored=stored)
    suite = suggest_suite(_read(paths, options, skip_bad=skip_bad))
    write_out(output, [suite.yaml.encode()])
    for warning in suite.warnings:
        warn(warning)
    if output != "-":
        size = f"{counted(suite.checks, 'check')} in {counted(suite.cases, 'case')}"
        done = f"Wrote {size} to {output}. It passes on the {counted(suite.runs, 'good run')}."
        click.echo(printable(done), err=True)


def _read(paths: tuple[str, ...], options: ReadOptions, *, skip_bad: bool) -> Iterator[AgentTrace]:
    any_read = False
    with terminal_progress() as on_progress:
        reader = Reader.of_paths(paths, replace(options, on_progress=on_progress))
        for trace in reader.map(lambda trace: trace):
            any_read = True
            yield trace
    raise_for_bad_records(reader.losses.records, skip_bad=skip_bad, any_read=any_read)
