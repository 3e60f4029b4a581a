"""``heeler stats``."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from heeler_monitor._commands.table import UNKNOWN, figure, moment, print_table
from heeler_monitor._opening import open_database
from heeler_toolkit.internals import MOMENT, Line, dumps, printable, shorten, which_store, write_out

if TYPE_CHECKING:
    from heeler_monitor._store.summaries import Summary

_TITLES = ("AGENT", "RUNS", "ERRORS", "TOOL ERRORS", "MEDIAN", "P95", "TOKENS", "COST", "LAST RUN")


@click.command()
@which_store
@click.option("--since", type=MOMENT, default="1d", help="Such as 2h, 7d or 2026-03-14 [1d].")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each agent.")
def stats(db: str | None, since: datetime, as_json: bool) -> None:
    """Summarise each agent's last day: its runs, errors, latency, tokens and cost."""
    database = open_database(db, create=False)
    from heeler_monitor._store.indexing import index
    from heeler_monitor._store.summaries import summarise
    from heeler_monitor._store.unended import file_unended

    index(database)
    file_unended(database, since)
    agents = summarise(database, since)
    if not agents:
        click.echo(printable(f"The store {database.name} has no runs yet."), err=True)
    elif as_json:
        write_out("-", (dumps(agent._asdict()) + b"\n" for agent in agents))
    else:
        rows = list(map(_row, agents))
        print_table(_TITLES, rows, right=_TITLES[1:-1])
        marks = "".join(text for row in rows for text, _ in row[6:8])
        notes = {"~": "~ is estimated from list prices.", "+": "+ means that some runs lack it."}
        said = [note for mark, note in notes.items() if mark in marks]
        click.echo(" ".join([f"Since {moment(since)}; times are UTC.", *said]), err=True)


def _row(agent: "Summary") -> Line:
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
