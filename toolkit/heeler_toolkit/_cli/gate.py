"""``heeler baseline`` and ``heeler check``: ``heeler run``, with a baseline to write or to meet.

Both look at the baseline's file before the suite runs, so that a mistake there costs no model
calls.
"""

from dataclasses import fields
from functools import partial
from typing import Any

import click

from heeler._errors import HeelerError
from heeler._registry import warn
from heeler._text import counted, printable
from heeler_toolkit._cli.output import is_stdout, refuse_unwritable
from heeler_toolkit._cli.report_files import ReportingCommand
from heeler_toolkit._cli.run import exit_with, run_and_report, suite_options
from heeler_toolkit._config import read_config
from heeler_toolkit._gate.baseline import (
    DEFAULT_PATH,
    baseline_to_replace,
    read_baseline,
    save_baseline,
)
from heeler_toolkit._gate.compare import Limits, with_gate


@click.command(cls=ReportingCommand)
@click.option("-o", "--output", metavar="FILE", help=f"Default: {DEFAULT_PATH}.")
@suite_options
def baseline(output: str | None, **options: Any) -> None:
    """Record how the suite does now, for `heeler check` to compare with.

    Exits 0 once the file is written, even if some runs failed. If it cannot be, the old one stays.
    """
    path = _baseline_path(output)
    if is_stdout(path):
        raise HeelerError("a baseline is a file to keep, so it cannot go to standard output")
    refuse_unwritable(path)
    baseline_to_replace(path)  # raises for a file from a newer Heeler
    report = run_and_report(baseline_path=path, **_without_fail_fast(options))
    save_baseline(report, path)
    click.echo(printable(f"Wrote {counted(len(report.cases), 'case')} to {path}"), err=True)


@click.command(cls=ReportingCommand)
@click.option("--baseline", "given_path", metavar="FILE", help=f"Default: {DEFAULT_PATH}.")
@click.option("--tolerance", metavar="SHARE", type=float, help="How far a rate may fall [0].")
@click.option("--alpha", metavar="CHANCE", type=float, help="Only a significant drop fails.")
@click.option("--max-token-growth", metavar="SHARE", type=float, help="Per run [0.25].")
@click.option("--max-cost-growth", metavar="SHARE", type=float, help="Per run [0.25].")
@click.option("--max-latency-growth", metavar="SHARE", type=float, help="Per run [no limit].")
@suite_options
def check(given_path: str | None, **options: Any) -> None:
    """Run the suite, and fail if it does worse than the baseline.

    Exits 1 if a case's pass rate fell, any check fails more often, a case has vanished, a new case
    or check fails, or tokens, cost or latency grew past their limit.
    """
    path = _baseline_path(given_path)
    limits = _limits({field.name: options.pop(field.name) for field in fields(Limits)})
    add_gate = partial(with_gate, baseline=read_baseline(path), path=path, limits=limits)
    exit_with(run_and_report(baseline_path=path, add_gate=add_gate, **_without_fail_fast(options)))


def _limits(given: dict[str, Any]) -> Limits:
    """Take each limit from its option, or else from ``[tool.heeler]``, or leave its default."""
    defaults = read_config().defaults
    chosen = {key: defaults.get(key) if value is None else value for key, value in given.items()}
    return Limits(**{key: value for key, value in chosen.items() if value is not None})


def _without_fail_fast(options: dict[str, Any]) -> dict[str, Any]:
    if options["fail_fast"]:
        warn("--fail-fast does nothing here, since a rate needs every run")
    return {**options, "fail_fast": False}


def _baseline_path(given: str | None) -> str:
    return read_config().defaults.get("baseline", DEFAULT_PATH) if given is None else given
