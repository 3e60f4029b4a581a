"""``heeler watch``: reading its options, and making one pass or many.

A webhook's URL is its password, so no error here quotes an argument that could be one.
"""

import sys
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import click

from heeler import HeelerError
from heeler_monitor._opening import monitor_extra, open_database
from heeler_toolkit.internals import PERIOD, custom_scorers, together, which_store

if TYPE_CHECKING:
    from heeler_monitor._store.database import Database
    from heeler_monitor._watchdog.alerts.destinations import Destination
    from heeler_monitor._watchdog.scoring import Suite


def _url_option(name: str, what: str) -> Any:
    variable = f"HEELER_{name.upper()}_URL"
    help_ = f"Post to {what} [{variable}]."
    return click.option(f"--{name}", metavar="URL", multiple=True, envvar=variable, help=help_)


_where_to = together(
    click.option("--file", "files", metavar="FILE", multiple=True, help="Add lines of JSON."),
    _url_option("discord", "Discord"),
    _url_option("slack", "Slack"),
    _url_option("webhook", "any webhook"),
)


# Click would quote a stray argument, which may well be a webhook's URL.
@click.command(context_settings={"allow_extra_args": True})
@which_store
@click.option("--every", type=PERIOD, help="Go on watching, such as every 15m [once].")
@click.option("--window", type=PERIOD, default="2h", help="How far back to look [2h].")
@click.option("--suite", "suites", metavar="PATH", multiple=True, help="Score it on new runs.")
@custom_scorers
@click.option("--config", metavar="FILE", type=Path, help="Thresholds [[tool.heeler.watch]].")
@_where_to
@click.option(
    "--accept",
    "accepted",
    metavar="NUMBER",
    type=click.IntRange(1, 2**31 - 1),
    multiple=True,
    help="Close this incident: it is the new normal.",
)
def watch(
    db: str | None,
    every: timedelta | None,
    window: timedelta,
    suites: tuple[str, ...],
    plugins: tuple[str, ...],
    config: Path | None,
    accepted: tuple[int, ...],
    **where_to: tuple[str, ...],
) -> None:
    """Alert on what has gone wrong in the stored runs. Exit with 1 while an incident is open."""
    if click.get_current_context().args:
        raise HeelerError("watch takes no arguments; a URL follows --discord, --slack or --webhook")
    if timedelta(0) in (every, window):
        raise HeelerError("--every and --window must be longer than 0s")
    with monitor_extra():
        from heeler_monitor._watchdog.inspection import Inspector
        from heeler_monitor._watchdog.thresholds import read_settings
        from heeler_monitor._watchdog.watching import repeat, watch_once

    settings = read_settings(config)
    suite = _load_suite(suites, plugins)
    destinations = _destinations(**where_to)
    stop = Event()

    # The store is opened in a pass, so that --every tries again if the database is down at first.
    @cache
    def inspector() -> Inspector:
        database = open_database(db, create=False)
        _refuse_the_stores_files(database, where_to["files"])
        _accept(database, accepted)
        return Inspector(database, window, settings, suite, stop)

    if every is None:
        sys.exit(watch_once(inspector(), destinations))
    repeat(lambda: watch_once(inspector(), destinations), every, stop)


def _load_suite(paths: tuple[str, ...], plugins: tuple[str, ...]) -> "Suite | None":
    if not paths:
        return None
    from heeler import load_suite
    from heeler_monitor._watchdog.scoring import Suite

    with redirect_stdout(sys.stderr):  # standard output is for alerts alone
        return Suite(load_suite(*paths, plugins=plugins))


def _destinations(files: tuple[str, ...], **urls: tuple[str, ...]) -> "list[Destination]":
    from heeler_monitor._watchdog.alerts.destinations import Discord, File, Slack, Terminal, Webhook

    if any("://" in file for file in files):
        raise HeelerError("--file takes a path; a URL follows --discord, --slack or --webhook")
    hooks = [hook(url) for hook in (Discord, Slack, Webhook) for url in urls[hook.kind]]
    return [Terminal(), *(File(Path(file).expanduser()) for file in files), *hooks]


def _refuse_the_stores_files(database: "Database", files: tuple[str, ...]) -> None:
    for path in (Path(file).expanduser() for file in files):
        if path.exists() and any(map(path.samefile, database.files())):
            raise HeelerError(f"{path}: it is the store; write somewhere else")


def _accept(database: "Database", numbers: tuple[int, ...]) -> None:
    from heeler_monitor._watchdog.incidents import accept

    for number in dict.fromkeys(numbers):
        if not accept(database, number, datetime.now(UTC)):
            raise HeelerError(f"there is no open incident #{number}")
