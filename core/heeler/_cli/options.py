"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def add(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


how_to_read = together(
    click.option("--from", "format", metavar="FORMAT", help="Do not detect; see `adapters`."),
    click.option("--map", "mapping", metavar="FILE", help="A YAML mapping for your own log."),
    click.option("--skip-bad", is_flag=True, help="Only warn of records that cannot be read."),
)
where_to_work = together(
    click.option("--workers", metavar="N", type=int, default=1, help="Use N processes."),
    click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at this address."),
)
