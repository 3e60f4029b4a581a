"""``heeler inspect``, which shows one run, or lists the runs of a file to choose from.

Several runs of a file may share one id. They cannot be named apart, so all of them are shown.
"""

import click

from heeler._reading.losses import raise_for_bad_records
from heeler._schema.trace import AgentTrace
from heeler._secrets.masking import Masker
from heeler._text import counted, quote
from heeler_toolkit._cli.one_trace import is_stored, no_such_trace, split_reference, stored_trace
from heeler_toolkit._cli.options import how_to_read, which_store
from heeler_toolkit._inputs.reader import Reader, ReadOptions
from heeler_toolkit._reports.run_text import trace_lines
from heeler_toolkit._reports.terminal import Line, print_lines

_MOST_LISTED = 50


@click.command()
@click.argument("reference", metavar="TRACE")
@how_to_read
@which_store
@click.option("-v", "--verbose", is_flag=True, help="Show every span, and text in full.")
def inspect(
    reference: str,
    format: str | None,
    mapping: str | None,
    skip_bad: bool,
    db: str | None,
    verbose: bool,
) -> None:
    """Show a run as a tree, with times, tokens and errors.

    TRACE is a file, FILE#ID, or an id in the store. The start of an id will do. For a file of
    several runs, it lists their ids.
    """
    if is_stored(reference, db):
        _show(stored_trace(reference, db), verbose=verbose)
    else:
        _show_file(reference, ReadOptions(format, mapping), skip_bad=skip_bad, verbose=verbose)


def _show(trace: AgentTrace, *, verbose: bool) -> None:
    print_lines(trace_lines(Masker((), trace).data(trace), verbose=verbose))


def _show_file(reference: str, options: ReadOptions, *, skip_bad: bool, verbose: bool) -> None:
    """Show the run that a reference picks from a file, or list the runs if it fits several ids."""
    path, wanted = split_reference(reference)
    reader = Reader.of_paths([path], options)
    ids: list[str] = []
    summaries: list[Line] = []  # of the runs whose id starts as wanted
    # Only the runs with the first matching id, or with exactly the wanted id, can be shown.
    kept: dict[str, list[AgentTrace]] = {}
    for trace in reader.map(lambda trace: trace):
        trace_id = trace.id or ""
        ids.append(trace_id)
        if trace_id.startswith(wanted):
            summaries.append(_summary(trace))
            if not kept or trace_id == wanted or trace_id in kept:
                kept.setdefault(trace_id, []).append(trace)
    chosen = kept.get(wanted) or next(iter(kept.values()), [])
    only_one_id_matches = len(chosen) == len(summaries)
    if wanted in kept or only_one_id_matches:
        for trace in chosen:
            _show(trace, verbose=verbose)
    else:
        _list(summaries, path, verbose=verbose)
    raise_for_bad_records(reader.losses.records, skip_bad=skip_bad, any_read=bool(summaries))
    if not summaries:
        raise no_such_trace(path, wanted, ids)


def _summary(trace: AgentTrace) -> Line:
    masker = Masker((), trace)
    asked = trace.input if masker.has_nothing_to_mask([trace.input]) else masker.data(trace.input)
    return [
        (trace.id or "", "bold"),
        (f"  {trace.status}  {counted(len(trace.tool_calls), 'tool call')}  ", "dim"),
        ("" if asked is None else quote(asked, 60), ""),
    ]


def _list(summaries: list[Line], path: str, *, verbose: bool) -> None:
    shown = summaries if verbose else summaries[:_MOST_LISTED]
    print_lines(shown)
    more = " (-v lists all)" if len(shown) < len(summaries) else ""
    hint = f"{counted(len(summaries), 'trace')}{more}. To see one: heeler inspect '{path}#ID'"
    print_lines([[(hint, "dim")]], stderr=True)
