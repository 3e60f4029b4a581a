"""The report as one web page that needs nothing else. Its templates are in ``html/``.

Some failures of every case are plain HTML, to be read with scripts off. The other runs come from
the same template, and are compressed in packs that the page opens when one is asked for.
"""

import gzip
import math
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from itertools import islice
from statistics import fmean
from textwrap import dedent
from typing import Any, NamedTuple

from jinja2 import Environment
from markupsafe import Markup

from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURE_TITLES, FIGURES, Spread, show_figure
from heeler_toolkit._reports.gate import Gate
from heeler_toolkit._reports.html_common import CheckedTimeline, asset, environment
from heeler_toolkit._reports.report_lines import (
    describe_judge_cost,
    problem_lines,
    run_lines,
)
from heeler_toolkit._reports.results import cause_text
from heeler_toolkit._reports.suite_result import SuiteResult
from heeler_toolkit._reports.summary import (
    CaseSummary,
    SuiteSummary,
    changes_of,
    git_commit,
    versions,
)
from heeler_toolkit._reports.terminal import plain

_MOST_RUNS = 25_000
_MOST_PLAIN = 150  # runs that are not compressed
_RUNS_IN_A_PACK = 100
_HISTOGRAM_BINS = 24


def html_report(report: SuiteResult) -> Iterator[bytes]:
    suite = SuiteSummary(report)
    cases = _list_cases(suite.worst_first())
    assets = {
        "style": Markup(asset("shared.css") + asset("report.css")),
        "script": Markup(asset("script.js")),
    }
    page = _templates().get_template("page.html")
    stream = page.stream(
        report=report,
        suite=suite,
        cases=cases,
        packs=_packs(cases),
        assets=assets,
        hashes={name: _content_hash(text) for name, text in assets.items()},
        versions=versions(),
        commit=git_commit(),
        written=datetime.now(UTC),
    )
    stream.enable_buffering(1000)
    return map(str.encode, stream)


@cache
def _templates() -> Environment:
    templates = environment()
    templates.globals.update(
        CheckedTimeline=CheckedTimeline,
        cause_text=cause_text,
        changes_of=changes_of,
        describe_judge_cost=describe_judge_cost,
        histograms=_histograms,
        mean_changes=_mean_changes,
        problem_lines=problem_lines,
        titles=FIGURE_TITLES,
    )
    return templates


def _content_hash(text: str) -> str:
    """Return the hash by which the page's security policy allows its own style and script."""
    return b64encode(sha256(text.encode()).digest()).decode()


class _ListedCase(NamedTuple):
    """A case, and which of its runs are on the page."""

    id: str
    summary: CaseSummary
    included: Sequence[int] = ()
    """The indexes of all its runs on the page."""
    plain: Sequence[int] = ()
    """The indexes of those that are in plain HTML."""
    excerpt: str = ""
    """One failure as text, without its timeline, if there was no room for any in plain HTML."""


def _list_cases(summaries: list[CaseSummary]) -> list[_ListedCase]:
    """Share the room on the page among the cases, and give each case's to its failures first."""
    cases = [summary.case for summary in summaries if summary.case is not None]
    most_included = _fair_share([case.runs for case in cases], _MOST_RUNS)
    most_plain = _fair_share([case.runs - case.passing_runs for case in cases], _MOST_PLAIN)
    room_in_plain = _MOST_PLAIN
    listed = []
    for number, summary in enumerate(summaries, 1):
        if summary.case is None:
            listed.append(_ListedCase(f"c{number}", summary))
            continue
        runs = summary.case.results
        failing = _failing_runs(summary.case)
        passing = [index for index, verdict in enumerate(runs.verdicts) if verdict.status == "pass"]
        included = sorted((failing + passing)[:most_included])
        in_plain = failing[: min(most_included, most_plain, room_in_plain)]
        room_in_plain -= len(in_plain)
        excerpt = ""
        if failing and not in_plain:
            excerpt = dedent(plain(run_lines(runs[failing[0]], verbose=False)))
        listed.append(_ListedCase(f"c{number}", summary, included, in_plain, excerpt))
    return listed


def _fair_share(wants: list[int], total: int) -> int:
    """Return the most that one case may have, so that all the cases' ``wants`` fit in ``total``.

    What a small case does not need goes to the others: for wants of 2, 50 and 50 and a total of 20,
    the answer is 9. It is never less than 1.
    """
    for served, want in enumerate(sorted(wants)):
        share = total // (len(wants) - served)
        if want > share:
            return max(1, share)
        total -= want
    return max(wants, default=1)


def _failing_runs(case: CaseResult) -> list[int]:
    """Return the indexes of the runs that did not pass, in the order in which to show them.

    The first run of each kind of failure comes before any second one. Within that, errors come
    first, and then critical failures.
    """
    ranks = {}
    seen = set()
    for index, verdict in enumerate(case.results.verdicts):
        if verdict.status != "pass":
            mildness = (verdict.status != "error", verdict.critical_status == "pass")
            kind = (mildness, verdict.causes)
            ranks[index] = (kind in seen, mildness)
            seen.add(kind)
    return sorted(ranks, key=lambda index: ranks[index])


def _packs(cases: list[_ListedCase]) -> Iterator[tuple[str, str]]:
    """Yield each pack as the ids of its runs, and their HTML as gzip in base 64."""
    macros: Any = _templates().get_template("run.html").module
    runs = ((case, index) for case in cases for index in case.included if index not in case.plain)
    while pack := list(islice(runs, _RUNS_IN_A_PACK)):
        ids = " ".join(f"{case.id}-{index + 1}" for case, index in pack)
        articles = "".join(macros.article(case, index) for case, index in pack)
        yield ids, b64encode(gzip.compress(articles.encode(), 6, mtime=0)).decode()


class _Histogram(NamedTuple):
    """``heights`` are shares of the fullest bin. There are none if the figure does not vary."""

    name: str
    spread: Spread | None
    heights: list[float]


def _histograms(report: SuiteResult) -> Iterator[_Histogram]:
    for name, spread in report.spread.items():
        heights = []
        if spread and 0 < (width := (spread.max - spread.min) / _HISTOGRAM_BINS) < math.inf:
            bins = Counter(
                min(_HISTOGRAM_BINS - 1, int((value - spread.min) / width))
                for case in report.cases
                for value in case.results.figures[name]
            )
            heights = [bins[index] / max(bins.values()) for index in range(_HISTOGRAM_BINS)]
        yield _Histogram(name, spread, heights)


class _MeanChange(NamedTuple):
    """A mean over the ``cases`` that have the figure both in the baseline and now."""

    title: str
    before: str
    now: str
    change: str
    cases: int


def _mean_changes(gate: Gate) -> Iterator[_MeanChange]:
    compared = [(case.before, case.now) for case in gate.cases if case.before and case.now]
    for name in ("pass_rate", *FIGURES):
        pairs = [(getattr(before, name), getattr(now, name)) for before, now in compared]
        if known := [pair for pair in pairs if None not in pair]:
            old = fmean(before for before, _ in known)
            new = fmean(now for _, now in known)
            yield _mean_change(name, old, new, len(known))


def _mean_change(name: str, old: float, new: float, cases: int) -> _MeanChange:
    if name == "pass_rate":
        points = _signed(f"{100 * (new - old):+.1f} points")
        return _MeanChange("Pass rate", f"{old:.1%}", f"{new:.1%}", points, cases)
    before = show_figure(name, old)
    growth = ""
    if name == "latency_ms":  # a baseline rounds it up so far that a percentage would mislead
        before = f"≤ {before}"
    elif old:
        growth = _signed(f"{new / old - 1:+.0%}")
    title = f"{FIGURE_TITLES[name]} per run"
    return _MeanChange(title, before, show_figure(name, new), growth, cases)


def _signed(change: str) -> str:
    """Write a change with a true minus sign, or as "none" if it rounds to zero."""
    is_zero = not any(digit in change for digit in "123456789")
    return "none" if is_zero else change.replace("-", "\N{MINUS SIGN}")
