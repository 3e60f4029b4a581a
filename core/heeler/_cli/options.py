"""Options that several commands share."""

import click

trace_format = click.option(
    "--from", "format_name", metavar="FORMAT", help="Do not detect the format; see `adapters`."
)
