"""``heeler list``."""

from contextlib import suppress
from typing import Any

import click

from heeler_monitor._commands.filters import which_runs
from heeler_monitor._commands.table import UNKNOWN, figure, moment, print_table
from heeler_monitor._opening import open_database
from heeler_toolkit.internals import HeelerError, Line, Masker, dumps, shorten, write_out

_TITLES = ("ID", "TIME (UTC)", "AGENT", "STATUS", "LATENCY", "TOKENS", "CALLS", "INPUT")
_STYLES = {"ok": "green", "error": "red"}


@click.command("list")
@which_runs
@click.option("--limit", metavar="N", type=click.IntRange(1), default=20, help="How many [20].")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each run.")
def list_(db: str | None, limit: int, as_json: bool, **filters: Any) -> None:
    """List stored runs, newest first."""
    database = open_database(db, create=False)
    from heeler_monitor._store.listing import Query, summaries

    found = summaries(database, Query(**filters, limit=limit + 1))
    shown = [_masked(run._asdict(), database) for run in found[:limit]]
    if as_json:
        write_out("-", (dumps(run) + b"\n" for run in shown))
    elif found:
        print_table(_TITLES, [_row(run) for run in shown], right=_TITLES[4:7])
    if not found:
        click.echo("No stored run matches.", err=True)
    elif len(found) > limit:
        click.echo("There are more; raise --limit to see them.", err=True)


def _masked(row: dict[str, Any], database: Any) -> dict[str, Any]:
    """A row has only the start of each text, and the rest of the run may say what is secret."""
    from heeler_monitor._store.figures import storable
    from heeler_monitor._store.listing import fetch

    masker, texts = Masker(()), {name: row[name] for name in ("input", "error")}
    with suppress(HeelerError):  # a damaged run is still listed
        trace = fetch(database, row["id"])
        masker, texts = Masker((), trace), {"input": trace.input, "error": trace.error}
    texts |= {name: row[name] for name in ("agent", "action")}
    if masker.has_nothing_to_mask(texts.values()):
        return row
    return row | {name: text and storable(text) for name, text in masker.data(texts).items()}


def _row(run: dict[str, Any]) -> Line:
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
