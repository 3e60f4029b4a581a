"""``heeler schema``."""

import json

import click

from heeler_toolkit._cli.output import write_out
from heeler_toolkit._cli.streams import reserve_stdout
from heeler_toolkit._suites.json_schema import suite_schema
from heeler_toolkit._suites.load import project_catalogue


@click.command()
@click.option("--plugin", "plugins", metavar="MODULE", multiple=True, help="Custom scorers.")
@click.option("-o", "--output", metavar="FILE", default="-", help="Where to write; - is stdout.")
def schema(plugins: tuple[str, ...], output: str) -> None:
    """Print the JSON Schema of suites, with your own scorers, for an editor to use."""
    reserve_stdout()
    text = json.dumps(suite_schema(project_catalogue(plugins)), indent=1)
    write_out(output, [f"{text}\n".encode()])
