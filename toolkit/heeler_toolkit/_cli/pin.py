"""``heeler pin``, which turns a bad run into a regression test."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from heeler._assembly.join import in_start_order, join
from heeler._errors import HeelerError
from heeler._registry import warn
from heeler._schema.trace import AgentTrace
from heeler._secrets import masked_text
from heeler._stores import connect
from heeler._text import listing
from heeler_toolkit._cli.one_trace import TraceFinder, is_stored, split_reference
from heeler_toolkit._cli.options import custom_scorers, how_to_read, which_store
from heeler_toolkit._config import read_config
from heeler_toolkit._pinning.incident import Incident, leading_up_to
from heeler_toolkit._reports.terminal import Line, print_lines
from heeler_toolkit._runner.origin import CaseMatcher
from heeler_toolkit._suites.case import TestCase, case_of
from heeler_toolkit._suites.load import load_suite, project_catalogue

if TYPE_CHECKING:
    from heeler_toolkit._pinning.pin import Pinned

_NAME = re.compile(r"\w[\w-]{0,99}")


@click.command()
@click.argument("reference", metavar="TRACE")
@click.option("-o", "--output", metavar="DIR", help="Default: the suite's folder, or evals.")
@click.option("--suite", metavar="SUITE", help="Take the checks that fail from this suite.")
@click.option("--against", metavar="TRACE", help="A good run of the same task, which must pass.")
@click.option("--name", metavar="NAME", help="The case's id, and the name of its files.")
@how_to_read
@which_store
@custom_scorers
def pin(
    reference: str,
    output: str | None,
    suite: str | None,
    against: str | None,
    name: str | None,
    plugins: tuple[str, ...],
    **reading: Any,
) -> None:
    """Turn a bad run into a regression test.

    TRACE is a file, FILE#ID, or an id in the store. This writes a case with the run's input and the
    checks that it fails, and a cassette of what its tools gave. Nothing is overwritten.
    """
    # This imports every scorer, which `heeler --help` does not need.
    from heeler_toolkit._pinning.pin import Pinner, write_new

    if name is not None and not (_NAME.fullmatch(name) and masked_text(name) == name):
        raise click.UsageError("--name takes up to 100 letters, digits and hyphens, and no secret")
    if output in ("", "-"):
        raise click.UsageError("-o needs a folder, since there are two files to write")
    finder = TraceFinder(**reading)
    incident = Incident(_conversation(finder, reference))
    cases = list(map(case_of, load_suite(suite, plugins=plugins))) if suite else []
    pinned = Pinner(
        incident,
        project_catalogue(plugins),
        suite=cases,
        cases=_cases_taking(incident, cases) if suite else [],
        good=join(_conversation(finder, against)) if against else None,
    ).pin(name)
    folder = Path(output) if output else _suite_folder()
    write_new(folder, pinned.files)
    for warning in pinned.warnings:
        warn(warning)
    print_lines(_summary(pinned, folder, plugins))


def _conversation(finder: TraceFinder, reference: str) -> list[AgentTrace]:
    """Return the run that is named, after the earlier runs of its session.

    A file that holds just one session stands for all of it.
    """
    if is_stored(reference, finder.db):
        trace = finder.find(reference)
        store = connect(finder.db, create=False)
        others = store.list_traces(search=trace.session_id) if trace.session_id else []
        return leading_up_to(trace, reversed(others))
    path, wanted = split_reference(reference)
    if path == "-" and wanted:  # standard input cannot be read twice
        return [finder.find(reference)]
    if not wanted and (runs := _only_session(finder, reference)):
        return runs
    if path == "-":
        raise HeelerError("standard input has several runs; name one, as '-#ID'")
    return leading_up_to(finder.find(reference), finder.runs_in_file(reference))


def _only_session(finder: TraceFinder, reference: str) -> list[AgentTrace]:
    """Return a file's runs, or none if it has more than one conversation."""
    runs: list[AgentTrace] = []
    for run in finder.runs_in_file(reference):
        if runs and (run.session_id is None or run.session_id != runs[0].session_id):
            return []
        runs.append(run)
    return in_start_order(runs)


def _cases_taking(incident: Incident, suite: Sequence[TestCase]) -> list[TestCase]:
    matcher = CaseMatcher(suite)
    cases = {case.name: case for case in suite}
    traces = (incident.trace, incident.runs[-1])
    taking = [case for case in cases.values() if any(matcher.matches(case, t) for t in traces)]
    if not taking:
        raise HeelerError(
            f"no case of the suite takes this run; its cases are {listing(cases)}. "
            "A case with no input and no select takes every run"
        )
    return taking


def _suite_folder() -> Path:
    return next((path for path in read_config().suite if path.is_dir()), Path("evals"))


def _summary(pinned: "Pinned", folder: Path, plugins: Sequence[str]) -> Iterator[Line]:
    yield [(f"Pinned {pinned.name}", "bold"), (", which fails on this run:", "")]
    for label, reason in pinned.failures:
        yield [("  fail ", "red"), (label, "bold"), (f": {reason}", "")]
    case, cassette = (str(folder / path) for path in pinned.files)
    yield [("Wrote ", ""), (case, "bold")]
    yield [("Wrote ", ""), (cassette, "bold")]
    command = ["heeler", "run", case, *(f"--plugin={plugin}" for plugin in plugins)]
    agent = [] if "agent" in read_config().defaults else ["--agent", "MODULE:FUNCTION"]
    yield []
    yield [("Read the case. Then put today's agent in that situation, with no tool running:", "")]
    yield [(f"  {shlex.join([*command, *agent, '--mode', 'live-model'])}", "cyan")]
    yield [("Once it passes, record the model too, so that CI needs no key:", "")]
    yield [(f"  {shlex.join([*command, *agent, '--mode', 'record'])}", "cyan")]
    yield [("Or check recorded runs of the same task:", "")]
    yield [(f"  {shlex.join([*command, '--traces', 'PATH'])}", "cyan")]
