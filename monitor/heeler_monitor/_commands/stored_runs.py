"""WRITE THIS DOCSTRING."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, get_args

import click
from rich.cells import cell_len

from heeler import HeelerError
from heeler_monitor._opening import open_database, open_store
from heeler_toolkit.internals import (
    MOMENT,
    PERIOD,
    HeelerError as DamageError,
    Line,
    Masker,
    ProblemsError,
    Reader,
    ReadOptions,
    Redactor,
    RunStatus,
    counted,
    dumps,
    how_to_read,
    print_lines,
    printable,
    raise_for_bad_records,
    refuse_to_overwrite,
    shorten,
    show_figure,
    terminal_progress,
    to_line,
    together,
    what_to_redact,
    which_store,
    write_out,
)

# FORMER MODULE filters: The options that choose among stored runs.

which_runs = together(
    which_store,
    click.option("--name", metavar="AGENT", help="Only this agent's runs."),
    click.option("--since", type=MOMENT, help="Such as 2h, 7d or 2026-03-14."),
    click.option("--until", type=MOMENT, help="Only runs that started before this."),
    click.option("--action", metavar="ACTION", help="Only this action's runs."),
    click.option("--status", type=click.Choice(get_args(RunStatus))),
    click.option("--finding", metavar="RULE", help="Only runs in which this rule finds something."),
    click.option("--search", metavar="WORDS", help="In the input, answer, error, tools or ids."),
)


# FORMER MODULE table: Rows in columns, for the terminal.

UNKNOWN = "-"


def print_table(titles: Sequence[str], rows: Sequence[Line], *, right: Container[str]) -> None:
    """Each piece of a row is a cell. The columns whose titles are in ``right`` hold numbers."""
    lines = [[(title, "dim") for title in titles], *rows]
    lines = [[(printable(text), style) for text, style in line] for line in lines]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*lines, strict=True)]
    for line in lines:
        for at, (text, style) in enumerate(line):
            room = " " * (widths[at] - cell_len(text))
            text = room + text if titles[at] in right else text + room
            line[at] = (text + "  " if at < len(line) - 1 else text.rstrip(), style)
    print_lines(lines)


def figure(name: str, value: float | None) -> str:
    return UNKNOWN if value is None else show_figure(name, value)


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")


# FORMER MODULE listing: ``heeler list``.

_RUN_TITLES = ("ID", "TIME (UTC)", "AGENT", "STATUS", "LATENCY", "TOKENS", "CALLS", "INPUT")
_STYLES = {"ok": "green", "error": "red"}


@click.command("list")
@which_runs
@click.option("--limit", metavar="N", type=click.IntRange(1), default=20, help="How many [20].")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each run.")
def list_(db: str | None, limit: int, as_json: bool, **filters: Any) -> None:
    """List stored runs, newest first."""
    database = open_database(db, create=False)
    from heeler_monitor._store.queries import Query, summaries

    found = summaries(database, Query(**filters, limit=limit + 1))
    shown = [_masked(run._asdict(), database) for run in found[:limit]]
    if as_json:
        write_out("-", (dumps(run) + b"\n" for run in shown))
    elif found:
        print_table(_RUN_TITLES, [_run_row(run) for run in shown], right=_RUN_TITLES[4:7])
    if not found:
        click.echo("No stored run matches.", err=True)
    elif len(found) > limit:
        click.echo("There are more; raise --limit to see them.", err=True)


def _masked(row: dict[str, Any], database: Any) -> dict[str, Any]:
    """A row has only the start of each text, and the rest of the run may say what is secret."""
    from heeler_monitor._store.figures import storable
    from heeler_monitor._store.queries import fetch

    masker, texts = Masker(()), {name: row[name] for name in ("input", "error")}
    with suppress(DamageError):  # a damaged run is still listed
        trace = fetch(database, row["id"])
        masker, texts = Masker((), trace), {"input": trace.input, "error": trace.error}
    texts |= {name: row[name] for name in ("agent", "action")}
    if masker.has_nothing_to_mask(texts.values()):
        return row
    return row | {name: text and storable(text) for name, text in masker.data(texts).items()}


def _run_row(run: dict[str, Any]) -> Line:
    action = "" if run["action"] == "run" else f" {run['action'][:30]}"
    return [
        (run["id"], "bold"),
        (moment(run["time"]), ""),
        (shorten(run["agent"], 30) + action, ""),
        (run["status"], _STYLES.get(run["status"], "yellow")),
        (figure("latency_ms", run["duration_ms"]), ""),
        (figure("tokens", run["tokens"]), ""),
        (UNKNOWN if run["tool_calls"] is None else str(run["tool_calls"]), ""),
        (UNKNOWN if run["input"] is None else shorten(run["input"], 50), "dim"),
    ]


# FORMER MODULE stats: ``heeler stats``.

if TYPE_CHECKING:
    from heeler_monitor._store.queries import Summary

_AGENT_TITLES = (
    "AGENT",
    "RUNS",
    "ERRORS",
    "TOOL ERRORS",
    "MEDIAN",
    "P95",
    "TOKENS",
    "COST",
    "LAST RUN",
)


@click.command()
@which_store
@click.option("--since", type=MOMENT, default="1d", help="Such as 2h, 7d or 2026-03-14 [1d].")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each agent.")
def stats(db: str | None, since: datetime, as_json: bool) -> None:
    """Summarise each agent's last day: its runs, errors, latency, tokens and cost."""
    database = open_database(db, create=False)
    from heeler_monitor._store.indexing import index
    from heeler_monitor._store.queries import summarise
    from heeler_monitor._store.unended import file_unended

    index(database)
    file_unended(database, since)
    agents = summarise(database, since)
    if not agents:
        click.echo(printable(f"The store {database.name} has no runs yet."), err=True)
    elif as_json:
        write_out("-", (dumps(agent._asdict()) + b"\n" for agent in agents))
    else:
        rows = list(map(_agent_row, agents))
        print_table(_AGENT_TITLES, rows, right=_AGENT_TITLES[1:-1])
        marks = "".join(text for row in rows for text, _ in row[6:8])
        notes = {"~": "~ is estimated from list prices.", "+": "+ means that some runs lack it."}
        said = [note for mark, note in notes.items() if mark in marks]
        click.echo(" ".join([f"Since {moment(since)}; times are UTC.", *said]), err=True)


def _agent_row(agent: "Summary") -> Line:
    errors = f"{agent.errors:,} ({agent.errors / agent.runs:.0%})" if agent.runs else UNKNOWN
    if agent.incomplete:
        errors += f", {agent.incomplete:,} incomplete"
    tokens = figure("tokens", agent.tokens) + "+" * (0 < agent.runs_with_tokens < agent.runs)
    cost = figure("cost_usd", agent.cost_usd) + "+" * (0 < agent.runs_with_cost < agent.runs)
    return [
        (shorten(agent.agent, 40), "bold"),
        (f"{agent.runs:,}", "" if agent.runs else "yellow"),
        (errors, "red" if agent.errors else "yellow" if agent.incomplete else ""),
        (f"{agent.tool_errors:,}", ""),
        (figure("latency_ms", agent.median_ms), ""),
        (figure("latency_ms", agent.p95_ms), ""),
        (tokens, ""),
        ("~" * agent.cost_is_estimate + cost, ""),
        (moment(agent.last_run), "dim"),
    ]


# FORMER MODULE importing: ``heeler import``.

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
        reader = Reader.of_paths(paths, ReadOptions(format, mapping, tick=tick))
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
        raise_for_bad_records(
            reader.losses.records, skip_bad=skip_bad, any_read=bool(total or problems)
        )
    except ProblemsError as unreadable:
        problems += unreadable.lines
    if problems:
        raise ProblemsError(*problems)


# FORMER MODULE export: ``heeler export``.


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


# FORMER MODULE prune: ``heeler prune``.


@click.command()
@which_store
@click.option("--older-than", "age", type=PERIOD, required=True, help="Such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only say how many.")
def prune(db: str | None, age: timedelta, dry_run: bool) -> None:
    """Remove old runs from the store, for good."""
    database, before = open_database(db, create=False), datetime.now(UTC) - age
    from heeler_monitor._store import store as pruning

    count = (
        len(pruning.older_than(database, before))
        if dry_run
        else pruning.remove_older_than(database, before)
    )
    what = f"{counted(count, 'run')} from before {moment(before)} UTC in {database.name}"
    click.echo(printable(f"{'Would remove' if dry_run else 'Removed'} {what}"), err=True)
