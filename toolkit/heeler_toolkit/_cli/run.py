"""WRITE THIS DOCSTRING."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, get_args

import click

from heeler._capture.keeping import Keep
from heeler._errors import HeelerError
from heeler_toolkit._cli.options import (
    custom_scorers,
    how_to_read,
    or_stored_runs,
    together,
    where_to_work,
)
from heeler_toolkit._cli.output import is_stdout, protect_inputs, refuse_unwritable, reserve_stdout
from heeler_toolkit._cli.report_files import REPORT_OPTIONS, ReportingCommand, deliver
from heeler_toolkit._config import read_config
from heeler_toolkit._inputs.reader import raise_for_bad_records
from heeler_toolkit._reports import formats
from heeler_toolkit._reports.report import Report
from heeler_toolkit._runner.run import Interrupted, SuiteRun
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import TestCase
from heeler_toolkit._suites.load import load_suite, suite_files

# FORMER MODULE suite_command: What ``run``, ``baseline`` and ``check`` share: their options, the run, and the reports.

_INTERRUPTED = 130

suite_options = together(
    click.argument("suites", metavar="[SUITE]...", nargs=-1),
    click.option("--agent", metavar="MODULE:CALLABLE", help="Run this on each case's input."),
    click.option("--runs", metavar="N", type=click.IntRange(1), help="Runs of each case."),
    click.option("--concurrency", metavar="N", type=click.IntRange(1), help="Runs at once [1]."),
    click.option("--timeout", metavar="SECONDS", type=float, help="For each run [none]."),
    click.option("--save-traces", metavar="DIR", help="Keep each run there as it ends."),
    click.option(
        "--keep",
        type=click.Choice(get_args(Keep)),
        help="What --save-traces keeps of the text [redacted].",
    ),
    click.option("--traces", metavar="PATH", multiple=True, help="Check recorded runs instead."),
    or_stored_runs,
    how_to_read,
    where_to_work,
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag."),
    custom_scorers,
    click.option("--allow-inconclusive", is_flag=True, help="Do not fail for missing evidence."),
    click.option("--fail-fast", is_flag=True, help="Stop once a case cannot pass."),
    click.option("--json-out", metavar="FILE", help="Write the report as JSON; - is stdout."),
    click.option("--html", metavar="FILE", help="Write it as one web page."),
    click.option("--junit", metavar="FILE", help="Write it as JUnit XML."),
    click.option("--markdown", metavar="FILE", help="Write it for a pull request."),
    click.option("-v", "--verbose", is_flag=True, help="Show every check of every run."),
)


class SuiteCommand:
    """``own_file`` is one more file that the command reads or writes, which no report may hit."""

    def __init__(self, options: dict[str, Any], own_file: str | None = None) -> None:
        self._suites, self._plugins = options.pop("suites"), options.pop("plugins")
        self._verbose = options.pop("verbose")
        targets = {kind: options.pop(option) for option, kind in REPORT_OPTIONS.items()}
        self._targets = {kind: target for kind, target in targets.items() if target is not None}
        self._written = [*self._targets.values(), *filter(None, [own_file])]
        places = {"-" if is_stdout(t) else os.path.realpath(t) for t in self._written}
        if len(places) < len(self._written):
            raise HeelerError("each report, and the baseline, needs a file of its own")
        for target in self._targets.values():
            refuse_unwritable(target)
        self._settings = _settings(options)

    def run(self, then: Callable[[Report], Report] = lambda report: report) -> Report:
        """Run the suite, and write and show the report as ``then`` leaves it."""
        reserve_stdout()
        suite = load_suite(*self._suites, plugins=self._plugins)
        self._protect_inputs(case for case in suite if isinstance(case, TestCase))
        try:
            report = SuiteRun(suite, self._settings).run()
        except Interrupted as interruption:
            report = interruption.report
        report = then(report)
        reports = {target: formats.chunks(report, kind) for kind, target in self._targets.items()}
        deliver(reports, show=partial(report.print, self._verbose))
        if report.interrupted:
            sys.exit(_INTERRUPTED)
        if not report.skip_bad:
            raise_for_bad_records(report.bad_records, skip_bad=False, any_read=True)
        return report

    def _protect_inputs(self, cases: Iterable[TestCase]) -> None:
        own = [p for case in cases if isinstance(case.traces, list) for p in case.traces]
        given: Any = self._settings.traces or ([] if self._settings.agent else own)
        inputs = [*suite_files(self._suites), *given, *filter(None, [self._settings.mapping])]
        for target in self._written:
            protect_inputs(target, inputs)


def exit_with(report: Report) -> NoReturn:
    sys.exit(0 if report.passed else 1)


def _settings(options: dict[str, Any]) -> Settings:
    config = read_config()
    defaults = {key: config.defaults.get(key) for key in ("concurrency", "timeout", "keep")}
    given = {key: value for key, value in options.items() if value not in (None, ())}
    if "traces" not in given and not given["stored"]:
        defaults["save_traces"] = config.defaults.get("save_traces")
    defaults["default_runs"] = config.defaults.get("runs")
    if reference := config.defaults.get("agent"):
        defaults["default_agent"] = partial(_default_agent, reference, config.root)
    known = {key: value for key, value in defaults.items() if value is not None}
    return Settings(**{**known, **given}, progress=True)


def _default_agent(reference: str, root: Path) -> Any:
    from heeler_toolkit._runner.agents import Agent

    return Agent(reference, root)


# FORMER MODULE run: ``heeler run``.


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
