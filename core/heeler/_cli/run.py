"""``heeler run``."""

import sys
from contextlib import redirect_stdout

import click

from heeler._cli.options import how_to_read, where_to_work
from heeler._cli.output import refuse_to_overwrite, write_out
from heeler._reading.reader import settle
from heeler._reports.json_report import json_chunks
from heeler._runner.run import run_suite
from heeler._suites.case import TestCase
from heeler._suites.finding import suite_files
from heeler._suites.load import load_suite


@click.command()
@click.argument("suites", metavar="[SUITE]...", nargs=-1)
@click.option("--traces", metavar="PATH", multiple=True, help="A file, folder or glob; - is stdin.")
@how_to_read
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@click.option("--plugin", "plugins", metavar="MODULE", multiple=True, help="Custom scorers.")
@click.option("--json-out", metavar="FILE", help="Write the JSON report; - for standard output.")
@click.option("--allow-inconclusive", is_flag=True, help="Do not fail for missing evidence.")
@click.option("--fail-fast", is_flag=True, help="Stop once the suite cannot pass.")
@where_to_work
@click.option("-v", "--verbose", is_flag=True, help="Show every check of every run.")
def run(
    suites: tuple[str, ...],
    traces: tuple[str, ...],
    format: str | None,
    mapping: str | None,
    skip_bad: bool,
    tags: tuple[str, ...],
    plugins: tuple[str, ...],
    json_out: str | None,
    allow_inconclusive: bool,
    fail_fast: bool,
    workers: int,
    scheduler: str | None,
    verbose: bool,
) -> None:
    """Check recorded runs against a suite.

    A SUITE is a YAML, JSON or Python file, or a folder of them. The default is the one in
    [tool.heeler], or else evals/. Options that name things may be repeated.

    Exits 0 if everything passed, 1 if a check failed or was inconclusive, and 2 if a record could
    not be read or nothing could be checked.
    """
    with redirect_stdout(sys.stderr):  # whatever the user's own code prints is not the report
        suite = load_suite(*suites, plugins=plugins)
        own = [
            p
            for c in suite
            if isinstance(c, TestCase) and isinstance(c.traces, list)
            for p in c.traces
        ]
        refuse_to_overwrite(
            json_out, [*suite_files(suites), *(traces or own), *filter(None, [mapping])]
        )
        report = run_suite(
            suite,
            traces=traces or None,
            format=format,
            mapping=mapping,
            skip_bad=skip_bad,
            tags=tags,
            fail_fast=fail_fast,
            allow_inconclusive=allow_inconclusive,
            workers=workers,
            scheduler=scheduler,
            progress=True,
        )
    with redirect_stdout(sys.stderr if json_out == "-" else sys.stdout):
        report.print(verbose)
    if json_out is not None:
        write_out(json_out, json_chunks(report))
    if not skip_bad:
        settle(report.bad_records, skip_bad=False, any_read=True)
    sys.exit(0 if report.passed else 1)
