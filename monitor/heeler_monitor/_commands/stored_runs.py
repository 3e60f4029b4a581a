"""The commands that work on stored runs: import, export, list, stats and prune.

Only ``import`` makes a store. For the others a missing one is an error, so that a mistyped name is
not taken for an empty store. Each opens the database before it imports the store's code, since
opening says how to install a library that is missing.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, get_args

import click
from rich.cells import cell_len

from heeler import HeelerError
from heeler_monitor._opening import open_database
from heeler_toolkit.internals import (
    MOMENT,
    PERIOD,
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

if TYPE_CHECKING:
    from heeler_monitor._store.database import Database
    from heeler_monitor._store.queries import AgentSummary

_MOST_REFUSALS_SHOWN = 10
_UNKNOWN = "-"
_STATUS_STYLES = {"ok": "green", "error": "red"}
_RUN_NUMBERS = ("LATENCY", "TOKENS", "CALLS")
_RUN_TITLES = ("ID", "TIME (UTC)", "AGENT", "STATUS", *_RUN_NUMBERS, "INPUT")
_AGENT_NUMBERS = ("RUNS", "ERRORS", "TOOL ERRORS", "MEDIAN", "P95", "TOKENS", "COST")
_AGENT_TITLES = ("AGENT", *_AGENT_NUMBERS, "LAST RUN")

_which_runs = together(
    which_store,
    click.option("--name", metavar="AGENT", help="Only this agent's runs."),
    click.option("--since", type=MOMENT, help="Such as 2h, 7d or 2026-03-14."),
    click.option("--until", type=MOMENT, help="Only runs that started before this."),
    click.option("--action", metavar="ACTION", help="Only this action's runs."),
    click.option("--status", type=click.Choice(get_args(RunStatus))),
    click.option("--finding", metavar="RULE", help="Only runs in which this rule finds something."),
    click.option("--search", metavar="WORDS", help="In the input, answer, error, tools or ids."),
)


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
    with terminal_progress() as on_progress:
        reader = Reader.of_paths(paths, ReadOptions(format, mapping, on_progress=on_progress))
        database = open_database(db, create=True)
        from heeler_monitor._store.saving import save

        traces = reader.map(redactor.redact if redactor else lambda trace: trace)
        saved = save(database, traces, replace=replace)
    if saved.ids:
        _tell(
            f"{counted(len(saved.ids), 'run')} in {database.name}: "
            f"{saved.added:,} new, {saved.updated:,} updated, {saved.unchanged:,} already there"
        )
    problems = saved.refused[:_MOST_REFUSALS_SHOWN]
    if saved.refused:
        advice = "give each run an id of its own, or pass --replace"
        problems.append(f"{counted(len(saved.refused), 'run')} could not be stored; {advice}")
    try:
        any_read = bool(saved.ids or saved.refused)
        raise_for_bad_records(reader.losses.records, skip_bad=skip_bad, any_read=any_read)
    except ProblemsError as unreadable:
        problems += unreadable.lines
    if problems:
        raise ProblemsError(*problems)


@click.command()
@_which_runs
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Only the newest N.")
@click.option("-o", "--output", metavar="FILE", default="-", help="Default: standard output.")
@what_to_redact
def export(
    db: str | None, output: str, redact: bool, patterns: tuple[str, ...], **filters: Any
) -> None:
    """Write stored runs as Heeler's own JSON Lines, oldest first."""
    database = open_database(db, create=False)
    from heeler_monitor._store.store import Store

    refuse_to_overwrite(output, database.files())
    traces = Store(database).list_traces(**filters)[::-1]
    if not traces:
        raise HeelerError("no stored run matches, so nothing was written")
    redactor = Redactor(patterns) if redact or patterns else None
    damaged: list[str] = []

    def lines() -> Iterator[bytes]:
        try:
            for trace in traces:
                yield to_line(redactor.redact(trace) if redactor else trace)
        except ProblemsError as error:  # raised after all the readable runs have been yielded
            damaged.extend(error.lines)

    write_out(output, lines())
    if output != "-":
        _tell(f"Wrote {counted(len(traces) - len(damaged), 'trace')} to {output}")
    if damaged:
        raise ProblemsError(*damaged)


@click.command("list")
@_which_runs
@click.option("--limit", metavar="N", type=click.IntRange(1), default=20, help="How many [20].")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each run.")
def list_(db: str | None, limit: int, as_json: bool, **filters: Any) -> None:
    """List stored runs, newest first."""
    database = open_database(db, create=False)
    from heeler_monitor._store.queries import Query, list_runs

    found = list_runs(database, Query(**filters, limit=limit + 1))
    shown = [_masked(run._asdict(), database) for run in found[:limit]]
    if as_json:
        write_out("-", (dumps(run) + b"\n" for run in shown))
    elif found:
        _print_table(_RUN_TITLES, [_run_row(run) for run in shown], numbers=_RUN_NUMBERS)
    if not found:
        _tell("No stored run matches.")
    elif len(found) > limit:
        _tell("There are more; raise --limit to see them.")


@click.command()
@which_store
@click.option("--since", type=MOMENT, default="1d", help="Such as 2h, 7d or 2026-03-14 [1d].")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each agent.")
def stats(db: str | None, since: datetime, as_json: bool) -> None:
    """Summarise each agent's last day: its runs, errors, latency, tokens and cost."""
    database = open_database(db, create=False)
    from heeler_monitor._store.indexing import index
    from heeler_monitor._store.queries import summarise_agents
    from heeler_monitor._store.unended import file_unended

    index(database)
    file_unended(database, since)
    agents = summarise_agents(database, since)
    if not agents:
        _tell(f"The store {database.name} has no runs yet.")
    elif as_json:
        write_out("-", (dumps(agent._asdict()) + b"\n" for agent in agents))
    else:
        _print_table(_AGENT_TITLES, [_agent_row(agent) for agent in agents], numbers=_AGENT_NUMBERS)
        _tell(_footnote(agents, since))


@click.command()
@which_store
@click.option("--older-than", "age", type=PERIOD, required=True, help="Such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only say how many.")
def prune(db: str | None, age: timedelta, dry_run: bool) -> None:
    """Remove old runs from the store, for good."""
    database = open_database(db, create=False)
    from heeler_monitor._store.store import ids_older_than, remove_older_than

    before = datetime.now(UTC) - age
    if dry_run:
        outcome = f"Would remove {counted(len(ids_older_than(database, before)), 'run')}"
    else:
        outcome = f"Removed {counted(remove_older_than(database, before), 'run')}"
    _tell(f"{outcome} from before {_show_time(before)} UTC in {database.name}")


def _masked(row: dict[str, Any], database: "Database") -> dict[str, Any]:
    """Return a run's row with the secrets in its texts masked.

    The row has only the start of each text, so the whole trace is read to learn what is secret.
    """
    from heeler_monitor._store.queries import fetch
    from heeler_monitor._store.tables import storable

    masker = Masker(())
    texts = {name: row[name] for name in ("input", "error", "agent", "action")}
    with suppress(HeelerError):  # a damaged run is still listed
        trace = fetch(database, row["id"])
        masker = Masker((), trace)
        texts.update(input=trace.input, error=trace.error)
    if masker.has_nothing_to_mask(texts.values()):
        return row
    masked = masker.data(texts)
    return row | {name: None if text is None else storable(text) for name, text in masked.items()}


def _run_row(run: dict[str, Any]) -> Line:
    action = "" if run["action"] == "run" else f" {run['action'][:30]}"
    return [
        (run["id"], "bold"),
        (_show_time(run["time"]), ""),
        (shorten(run["agent"], 30) + action, ""),
        (run["status"], _STATUS_STYLES.get(run["status"], "yellow")),
        (_show("latency_ms", run["duration_ms"]), ""),
        (_show("tokens", run["tokens"]), ""),
        (_UNKNOWN if run["tool_calls"] is None else str(run["tool_calls"]), ""),
        (_UNKNOWN if run["input"] is None else shorten(run["input"], 50), "dim"),
    ]


def _agent_row(agent: "AgentSummary") -> Line:
    errors = f"{agent.errors:,} ({agent.errors / agent.runs:.0%})" if agent.runs else _UNKNOWN
    errors_style = ""
    if agent.incomplete:
        errors += f", {agent.incomplete:,} incomplete"
        errors_style = "yellow"
    if agent.errors:
        errors_style = "red"
    tokens = _show("tokens", agent.tokens) + _plus_if_partial(agent.runs_with_tokens, agent)
    cost = _show("cost_usd", agent.cost_usd) + _plus_if_partial(agent.runs_with_cost, agent)
    return [
        (shorten(agent.agent, 40), "bold"),
        (f"{agent.runs:,}", "" if agent.runs else "yellow"),
        (errors, errors_style),
        (f"{agent.tool_errors:,}", ""),
        (_show("latency_ms", agent.median_ms), ""),
        (_show("latency_ms", agent.p95_ms), ""),
        (tokens, ""),
        (f"~{cost}" if agent.cost_is_estimate else cost, ""),
        (_show_time(agent.last_run), "dim"),
    ]


def _plus_if_partial(runs_with_figure: int, agent: "AgentSummary") -> str:
    return "+" if 0 < runs_with_figure < agent.runs else ""


def _footnote(agents: list["AgentSummary"], since: datetime) -> str:
    sentences = [f"Since {_show_time(since)}; times are UTC."]
    if any(agent.cost_is_estimate for agent in agents):
        sentences.append("~ is estimated from list prices.")
    if any(
        _plus_if_partial(count, agent)
        for agent in agents
        for count in (agent.runs_with_tokens, agent.runs_with_cost)
    ):
        sentences.append("+ means that some runs lack it.")
    return " ".join(sentences)


def _print_table(titles: Sequence[str], rows: Sequence[Line], *, numbers: Container[str]) -> None:
    """Print rows of styled cells in columns. Those with titles in ``numbers`` align right."""
    lines = [[(title, "dim") for title in titles], *rows]
    lines = [[(printable(text), style) for text, style in line] for line in lines]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*lines, strict=True)]
    for line in lines:
        for column, (text, style) in enumerate(line):
            padding = " " * (widths[column] - cell_len(text))
            cell = padding + text if titles[column] in numbers else text + padding
            is_last = column == len(line) - 1
            line[column] = (cell.rstrip() if is_last else f"{cell}  ", style)
    print_lines(lines)


def _show(figure: str, value: float | None) -> str:
    return _UNKNOWN if value is None else show_figure(figure, value)


def _show_time(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")


def _tell(text: str) -> None:
    """Write to standard error, so that standard output holds only the data."""
    click.echo(printable(text), err=True)
