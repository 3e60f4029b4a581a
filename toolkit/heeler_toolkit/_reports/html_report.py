"""One web page that needs nothing else.

Failures of every case are plain HTML, to be read with scripts off. The other runs come from the
same template, and are compressed in packs that the page opens when one is asked for.
"""

import gzip
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from itertools import islice
from textwrap import dedent
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment
from markupsafe import Markup

from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.html_common import CheckedTimeline, asset, environment
from heeler_toolkit._reports.html_figures import histograms, shifts
from heeler_toolkit._reports.provenance import git_commit, versions
from heeler_toolkit._reports.results import cause_text
from heeler_toolkit._reports.standings import FIGURE_TITLES, Standing, Standings, changes_of
from heeler_toolkit._reports.terminal import plain, run_lines, spending

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

_MOST_RUNS, _MOST_PLAIN, _RUNS_IN_A_PACK = 25_000, 150, 100


class Listed(NamedTuple):
    """A case, with the indexes of the runs that the page ``holds``, and of those in ``plain``.

    If there is no room for even one in plain HTML, ``gist`` has a failure without its timeline.
    """

    id: str
    standing: Standing
    holds: Sequence[int]
    plain: list[int]
    gist: str


def chunks(report: "Report") -> Iterator[bytes]:
    standings = Standings(report)
    cases = _listed(standings.gravest_first())
    style = asset("shared.css") + asset("report.css")
    assets = {"style": Markup(style), "script": Markup(asset("script.js"))}
    page = _templates().get_template("page.html")
    stream = page.stream(
        report=report,
        standings=standings,
        cases=cases,
        packs=_packs(cases),
        assets=assets,
        hashes={
            name: b64encode(sha256(a.encode()).digest()).decode() for name, a in assets.items()
        },
        versions=versions(),
        commit=git_commit(),
        written=datetime.now(UTC),
    )
    stream.enable_buffering(1000)
    return map(str.encode, stream)


def _listed(standings: list[Standing]) -> list[Listed]:
    cases = [standing.case for standing in standings if standing.case is not None]
    most = _fair_share([case.runs for case in cases], _MOST_RUNS)
    most_plain = _fair_share([case.runs - case.passing_runs for case in cases], _MOST_PLAIN)
    listed, room = [], _MOST_PLAIN
    for number, standing in enumerate(standings, 1):
        failing, passing = _by_interest(standing.case) if standing.case is not None else ([], [])
        holds = sorted([*failing, *passing][:most])
        shown, gist = failing[: min(most, most_plain, room)], ""
        room -= len(shown)
        if standing.case is not None and failing and not shown:
            gist = dedent(plain(run_lines(standing.case.results[failing[0]], verbose=False)))
        listed.append(Listed(f"c{number}", standing, holds, shown, gist))
    return listed


def _fair_share(wants: list[int], total: int) -> int:
    """Return the most that any case may have, at least 1. What one does not need, others get."""
    for served, want in enumerate(sorted(wants)):
        if want > (share := total // (len(wants) - served)):
            return max(1, share)
        total -= want
    return max(wants, default=1)


def _by_interest(case: CaseResult) -> tuple[list[int], list[int]]:
    """Split the runs. Of those that fail, one of each kind comes first, and the gravest."""
    verdicts, passing, ranked = case.results.verdicts, [], []
    seen = set()
    for index, verdict in enumerate(verdicts):
        if verdict.status == "pass":
            passing.append(index)
            continue
        kind = verdict.status != "error", verdict.critical_status == "pass", verdict.causes
        ranked.append((kind in seen, *kind[:2], index))
        seen.add(kind)
    return [index for *_, index in sorted(ranked)], passing


def _packs(cases: list[Listed]) -> Iterator[tuple[str, str]]:
    """Yield the ids of some runs, and their HTML as gzip in base 64."""
    macros: Any = _templates().get_template("run.html").module
    article: Callable[[Listed, int], str] = macros.article
    runs = ((case, i) for case in cases for i in sorted({*case.holds} - {*case.plain}))
    while pack := list(islice(runs, _RUNS_IN_A_PACK)):
        packed = gzip.compress("".join(article(*run) for run in pack).encode(), 6, mtime=0)
        yield " ".join(f"{case.id}-{i + 1}" for case, i in pack), b64encode(packed).decode()


@cache
def _templates() -> Environment:
    templates = environment()
    helpers = (cause_text, changes_of, histograms, shifts, spending, CheckedTimeline)
    templates.globals.update({helper.__name__: helper for helper in helpers}, titles=FIGURE_TITLES)
    return templates
