"""The report as Markdown, for a pull request or a job summary.

Text from a suite or a trace is always set as code, where GitHub makes no link, mention or emoji of
it. The most important blocks come first, since those that do not fit in a comment are left out.
"""

import html
import re
from collections.abc import Iterable, Iterator

from heeler._text import counted, printable, shorten
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURE_TITLES, show_figure
from heeler_toolkit._reports.gate import Figures, Gate
from heeler_toolkit._reports.report_lines import case_lines, describe_judge_cost
from heeler_toolkit._reports.suite_result import SuiteResult
from heeler_toolkit._reports.summary import (
    CaseSummary,
    SuiteSummary,
    changes_of,
    git_commit,
    versions,
)
from heeler_toolkit._reports.terminal import Line, WholeLine, plain

_MOST_BYTES = 60_000  # a comment on GitHub holds 65,536 characters; the rest is for the sender
_MOST_ROWS = 20
_MOST_CHANGES = 10
_MOST_CASES_IN_DETAIL = 5
_MOST_LINES_OF_DETAIL = 25
_LONGEST_NAME = 80
_LONGEST_LINE = 240
_CUT_NOTICE = b"Some of this is left out, to fit in a comment.\n\n"


def markdown_report(report: SuiteResult) -> Iterator[bytes]:
    footer = f"{_footer(report)}\n".encode()
    room = _MOST_BYTES - len(footer) - len(_CUT_NOTICE)
    for block in filter(None, _blocks(report)):
        data = f"{block}\n\n".encode()
        room -= len(data)
        if room < 0:
            yield _CUT_NOTICE
            break
        yield data
    yield footer


def _blocks(report: SuiteResult) -> Iterator[str]:
    """Yield the paragraphs, lists and tables. A block with nothing to say is an empty string."""
    summary = SuiteSummary(report)
    yield "## ✅ Heeler: passed" if summary.passed else "## ❌ Heeler: failed"
    yield _bullets(f"**Fail:** {_code(text)}" for text in summary.failures)
    yield summary.headline
    notable = [case for case in summary.worst_first() if not case.is_clean]
    if notable:
        yield _table(notable[:_MOST_ROWS], with_baseline=report.gate is not None)
    if hidden := notable[_MOST_ROWS:]:
        failing = sum(case.fails_the_suite for case in hidden)
        yield f"And {counted(len(hidden), 'more case')}, {failing:,} of them failing the suite."
    notes = [f"Note: {_code(text)}" for text in summary.notes + summary.notes_on_cases()]
    yield _bullets([*_figures(report), *notes])
    if report.gate:
        yield from _against_baseline(report.gate)
    results = [each.case for each in notable if each.case is not None]
    yield from map(_details, results[:_MOST_CASES_IN_DETAIL])


def _table(cases: list[CaseSummary], *, with_baseline: bool) -> str:
    rows = [
        ["Verdict", "Case", "Runs passed", "In the baseline"],
        ["---", "---", "--:", "--:"],
        *map(_row, cases),
    ]
    columns = 4 if with_baseline else 3
    return "\n".join(f"| {' | '.join(row[:columns])} |" for row in rows)


def _row(summary: CaseSummary) -> list[str]:
    verdict = f"**{summary.outcome}**" if summary.fails_the_suite else summary.outcome
    if summary.case is not None and summary.case.label == "flaky":
        verdict += ", flaky"
    # Renderers disagree on how to escape a bar after a backslash, so a cell has no bar at all.
    name = _code(_short_name(summary.name.replace("|", "¦")))
    now = "gone" if summary.case is None else _runs_passed(summary.case)
    before = summary.change.before if summary.change else None
    return [verdict, name, now, _runs_passed(before) if before else "new"]


def _runs_passed(case: CaseResult | Figures) -> str:
    return f"{case.passing_runs:,} of {case.runs:,}"


def _figures(report: SuiteResult) -> Iterator[str]:
    chances = report.pass_k
    if len(chances) > 1:
        shown = ", ".join(f"{chance:.2f}" for chance in chances.values())
        yield f"pass^k, for k from 1 to {len(chances)}: {shown}"
    for name, spread in report.spread.items():
        if spread:
            median = _code(show_figure(name, spread.median))
            p95 = _code(show_figure(name, spread.p95))
            yield f"{FIGURE_TITLES[name]} per run: median {median}, p95 {p95}"
    if judging := report.judging:
        yield f"Judging: {_code(describe_judge_cost(judging))}"


def _against_baseline(gate: Gate) -> Iterator[str]:
    yield f"### Against {_code(_short_name(gate.baseline))}"
    # What fails the suite as a whole is at the top of the report already.
    changes = [(change, names) for change, names in changes_of(gate) if names or not change.fails]
    items = []
    for change, names in changes[:_MOST_CHANGES]:
        mark = "**Fail**" if change.fails else "Note"
        items.append(f"{mark}, {_which_cases(names)}: {_code(change.text)}")
    if more := len(changes) - len(items):
        items.append(f"And {counted(more, 'more change')}.")
    yield _bullets(items)
    if gate.passed:
        yield "Nothing is worse beyond its limit."


def _which_cases(names: list[str]) -> str:
    if not names:
        return "the suite"
    return _code(_short_name(names[0])) if len(names) == 1 else counted(len(names), "case")


def _details(case: CaseResult) -> str:
    """Return what the terminal shows under a case's heading, folded away."""
    _heading, *lines = case_lines(case, verbose=False, notes=False)
    if not lines:
        return ""
    text = "\n".join(_first_lines(lines))
    fence = _fence(text, shortest=3)
    name = html.escape(_short_name(case.name))
    opening = f"<details><summary>What went wrong in <code>{name}</code></summary>"
    return f"{opening}\n\n{fence}text\n{text}\n{fence}\n\n</details>"


def _first_lines(lines: list[Line]) -> Iterator[str]:
    """Shorten the lines, and leave out the later ones. A cassette's miss stays whole."""
    room = _MOST_LINES_OF_DETAIL
    for line in lines:
        text = plain([line]).removeprefix("  ")
        if isinstance(line, WholeLine):
            yield text
            continue
        if room >= 0:
            yield shorten(text, _LONGEST_LINE) if room else "…"
        room -= 1


def _footer(report: SuiteResult) -> str:
    facts = {"Heeler": versions().get("heeler"), "commit": git_commit(), "suite": report.suite_hash}
    known = " · ".join(f"{name} {_code(value)}" for name, value in facts.items() if value)
    return f"<sub>{known}</sub>"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _short_name(name: str) -> str:
    """Cut a name in the middle, since it often differs from the next one only at its end."""
    name = printable(name)
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _code(text: str) -> str:
    text = shorten(printable(text), _LONGEST_LINE).strip() or "…"
    fence = _fence(text, shortest=1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _fence(text: str, *, shortest: int) -> str:
    """Return more backticks than the text has in a row, so that it cannot close its own code."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
