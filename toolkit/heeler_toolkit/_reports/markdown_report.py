"""Markdown for a pull request or a job summary.

Outside text is always set as code, where GitHub makes no link, mention or emoji of it.
"""

import html
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from heeler._text import counted, printable, shorten
from heeler_toolkit._reports.figures import show_figure
from heeler_toolkit._reports.gate import Figures, Gate
from heeler_toolkit._reports.provenance import git_commit, versions
from heeler_toolkit._reports.standings import FIGURE_TITLES, Standing, Standings, changes_of
from heeler_toolkit._reports.terminal import case_lines, plain, spending

if TYPE_CHECKING:
    from heeler_toolkit._reports.report import Report

_MOST_BYTES = 60_000  # a comment on GitHub holds 65,536 characters; the rest is for the sender
_MOST_ROWS, _MOST_CHANGES, _MOST_DETAILED, _MOST_LINES = 20, 10, 5, 25
_LONGEST_NAME, _LONGEST_LINE = 80, 240
_CUT = "Some of this is left out, to fit in a comment."


def chunks(report: "Report") -> Iterator[bytes]:
    footer = f"{_footer(report)}\n".encode()
    room = _MOST_BYTES - len(footer) - len(f"{_CUT}\n\n")
    for block in filter(None, _blocks(report)):
        data = f"{block}\n\n".encode()
        if (room := room - len(data)) < 0:
            yield f"{_CUT}\n\n".encode()
            break
        yield data
    yield footer


def _blocks(report: "Report") -> Iterator[str]:
    standings = Standings(report)
    yield "## ✅ Heeler: passed" if standings.passed else "## ❌ Heeler: failed"
    yield _bullets(f"**Fail:** {_code(text)}" for text in standings.failures)
    yield standings.summary
    notable = [case for case in standings.gravest_first() if not case.clean]
    yield _table(notable[:_MOST_ROWS], gated=report.gate is not None)
    if hidden := notable[_MOST_ROWS:]:
        blocking = sum(case.blocks for case in hidden)
        yield f"And {counted(len(hidden), 'more case')}, {blocking:,} of them failing the suite."
    notes = [*standings.notes, *standings.notes_on_cases()]
    yield _bullets([*_figures(report), *(f"Note: {_code(text)}" for text in notes)])
    if report.gate:
        yield from _against(report.gate)
    yield from map(_details, [case for case in notable if case.case is not None][:_MOST_DETAILED])


def _table(cases: list[Standing], *, gated: bool) -> str:
    rows = [["Verdict", "Case", "Runs passed", "In the baseline"], ["---", "---", "--:", "--:"]]
    for standing in cases:
        case, before = standing.case, standing.change.before if standing.change else None
        verdict = f"**{standing.outcome}**" if standing.blocks else standing.outcome
        verdict += ", flaky" if case is not None and case.label == "flaky" else ""
        # Renderers disagree on how to escape a bar after a backslash, so a cell has no bar at all.
        name = _code(_brief(standing.name.replace("|", "¦")))
        now = _share(Figures(case.runs, case.passing_runs)) if case is not None else "gone"
        rows.append([verdict, name, now, _share(before) if before else "new"])
    return "\n".join(f"| {' | '.join(row if gated else row[:3])} |" for row in rows if cases)


def _share(figures: Figures) -> str:
    return f"{figures.passing_runs:,} of {figures.runs:,}"


def _figures(report: "Report") -> Iterator[str]:
    if len(chances := report.pass_k) > 1:
        shown = ", ".join(f"{chance:.2f}" for chance in chances.values())
        yield f"pass^k, for k from 1 to {len(chances)}: {shown}"
    for name, spread in report.spread.items():
        if spread:
            median, p95 = (_code(show_figure(name, value)) for value in (spread.median, spread.p95))
            yield f"{FIGURE_TITLES[name]} per run: median {median}, p95 {p95}"
    if judging := report.judging:
        yield f"Judging: {_code(spending(judging))}"


def _against(gate: Gate) -> Iterator[str]:
    yield f"### Against {_code(_brief(gate.baseline))}"
    changes = [(change, names) for change, names in changes_of(gate) if names or not change.fails]
    items = []
    for change, names in changes[:_MOST_CHANGES]:
        who = _code(_brief(names[0])) if len(names) == 1 else counted(len(names), "case")
        mark = "**Fail**" if change.fails else "Note"
        items.append(f"{mark}, {who if names else 'the suite'}: {_code(change.text)}")
    if more := len(changes) - len(items):
        items.append(f"And {counted(more, 'more change')}.")
    yield _bullets(items)
    if gate.passed:
        yield "Nothing is worse beyond its limit."


def _details(standing: Standing) -> str:
    assert standing.case is not None
    lines = plain(case_lines(standing.case, verbose=False, notes=False)).split("\n")[1:]
    if not lines:
        return ""
    kept = [shorten(line.removeprefix("  "), _LONGEST_LINE) for line in lines[:_MOST_LINES]]
    text = "\n".join(kept + ["…"] * (len(lines) > _MOST_LINES))
    fence, name = _fence(text, least=3), _brief(standing.name)
    opening = f"<details><summary>What went wrong in <code>{html.escape(name)}</code></summary>"
    return f"{opening}\n\n{fence}text\n{text}\n{fence}\n\n</details>"


def _footer(report: "Report") -> str:
    facts = {"Heeler": versions().get("heeler"), "commit": git_commit(), "suite": report.suite_hash}
    return f"<sub>{' · '.join(f'{k} {_code(v)}' for k, v in facts.items() if v)}</sub>"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _brief(name: str) -> str:
    """Keep both ends: a name is often one long word, and differs from the next only at its end."""
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _code(text: str) -> str:
    text = shorten(printable(text), _LONGEST_LINE).strip() or "…"
    fence = _fence(text, least=1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _fence(text: str, *, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
