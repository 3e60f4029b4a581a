"""The ways in: a list of runs, or a suite."""

from collections.abc import Iterable
from typing import Unpack

from heeler._reading.paths import StrPath
from heeler_toolkit._reports.report import Report
from heeler_toolkit._runner.job import Job, Suite
from heeler_toolkit._runner.settings import RunOptions, Settings
from heeler_toolkit._suites.case import EvalRun


def run(
    eval_runs: Iterable[EvalRun], *, fail_fast: bool = False, allow_inconclusive: bool = False
) -> Report:
    """Check each trace against its case."""
    return run_suite(eval_runs, fail_fast=fail_fast, allow_inconclusive=allow_inconclusive)


def run_suite(suite: StrPath | Suite, **options: Unpack[RunOptions]) -> Report:
    """Do what ``heeler run`` does. ``suite`` is a path, or what ``load_suite`` returns.

    To run an ``agent``, give a callable or "module:callable". Each case has ``runs`` runs, of which
    ``concurrency`` go at once, each within ``timeout`` seconds. ``save_traces`` is a folder for
    the runs, with their secrets masked unless ``keep`` says otherwise, as for ``capture``.

    To check recordings, give ``traces``, as paths or traces, in place of those that the cases name.
    ``format``, ``mapping`` and ``skip_bad`` are as for ``load``. They are converted and checked in
    ``workers`` processes, or on the Dask cluster at ``scheduler``.

    With ``tags``, only cases that have one of them run. ``progress`` shows a bar, on a terminal.
    After Ctrl-C, the KeyboardInterrupt has a ``report`` of the runs that had ended.
    """
    return Job(suite, Settings(**options)).run()


async def arun_suite(suite: StrPath | Suite, **options: Unpack[RunOptions]) -> Report:
    """As ``run_suite``, with an async agent on the running loop, and a plain one in threads."""
    return await Job(suite, Settings(**options)).arun()
