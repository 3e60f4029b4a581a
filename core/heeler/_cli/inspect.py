"""``heeler inspect``."""

import os

import click

from heeler._cli.options import trace_format
from heeler._errors import HeelerError
from heeler._reading.load import load
from heeler._reports.terminal import print_lines
from heeler._reports.trace_tree import trace_lines
from heeler._schema.trace import AgentTrace
from heeler._text import counted, listing, quote

_MOST_LISTED = 50


@click.command()
@click.argument("reference", metavar="TRACE")
@trace_format
@click.option("-v", "--verbose", is_flag=True, help="Show every span, and text in full.")
def inspect(reference: str, format_name: str | None, verbose: bool) -> None:
    """Show a run as a tree, with times, tokens and errors.

    TRACE is a file, or FILE#ID, where the start of the id will do. For a file of several runs, it
    lists their ids.
    """
    path, wanted = reference, ""
    if "#" in reference and not os.path.exists(reference):  # noqa: PTH110
        path, _, wanted = reference.rpartition("#")
    traces = list(load(path, format=format_name))
    matching = [trace for trace in traces if trace.id == wanted] or [
        trace for trace in traces if (trace.id or "").startswith(wanted)
    ]
    if not matching:
        ids = listing(trace.id or "" for trace in traces)
        raise HeelerError(f"{path}: no trace has the id {wanted!r}; the ids are {ids}")
    if len({trace.id for trace in matching}) > 1:
        _list(matching, path, verbose=verbose)
        return
    for trace in matching:
        print_lines(trace_lines(trace, verbose=verbose))


def _list(traces: list[AgentTrace], path: str, *, verbose: bool) -> None:
    shown = traces if verbose else traces[:_MOST_LISTED]
    print_lines(
        [
            (trace.id or "", "bold"),
            (f"  {trace.status}  {counted(len(trace.tool_calls), 'tool call')}  ", "dim"),
            ("" if trace.input is None else quote(trace.input, 60), ""),
        ]
        for trace in shown
    )
    more = " (-v lists all)" if len(shown) < len(traces) else ""
    hint = f"{counted(len(traces), 'trace')}{more}. To see one: heeler inspect '{path}#ID'"
    print_lines([[(hint, "dim")]], stderr=True)
