"""``heeler convert``."""

from collections import Counter
from collections.abc import Iterator

import click

from heeler._cli.options import trace_format
from heeler._cli.output import refuse_to_overwrite, write_out
from heeler._reading.load import load
from heeler._registry import warn
from heeler._schema.stored import to_line
from heeler._text import counted, printable


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@trace_format
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
def convert(paths: tuple[str, ...], format_name: str | None, output: str) -> None:
    """Write runs as Heeler's own JSON Lines, one trace to a line."""
    traces = load(*paths, format=format_name)
    refuse_to_overwrite(output, paths)
    partial: Counter[str | None] = Counter()

    def lines() -> Iterator[bytes]:
        for trace in traces:
            partial[trace.gaps.get("steps")] += 1
            yield to_line(trace)

    write_out(output, lines())
    if output != "-":
        click.echo(printable(f"Wrote {counted(partial.total(), 'trace')} to {output}"), err=True)
    del partial[None]
    if partial:
        warn(f"{counted(partial.total(), 'trace')} may lack steps: {next(iter(partial))}")
