"""WRITE THIS DOCSTRING."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from heeler._results.result import Evidence, Location
from heeler._text import counted, printable, shorten
from heeler_toolkit._reports.figures import show_figure
from heeler_toolkit._reports.results import CheckResult, RunResult
from heeler_toolkit._reports.steps import MOST_STEPS, Step

# FORMER MODULE html_templates: The templates and styles that the HTML report and the web UI have in common.

_LONGEST_TEXT = 2000


def environment(*more: BaseLoader) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([*more, PackageLoader("heeler_toolkit._reports", "html")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(counted=counted, show_figure=show_figure)
    templates.filters.update(number="{:,}".format, percent=percent)
    return templates


def asset(name: str) -> str:
    return (resources.files("heeler_toolkit._reports") / "html" / name).read_text("utf-8")


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def visible(text: str) -> str:
    """Keep the lines, and show every other control character as its escape."""
    return text if text.isprintable() else "\n".join(map(printable, text.split("\n")))


def _shown(value: object) -> object:
    """Everything that a template prints comes through here, before it is escaped."""
    if isinstance(value, Markup | int | float):
        return value
    return visible(shorten(str(value), _LONGEST_TEXT))


# FORMER MODULE html_timeline: A run as rows on a page, with each piece of evidence at the step that it points to.

_MOST_EVIDENCE = 20


class Mark(NamedTuple):
    """What a check or a rule has to say of a step. ``tone`` is the status that it looks like."""

    tone: str
    word: str
    label: str
    text: str


@dataclass(slots=True)
class Row:
    step: Step
    number: int | None = None
    """Counts tool calls, as evidence does."""
    bar: tuple[float, float] | None = None
    """Where it starts and how long it is, in percent of the run."""
    marks: list[Mark] = field(default_factory=list)
    link: str | None = None

    @property
    def telling(self) -> bool:
        """A bare model call needs no row."""
        step = self.step
        ordinary = step.kind == "llm" and step.status == "ok"
        return not ordinary or any((step.input, step.output, self.bar, self.marks))


class Unmet(NamedTuple):
    """A check that did not pass, the evidence that is at no step, and how much is left out."""

    check: CheckResult
    elsewhere: list[Evidence]
    more: int


class Timeline:
    """The trace view of the HTML report and of the web UI. ``most`` is as for ``timeline_of``."""

    def __init__(
        self,
        input: str | None,
        steps: Sequence[Step],
        output: str | None,
        latency_ms: float | None,
        most: int = MOST_STEPS,
    ) -> None:
        self.input = Row(Step("input", "", "ok", output=input))
        self.answer = Row(Step("answer", "", "ok", output=output))
        self.steps = [Row(step) for step in steps]
        self.cut = len(steps) >= most
        # Past these, calls may have been dropped, so that a count would be wrong.
        self.calls = [row for row in self.steps if row.step.kind == "tool"][:most]
        for number, row in enumerate(self.calls, 1):
            row.number = number
        self._draw_bars(latency_ms or 0)
        # The last model call need not repeat the answer.
        for last in self.steps[-1:]:
            if last.step.kind == "llm" and last.step.output == self.answer.step.output:
                last.step = replace(last.step, output=None)

    def _draw_bars(self, latency_ms: float) -> None:
        whole = max([latency_ms, *(row.step.end_ms or 0 for row in self.steps)])
        for row in self.steps:
            start, end = row.step.start_ms, row.step.end_ms
            if whole > 0 and start is not None and end is not None and 0 <= start <= end:
                length = max(1.0, 100 * (end - start) / whole)
                row.bar = round(min(100 * start / whole, 100 - length), 1), round(length, 1)


class CheckedTimeline(Timeline):
    def __init__(self, run: RunResult) -> None:
        super().__init__(run.input, run.steps, run.output, run.latency_ms)
        self.unmet = [self._place(check) for check in run.checks if not check.result.passed]

    def _place(self, check: CheckResult) -> Unmet:
        shown, elsewhere = check.result.evidence[:_MOST_EVIDENCE], []
        for evidence in shown:
            if row := self._row_of(evidence, whole_run=check.turn is None):
                status = check.result.status
                part = _part_of_call(evidence.location)
                text = f"{part}: {evidence.text}" if part else evidence.text
                row.marks.append(Mark(status, status, check.label, text))
            else:
                elsewhere.append(evidence)
        return Unmet(check, elsewhere, len(check.result.evidence) - len(shown))

    def _row_of(self, evidence: Evidence, *, whole_run: bool) -> Row | None:
        """A check of one turn has that turn's answer and count of calls, so only a span will do."""
        match evidence.location if whole_run else None:
            case Location(part="answer"):
                return self.answer
            case Location(part="call" | "result", position=int(at)) if 0 <= at < len(self.calls):
                return self.calls[at]
        rows = [r for r in self.steps if evidence.span_id and r.step.span_id == evidence.span_id]
        return rows[0] if len(rows) == 1 else None


def _part_of_call(location: Location | None) -> str | None:
    if location is None:
        return None
    return "result" if location.part == "result" else location.argument
