"""The options that choose among stored runs."""

from typing import get_args

import click

from heeler_toolkit.internals import MOMENT, RunStatus, together, which_store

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
