"""What the HTML report and the web UI have in common: templates, styles, and a run's timeline.

Whatever a template prints is shortened, has its control characters made visible, and is escaped.
A timeline is the rows that ``html/timeline.html`` draws, with each piece of evidence at the step
that it points to.
"""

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
from heeler_toolkit._reports.results import STOPPED, CheckResult, RunResult
from heeler_toolkit._reports.steps import MOST_STEPS, Step

_LONGEST_TEXT = 2000
_MOST_EVIDENCE = 20


def environment(*more: BaseLoader) -> Environment:
    """Return the shared templates. Those of ``more`` loaders are looked for first."""
    templates = Environment(
        loader=ChoiceLoader([*more, PackageLoader("heeler_toolkit._reports", "html")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_before_escaping,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(counted=counted, show_figure=show_figure)
    templates.filters.update(number="{:,}".format, percent=percent)
    return templates


def _before_escaping(value: object) -> object:
    if isinstance(value, Markup | int | float):
        return value
    return visible(shorten(str(value), _LONGEST_TEXT))


def visible(text: str) -> str:
    """Keep the line breaks, and show every other control character as its escape."""
    return text if text.isprintable() else "\n".join(map(printable, text.split("\n")))


def percent(share: float) -> str:
    """Write a share as a whole percentage, but never round it to 100% or to 0%."""
    if 0.995 <= share < 1:
        return ">99%"
    if 0 < share <= 0.005:
        return "<1%"
    return f"{share:.0%}"


def asset(name: str) -> str:
    """Return the text of a style sheet or a script in ``html/``."""
    return (resources.files("heeler_toolkit._reports") / "html" / name).read_text("utf-8")


class Mark(NamedTuple):
    """What a check or a rule says of a step. ``tone`` is the status whose colour it has."""

    tone: str
    word: str
    label: str
    text: str


@dataclass(slots=True)
class Row:
    step: Step
    number: int | None = None
    """Its place among the tool calls, from 1, which is how evidence refers to it."""
    bar: tuple[float, float] | None = None
    """Where it starts and how long it is, in percent of the run."""
    marks: list[Mark] = field(default_factory=list)
    link: str | None = None

    @property
    def is_worth_showing(self) -> bool:
        """A model call that went well needs no row if nothing else is known of it."""
        step = self.step
        is_ordinary = step.kind == "llm" and step.status == "ok"
        return not is_ordinary or any(
            (step.input, step.output, step.stand_in, self.bar, self.marks)
        )


class Timeline:
    """A run's input, its steps as ``timeline_of`` gives them, and its answer."""

    def __init__(
        self, input: str | None, steps: Sequence[Step], output: str | None, latency_ms: float | None
    ) -> None:
        self.input = Row(Step("input", "", "ok", output=input))
        self.answer = Row(Step("answer", "", "ok", output=output))
        self.steps = [Row(step) for step in steps]
        self.may_be_cut = len(steps) >= MOST_STEPS
        # After the first MOST_STEPS calls, some may be left out, so a number could be wrong.
        self.calls = [row for row in self.steps if row.step.kind == "tool"][:MOST_STEPS]
        for number, row in enumerate(self.calls, 1):
            row.number = number
        self._draw_bars(latency_ms or 0)
        if steps and steps[-1].kind == "llm" and steps[-1].output == output:
            self.steps[-1].step = replace(steps[-1], output=None)  # the answer's own row says it

    def _draw_bars(self, latency_ms: float) -> None:
        total_ms = max([latency_ms, *(row.step.end_ms or 0 for row in self.steps)])
        for row in self.steps:
            start = row.step.start_ms
            end = row.step.end_ms
            if total_ms > 0 and start is not None and end is not None and 0 <= start <= end:
                width = max(1.0, 100 * (end - start) / total_ms)
                left = min(100 * start / total_ms, 100 - width)
                row.bar = (round(left, 1), round(width, 1))


class UnmetCheck(NamedTuple):
    """A check that did not pass.

    ``elsewhere`` is its evidence that points to no row, and ``more`` counts the evidence left out.
    """

    check: CheckResult
    elsewhere: list[Evidence]
    more: int


class CheckedTimeline(Timeline):
    """The timeline of a checked run, marked with the evidence of the checks that did not pass."""

    def __init__(self, run: RunResult) -> None:
        super().__init__(run.input, run.steps, run.output, run.latency_ms)
        self.unmet = [
            self._mark_evidence(check)
            for check in run.checks
            if not check.result.passed and check.result.reason != STOPPED
        ]

    def _mark_evidence(self, check: CheckResult) -> UnmetCheck:
        status = check.result.status
        shown = check.result.evidence[:_MOST_EVIDENCE]
        elsewhere = []
        for evidence in shown:
            if row := self._row_of(evidence, check):
                row.marks.append(Mark(status, status, check.label, _mark_text(evidence)))
            else:
                elsewhere.append(evidence)
        return UnmetCheck(check, elsewhere, len(check.result.evidence) - len(shown))

    def _row_of(self, evidence: Evidence, check: CheckResult) -> Row | None:
        # The check of one turn has that turn's answer, and counts calls from that turn's start.
        # Its locations would point to the wrong row, so only its span ids are used.
        if check.turn is None:
            match evidence.location:
                case Location(part="answer"):
                    return self.answer
                case Location(part="call" | "result", position=int(position)):
                    if 0 <= position < len(self.calls):
                        return self.calls[position]
        if not evidence.span_id:
            return None
        rows = [row for row in self.steps if row.step.span_id == evidence.span_id]
        return rows[0] if len(rows) == 1 else None


def _mark_text(evidence: Evidence) -> str:
    """Return the evidence's text, after the part of a call that it is from, if any."""
    location = evidence.location
    if location and location.part == "result":
        return f"result: {evidence.text}"
    if location and location.argument:
        return f"{location.argument}: {evidence.text}"
    return evidence.text
