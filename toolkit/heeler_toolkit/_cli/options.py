"""Options that several commands share, each as a decorator for a command."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from heeler._errors import HeelerError
from heeler_toolkit._inputs.reader import StoredRuns
from heeler_toolkit._periods import moment, period

_Command = TypeVar("_Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Make one decorator of several. ``--help`` lists the options in the order given."""

    def add(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


class _Parsed(click.ParamType):  # type: ignore[type-arg]  # older clicks take no argument
    """The type of an option whose text one of Heeler's own functions parses."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except HeelerError as error:
            self.fail(str(error), param, ctx)


PERIOD = _Parsed("period", period)
MOMENT = _Parsed("time", moment)

which_store = click.option(
    "--db", metavar="FILE_OR_URL", help="The store [HEELER_DB, or else your own]."
)
how_to_read = together(
    click.option("--from", "format", metavar="FORMAT", help="Do not detect; see `adapters`."),
    click.option("--map", "mapping", metavar="FILE", help="A YAML mapping for your own log."),
    click.option("--skip-bad", is_flag=True, help="Only warn of records that cannot be read."),
)
custom_scorers = click.option(
    "--plugin", "plugins", metavar="MODULE", multiple=True, help="Custom scorers."
)
what_to_redact = together(
    click.option("--redact", is_flag=True, help="Mask keys, tokens, passwords and card numbers."),
    click.option(
        "--redact-pattern",
        "patterns",
        metavar="REGEX",
        multiple=True,
        help="Mask this too. Implies --redact, and may be repeated.",
    ),
)
where_to_work = together(
    click.option("--workers", metavar="N", type=int, default=1, help="Use N processes."),
    click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at this address."),
)


def or_stored_runs(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that choose stored runs, and pass them on as ``stored``."""

    @click.option("--db", metavar="FILE_OR_URL", help="Read this store's runs, or those named.")
    @click.option("--name", metavar="AGENT", help="Read this agent's stored runs.")
    @click.option("--since", type=MOMENT, help="Read stored runs since 2h, 7d or 2026-03-14.")
    @wraps(command)
    def with_stored(*, db: str | None, name: str | None, since: Any, **others: Any) -> Any:
        return command(stored=StoredRuns(db, name, since), **others)

    return with_stored
