"""``heeler run``, and what ``baseline`` and ``check`` share with it: options, running and reports.

Every file that will be written is checked before the first run. An interrupted suite still gets
its reports, which say that they are not complete.
"""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, get_args

import click

from heeler._capture.keeping import Keep
from heeler._errors import HeelerError, ProblemsError
from heeler._reading.losses import raise_for_bad_records
from heeler_toolkit._cassettes.options import Mode
from heeler_toolkit._cli.main import INTERRUPTED
from heeler_toolkit._cli.options import (
    custom_scorers,
    how_to_read,
    or_stored_runs,
    together,
    where_to_work,
)
from heeler_toolkit._cli.output import is_stdout, protect_inputs, refuse_unwritable, reserve_stdout
from heeler_toolkit._cli.report_files import REPORT_OPTIONS, ReportingCommand, write_reports
from heeler_toolkit._config import read_config
from heeler_toolkit._reports.report import Report, render
from heeler_toolkit._reports.report_lines import problem_lines
from heeler_toolkit._runner.run import Interrupted, SuiteRun, load_for
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import EvalRun, TestCase
from heeler_toolkit._suites.load import suite_files

_CASSETTE_SETTINGS = ("cassettes", "mode", "match", "ignore")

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
    click.option("--cassettes", metavar="DIR", help="Give each case a cassette in this folder."),
    click.option(
        "--mode",
        type=click.Choice(get_args(Mode)),
        help="Make every call, make none, or call only the model [replay].",
    ),
    click.option(
        "--live-tool", "live_tools", metavar="TOOL", multiple=True, help="Let it run in a replay."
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


@click.command(cls=ReportingCommand)
@click.option("--case", "names", metavar="ID", multiple=True, help="Only the case with this id.")
@suite_options
def run(**options: Any) -> None:
    """Check an agent, or its recorded runs, against a suite.

    A SUITE is a YAML, JSON or Python file, or a folder of them. The default is the one in
    [tool.heeler], or else evals/. Options that name things may be repeated.

    Exits 0 if everything passed, 1 if a check failed or was inconclusive, and 2 if a record could
    not be read, a cassette or a mock could not be used, or nothing could be checked.
    """
    exit_with(run_and_report(**options))


def exit_with(report: Report) -> NoReturn:
    sys.exit(0 if report.passed else 1)


def run_and_report(
    *,
    suites: tuple[str, ...],
    plugins: tuple[str, ...],
    verbose: bool,
    baseline_path: str | None = None,
    add_gate: Callable[[Report], Report] | None = None,
    **options: Any,
) -> Report:
    """Run a suite as ``suite_options`` say, then write its reports and print its result.

    No report may go to ``baseline_path``. ``add_gate`` compares the report with that baseline
    before it is written.
    """
    targets = {
        format: target
        for option, format in REPORT_OPTIONS.items()
        if (target := options.pop(option)) is not None
    }
    outputs = list(targets.values())
    if baseline_path:
        outputs.append(baseline_path)
    _require_distinct(outputs)
    for target in targets.values():
        refuse_unwritable(target)
    settings = _settings(options, _command(suites, plugins, options))
    reserve_stdout()
    suite = load_for(settings, suites, plugins)
    inputs = input_files(suites, suite, settings)
    for output in outputs:
        protect_inputs(output, inputs)

    try:
        report = SuiteRun(suite, settings).run()
    except Interrupted as interruption:
        report = interruption.report
    if add_gate:
        report = add_gate(report)

    reports = {target: render(report, format) for format, target in targets.items()}
    write_reports(reports, show=partial(report.print, verbose))
    if report.interrupted:
        sys.exit(INTERRUPTED)
    if not report.skip_bad:
        raise_for_bad_records(report.bad_records, skip_bad=False, any_read=True)
    _raise_for_runs_in_error(report)
    return report


def _raise_for_runs_in_error(report: Report) -> None:
    """Raise if a mock could not be used, or a recording was not written."""
    problems = {
        f"{case.name}: {problem_lines(case.results[index])[0]}": None
        for case in report.cases
        for index, verdict in enumerate(case.results.verdicts)
        if verdict.problem == "error"
    }
    if problems:
        raise ProblemsError(*problems)


def _require_distinct(outputs: list[str]) -> None:
    places = {"-" if is_stdout(output) else os.path.realpath(output) for output in outputs}
    if len(places) < len(outputs):
        raise HeelerError("each report, and the baseline, needs a file of its own")


def input_files(
    suites: tuple[str, ...], suite: Iterable[TestCase | EvalRun], settings: Settings
) -> list[Any]:
    """Return what running a suite reads: its own files, the recorded runs, and a mapping."""
    files: list[Any] = list(suite_files(suites))
    if isinstance(settings.traces, tuple):
        files += settings.traces
    elif not settings.agent:
        for case in suite:
            if isinstance(case, TestCase) and isinstance(case.traces, list):
                files += case.traces
    if settings.mapping:
        files.append(settings.mapping)
    return files


def _command(
    suites: tuple[str, ...], plugins: tuple[str, ...], options: dict[str, Any]
) -> list[str]:
    """Return the ``heeler run`` that has this suite, agent and cassettes, for advice to quote."""
    words = ["heeler", "run", *suites]
    for name in ("agent", "cassettes", "timeout"):
        if options[name] is not None:
            words += [f"--{name}", str(options[name])]
    for option, values in (("--plugin", plugins), ("--live-tool", options["live_tools"])):
        words += [word for value in values for word in (option, value)]
    return words


def _settings(options: dict[str, Any], command: list[str]) -> Settings:
    """Combine the options that were given with the defaults in ``[tool.heeler]``."""
    config = read_config()
    given = {key: value for key, value in options.items() if value not in (None, ())}
    defaults = {key: config.defaults.get(key) for key in ("concurrency", "timeout", "keep")}
    defaults["default_runs"] = config.defaults.get("runs")
    if "traces" not in given and not given["stored"]:  # recorded runs are not saved again
        defaults["save_traces"] = config.defaults.get("save_traces")
        if "agent" in given or "agent" in config.defaults:
            defaults |= {key: config.defaults.get(key) for key in _CASSETTE_SETTINGS}
    given["live_tools"] = [*config.defaults.get("live_tools", ()), *options["live_tools"]]
    if reference := config.defaults.get("agent"):
        defaults["default_agent"] = partial(_default_agent, reference, config.root)
    configured = {key: value for key, value in defaults.items() if value is not None}
    if options["live_tools"]:  # whoever names one expects that no other tool will run
        configured.setdefault("mode", "replay")
    return Settings(**(configured | given), command=command, progress=True)


def _default_agent(reference: str, root: Path) -> Any:
    from heeler_toolkit._runner.agents import Agent  # checking recorded runs does not need it

    return Agent(reference, root)
