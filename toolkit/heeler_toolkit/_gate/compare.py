"""Comparing a report with a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast

from heeler._reading.paths import StrPath
from heeler._scorers import parameters
from heeler._scorers.parameters import Amount, Share
from heeler._scorers.prices import NoPriceError
from heeler._text import listing
from heeler_toolkit._gate.baseline import (
    DEFAULT_PATH,
    figures_of,
    is_chosen,
    no_run_ended_well,
    read_baseline,
)
from heeler_toolkit._gate.checks import check_changes, checks_in
from heeler_toolkit._gate.models import list_price
from heeler_toolkit._gate.rates import SLACK, judge_rates
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURES, ModelUse, show_figure
from heeler_toolkit._reports.gate import CaseChange, Change, Figures, Gate, Kind
from heeler_toolkit._reports.report import Report

_WORDS = {"tokens": "tokens", "cost_usd": "cost", "latency_ms": "latency"}


def _alpha(value: Any) -> float:
    if not 0 < parameters.share(value) <= 0.5:
        raise parameters.wrong("a chance above 0 and at most 0.5, such as 0.05", value)
    return float(value)


def _tolerance(value: Any) -> float:
    if parameters.share(value) == 1:
        raise ValueError("with a tolerance of 1, no rate could fall too far")
    return float(value)


@dataclass(kw_only=True)
class Limits:
    tolerance: Annotated[Share, _tolerance] = 0.0
    alpha: Annotated[float, _alpha] | None = None
    max_token_growth: Amount | None = 0.25
    max_cost_growth: Amount | None = 0.25
    max_latency_growth: Amount | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "check")


def check_baseline(
    report: Report,
    path: StrPath = DEFAULT_PATH,
    *,
    tolerance: float = 0.0,
    alpha: float | None = None,
    max_token_growth: float | None = 0.25,
    max_cost_growth: float | None = 0.25,
    max_latency_growth: float | None = None,
) -> Report:
    """Return the report with a ``gate``, which then decides whether it has ``passed``.

    The pass rate of a case, or of any of its checks, may fall by ``tolerance``, and with
    ``alpha``, by as much as noise explains. Growth is a share of the baseline's figure, and None
    sets no limit.
    """
    limits = Limits(
        tolerance=tolerance,
        alpha=alpha,
        max_token_growth=max_token_growth,
        max_cost_growth=max_cost_growth,
        max_latency_growth=max_latency_growth,
    )
    return replace(report, gate=compare(report, read_baseline(path), str(path), limits))


def compare(report: Report, baseline: dict[str, Figures], name: str, limits: Limits) -> Gate:
    cases = [_case(case, baseline.get(case.name), report, limits) for case in report.cases]
    present = {case.name for case in cases}
    for absent, before in baseline.items():
        if absent not in present and is_chosen(before, report) and report.complete:
            gone = Change("vanished", True, "it is in the baseline, and no longer in the suite")
            cases.append(CaseChange(absent, before, None, changes=[gone]))
    gate = Gate(name, cases, [], None, limits.tolerance, limits.alpha)
    if no_run_ended_well(report):  # an agent that is down is no noise, however few the runs
        gate.changes.append(Change("error", True, "no run ended as it should"))
    judge_rates(gate, {case.name: checks_in(case) for case in report.cases})
    return gate


def _case(case: CaseResult, before: Figures | None, report: Report, limits: Limits) -> CaseChange:
    now = figures_of(case) if case.runs else None
    result = CaseChange(case.name, before, now)
    if case.status == "error":
        result.changes.append(Change("error", True, "a check broke"))
    if before is None:
        allowed = case.passed or (report.allow_inconclusive and case.status == "inconclusive")
        verb = "passes" if case.passed else "is inconclusive" if allowed else "does not pass"
        result.changes.append(Change("new", not allowed, f"it is new, and {verb}"))
    elif now is None or case.problem:
        result.changes.append(Change("vanished", True, case.problem or "it has no runs"))
    else:
        result.changes += check_changes(
            before, now, checks_in(case), limits.tolerance, report.allow_inconclusive
        )
        crashed = all(verdict.problem == "fail" for verdict in case.results.tally)
        lost = "no run ended as it should" if crashed else "no longer for every run"
        result.changes += _growth(before, now, limits, lost)
    return result


def _growth(before: Figures, now: Figures, limits: Limits, lost: str) -> Iterator[Change]:
    most = limits.max_token_growth, limits.max_cost_growth, limits.max_latency_growth
    for name, limit in zip(FIGURES, most, strict=True):
        old, new, kind, word = (
            getattr(before, name),
            getattr(now, name),
            cast("Kind", name),
            _WORDS[name],
        )
        if old is not None and new is None:
            yield Change(kind, True, f"{word}: known in the baseline, but {lost}")
        elif limit is None:
            continue
        elif old is not None:
            if excess := _excess(name, old, new, limit):
                yield Change(kind, True, f"{word} {excess}")
        elif name == "cost_usd" and before.models and now.models:
            yield from _by_list_price(before.models, now.models, limit)
        else:
            yield Change(kind, False, f"{word}: not compared, as unknown in the baseline")


def _excess(name: str, old: float, new: float, limit: float) -> str | None:
    if new <= old * (1 + limit) + SLACK:
        return None
    share = f"{new / old - 1:.0%} more, " if old else ""
    return f"grew {_from_to(name, old, new)}: {share}past the limit of {limit:.0%}"


def _from_to(name: str, old: float, new: float) -> str:
    return f"from {show_figure(name, old)} to {show_figure(name, new)} a run"


def _by_list_price(before: ModelUse, now: ModelUse, limit: float) -> Iterator[Change]:
    """With one and the same model, the limit on tokens does this job."""
    if len(before) == 1 and before.keys() == now.keys():
        return
    swap = f"{listing(now)} in place of {listing(before)}"
    what = "cost by list price" + ("" if before.keys() == now.keys() else f", with {swap},")
    old = None
    try:
        old = list_price(before)
        new = list_price(now)
    except NoPriceError as error:
        verdict = "is not compared" if old is None else "was known in the baseline, and is not now"
        yield Change("cost_usd", old is not None, f"{what} {verdict}: {error}")
        return
    if excess := _excess("cost_usd", old, new, limit):
        yield Change("cost_usd", True, f"{what} {excess}")
    elif before.keys() != now.keys():
        yield Change("cost_usd", False, f"{what} went {_from_to('cost_usd', old, new)}")
