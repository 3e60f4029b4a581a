"""The report files of a command that gives a verdict: voiding the old ones, and writing the new.

If a command crashes, an earlier run's report could be taken for its result. So the old report is
voided before anything else: it is replaced by a notice that there is no result. (Deleting it would
lose the file's permissions.) The command's inputs are not yet known at that point, so a file is
replaced only if it begins as a Heeler report does.
"""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from heeler._errors import HeelerError, ProblemsError
from heeler._files import is_stream, write_whole
from heeler._registry import warn
from heeler_toolkit._cli.output import is_stdout, reserve_stdout, write_out
from heeler_toolkit._reports.report import Report

REPORT_OPTIONS = {"json_out": "json", "html": "html", "junit": "junit", "markdown": "markdown"}
"""The format that each option writes."""

_NO_RESULT = "The latest run has not finished, so there is no result."
_HEAD_BYTES = 1024
_REPORT_BEGINNINGS = {
    "json": r'\{\s*"schema_version": ?\d+,\s*"passed":',
    "html": r"<!doctype html>.*· Heeler report</title>",
    "junit": r'<\?xml [^>]*>\s*<testsuites name="heeler"',
    "markdown": r"## (✅|❌) Heeler: (passed|failed)",
}
_NOTICES = {
    "html": f"<!doctype html>\n<title>Heeler: no result</title>\n<p>{_NO_RESULT}</p>\n",
    "junit": (
        '<testsuites><testsuite name="heeler" tests="1" errors="1">'
        f'<testcase name="the suite as a whole"><error message="{_NO_RESULT}"/></testcase>'
        "</testsuite></testsuites>\n"
    ),
    "markdown": f"## ❌ Heeler: no result\n\n{_NO_RESULT}\n",
}


class ReportingCommand(click.Command):
    """A command that voids old reports, even if its other options are wrong."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError:
            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            super().parse_args(lenient, args)
            _void_old_reports(lenient.params)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        _void_old_reports(ctx.params)
        return super().invoke(ctx)


def write_reports(reports: dict[str, Iterable[bytes]], show: Callable[[], None]) -> None:
    """Write each report to its target, even if another fails, and then ``show`` the summary.

    Files are written before pipes, since a pipe's reader may stall. A pipe whose reader has left is
    not an error. If a report goes to standard output, the summary goes to standard error.
    """
    problems = []
    for target in sorted(reports, key=lambda target: target == "-" or is_stream(Path(target))):
        try:
            with suppress(BrokenPipeError):
                write_out(target, reports[target])
        except HeelerError as error:
            problems.append(str(error))
    try:
        with redirect_stdout(sys.stderr if any(map(is_stdout, reports)) else reserve_stdout()):
            show()
    except OSError as error:
        warn(f"standard output cannot be written: {error.strerror}")
    if problems:
        raise ProblemsError(*problems)


def _void_old_reports(options: dict[str, Any]) -> None:
    if not options.get("force", True):  # a command that has --force replaces nothing without it
        return
    for target in map(options.get, REPORT_OPTIONS):
        if isinstance(target, str) and target != "-":
            with suppress(OSError, HeelerError):  # the later check of each output reports these
                _void_if_a_report(Path(target))


def _void_if_a_report(path: Path) -> None:
    if is_stream(path):
        return
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for format, beginning in _REPORT_BEGINNINGS.items():
        if not re.match(beginning.encode(), head, re.DOTALL):
            continue
        if format == "json":  # a program reads it, and expects every key
            Report(cases=[], complete=False).save(path)
        else:
            write_whole(path, [_NOTICES[format].encode()])
