"""``heeler mutate``, which measures a suite by the faults that it catches."""

import sys
from functools import partial
from typing import Any

import click

from heeler._errors import HeelerError
from heeler._json import dumps
from heeler._registry import warn
from heeler_toolkit._cli.options import custom_scorers, how_to_read, or_stored_runs
from heeler_toolkit._cli.output import refuse_to_replace, reserve_stdout
from heeler_toolkit._cli.report_files import ReportingCommand, write_reports
from heeler_toolkit._cli.run import input_files
from heeler_toolkit._reports.terminal import print_lines
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import EvalRun, TestCase
from heeler_toolkit._suites.load import load_suite


@click.command(cls=ReportingCommand)
@click.argument("suites", metavar="[SUITE]...", nargs=-1)
@click.option("--traces", metavar="PATH", multiple=True, help="Runs that the suite passes.")
@or_stored_runs
@how_to_read
@custom_scorers
@click.option("--min-score", metavar="SHARE", type=float, help="Fail if fewer are caught (0 to 1).")
@click.option("--seed", metavar="N", type=int, default=0, help="Plant other mutants [0].")
@click.option("--json-out", metavar="FILE", help="Write every mutant as JSON; - is stdout.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def mutate(
    suites: tuple[str, ...],
    traces: tuple[str, ...],
    plugins: tuple[str, ...],
    min_score: float | None,
    seed: int,
    json_out: str | None,
    force: bool,
    **reading: Any,
) -> None:
    """Plant faults in passing runs, and show which of them a suite lets through.

    It names a check that would catch each, and calls no model. Exits 1 if the score is below
    --min-score, and 2 if the suite fails already or no fault can be planted.
    """
    # This imports every scorer, which `heeler --help` does not need.
    from heeler_toolkit._mutation.mutate import mutate as mutate_suite

    if min_score is not None and not 0 <= min_score <= 1:
        raise HeelerError(f"--min-score must be from 0 to 1, not {min_score:g}")
    settings = Settings(traces=traces or None, progress=True, **reading)
    reserve_stdout()
    suite = load_suite(*suites, plugins=plugins)
    _require_runs(suite, settings)
    refuse_to_replace(json_out, input_files(suites, suite, settings), force=force)
    outcome = mutate_suite(suite, settings, seed)
    for warning in outcome.warnings:
        warn(warning)
    write_reports(
        {json_out: [dumps(outcome.to_dict(min_score)), b"\n"]} if json_out else {},
        show=partial(print_lines, outcome.lines(min_score)),
    )
    sys.exit(0 if outcome.reaches(min_score) else 1)


def _require_runs(suite: list[TestCase | EvalRun], settings: Settings) -> None:
    if settings.traces or settings.stored:
        return
    for case in suite:
        if isinstance(case, TestCase) and not (case.traces or case.trace_id):
            raise HeelerError(
                f"the case {case.name!r} has no runs to mutate; pass --traces or --db"
            )
