"""``heeler run``."""

from typing import Any

import click

from heeler_toolkit._cli.report_files import ReportingCommand
from heeler_toolkit._cli.suite_command import SuiteCommand, exit_with, suite_options


@click.command(cls=ReportingCommand)
@suite_options
def run(**options: Any) -> None:
    """Check an agent, or its recorded runs, against a suite.

    A SUITE is a YAML, JSON or Python file, or a folder of them. The default is the one in
    [tool.heeler], or else evals/. Options that name things may be repeated.

    Exits 0 if everything passed, 1 if a check failed or was inconclusive, and 2 if a record could
    not be read or nothing could be checked.
    """
    exit_with(SuiteCommand(options).run())
