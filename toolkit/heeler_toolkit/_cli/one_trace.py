"""Naming one run on the command line, and the checks that apply to it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import click

from heeler._errors import HeelerError
from heeler._reading.load import load
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import Scorer
from heeler._secrets.masking import Masker
from heeler._stores import connect
from heeler._text import listing
from heeler_toolkit._cli.options import custom_scorers, how_to_read, together, which_store
from heeler_toolkit._diagnosis.earlier import Earlier, earlier_runs
from heeler_toolkit._inputs.reader import is_path
from heeler_toolkit._reports.terminal import Line, print_lines
from heeler_toolkit._runner.run import run
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, group_of, selects
from heeler_toolkit._suites.load import load_suite

_LIKE_A_FILE = re.compile(r"[/\\]|\.[a-z]{2,7}$")

trace_options = together(
    click.argument("reference", metavar="TRACE"),
    how_to_read,
    which_store,
    click.option("--suite", metavar="SUITE", help="Apply the cases that take this run."),
    custom_scorers,
)


def split_reference(reference: str) -> tuple[str, str]:
    """Return the path and the start of the id in ``FILE#ID``."""
    if "#" in reference and not os.path.exists(reference):  # noqa: PTH110
        path, _, wanted = reference.rpartition("#")
        return path, wanted
    return reference, ""


def is_stored(reference: str, db: str | None) -> bool:
    """Without --db, what looks like a file is taken for one, so that a typo is called a typo."""
    path, _ = split_reference(reference)
    return not is_path(path) and (db is not None or not _LIKE_A_FILE.search(path))


def stored_trace(reference: str, db: str | None) -> AgentTrace:
    try:
        return connect(db, create=False).get_trace(reference)
    except HeelerError as error:
        raise HeelerError(f"{reference}: no such file or folder, and {error}") from None


@dataclass
class Finder:
    format: str | None
    mapping: str | None
    skip_bad: bool
    db: str | None

    def earlier(self, trace: AgentTrace) -> Earlier:
        return earlier_runs(connect(self.db, create=False), trace)

    def beside(self, reference: str) -> Iterator[AgentTrace]:
        path, _ = split_reference(reference)
        return load(path, format=self.format, mapping=self.mapping, skip_bad=self.skip_bad)

    def one(self, reference: str) -> AgentTrace:
        if is_stored(reference, self.db):
            return stored_trace(reference, self.db)
        path, wanted = split_reference(reference)
        ids, first, exact = [], None, None
        for trace in self.beside(reference):
            ids.append(trace.id or "")
            first = first or (trace if ids[-1].startswith(wanted) else None)
            exact = exact or (trace if ids[-1] == wanted else None)
        matching = [
            known for known in ids if (known == wanted if exact else known.startswith(wanted))
        ]
        if first is None:
            raise HeelerError(f"{path}: no trace has the id {wanted!r}; the ids are {listing(ids)}")
        if len(matching) > 1:
            raise HeelerError(
                f"{path}: name one run, as '{path}#ID'; the ids are {listing(matching)}"
            )
        return exact or first


def cases_for(trace: AgentTrace, suite: str | None, plugins: Sequence[str]) -> list[TestCase]:
    if suite is None:
        return []
    cases = {case.name: case for case in map(case_of, load_suite(suite, plugins=plugins))}
    if taking := [case for case in cases.values() if selects(case, trace) and case.scorers]:
        return taking
    raise HeelerError(f"no case of {suite} takes this run; its cases are {listing(cases)}")


def checks_of(cases: list[TestCase]) -> list[Scorer]:
    return [scorer for case in cases for scorer in case.scorers]


def passing_run(
    trace: AgentTrace, cases: list[TestCase], others: Iterable[AgentTrace]
) -> AgentTrace | None:
    """Return another run of the same cases that passes them all."""
    for other in others:
        same = all(selects(c, other) and group_of(c, other) == group_of(c, trace) for c in cases)
        if same and other.id != trace.id and run(EvalRun(case, other) for case in cases).passed:
            return other
    return None


def show(lines: Iterable[Line], masker: Masker) -> None:
    print_lines([(masker.text(text), style) for text, style in line] for line in lines)
