"""Comparing a report with a baseline, case by case.

Missing data is never a way to pass: a case that has vanished fails the suite, and so does a figure
that the baseline has and the report lacks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Annotated, Any

from heeler._errors import how_to_install
from heeler._reading.paths import StrPath
from heeler._schema.spans import Span, Usage
from heeler._scorers import parameters
from heeler._scorers.parameters import Amount, Share
from heeler._text import counted, listing, quote
from heeler_toolkit._gate.baseline import (
    DEFAULT_PATH,
    figures_of,
    has_a_run_in_error,
    is_chosen_by_tags,
    no_run_ended_well,
    read_baseline,
)
from heeler_toolkit._gate.checks import check_changes, checks_in
from heeler_toolkit._gate.rates import ROUNDING_ERROR, judge_rates
from heeler_toolkit._prices import NoPriceError, estimate
from heeler_toolkit._reports.cases import CaseResult
from heeler_toolkit._reports.figures import FIGURE_TITLES, ModelUse, show_figure
from heeler_toolkit._reports.gate import CaseChange, Change, ChangeKind, Figures, Gate
from heeler_toolkit._reports.report import Report

# A price per token is taken from a call of this size. Pricing a whole run as one call could reach
# the higher rate that some models have for long prompts.
_TOKENS_TO_PRICE = 1000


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
    return with_gate(report, read_baseline(path), str(path), limits)


def _valid_tolerance(value: Any) -> float:
    if parameters.share(value) == 1:
        raise ValueError("with a tolerance of 1, no rate could fall too far")
    return float(value)


def _valid_alpha(value: Any) -> float:
    if not 0 < parameters.share(value) <= 0.5:
        raise parameters.wrong("a chance above 0 and at most 0.5, such as 0.05", value)
    return float(value)


@dataclass(kw_only=True)
class Limits:
    """How much worse a report may be. The fields are the options of ``check_baseline``."""

    tolerance: Annotated[Share, _valid_tolerance] = 0.0
    alpha: Annotated[float, _valid_alpha] | None = None
    max_token_growth: Amount | None = 0.25
    max_cost_growth: Amount | None = 0.25
    max_latency_growth: Amount | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "check")


def with_gate(report: Report, baseline: dict[str, Figures], path: str, limits: Limits) -> Report:
    """Do what ``check_baseline`` does, with a baseline that has been read from ``path`` already."""
    cases = [_compare_case(case, baseline.get(case.name), report, limits) for case in report.cases]
    present = {case.name for case in cases}
    for name, before in baseline.items():
        if name not in present and is_chosen_by_tags(before, report) and report.complete:
            gone = Change("vanished", True, "it is in the baseline, and no longer in the suite")
            cases.append(CaseChange(name, before, None, changes=[gone]))
    gate = Gate(path, cases, [], None, limits.tolerance, limits.alpha)
    if no_run_ended_well(report):  # an agent that is down is not noise, however few the runs
        gate.changes.append(Change("error", True, "no run ended as it should"))
    checks = {case.name: checks_in(case) for case in report.cases if not case.stopped_runs}
    judge_rates(gate, checks, replayed={case.name for case in report.cases if case.replays})
    return replace(report, gate=gate)


def _compare_case(
    case: CaseResult, before: Figures | None, report: Report, limits: Limits
) -> CaseChange:
    """Find every change in one case but the drops in its rates."""
    now = figures_of(case) if case.runs else None
    changes = []
    if has_a_run_in_error(case):
        changes.append(Change("error", True, "a run could not be made as asked"))
    elif case.status == "error":
        changes.append(Change("error", True, "a check broke"))
    elif case.stopped_runs:
        stopped = f"a cassette stopped {counted(case.stopped_runs, 'run')}"
        changes.append(Change("error", True, f"{stopped}, so the case cannot be compared"))
    if case.stopped_runs:
        return CaseChange(case.name, before, now, changes=changes)
    if before is None:
        changes.append(_new_case(case, report))
    elif now is None or case.problem:
        changes.append(Change("vanished", True, case.problem or "it has no runs"))
    else:
        changes += check_changes(
            before, now, checks_in(case), limits.tolerance, report.allow_inconclusive
        )
        changes += _growth(case, before, now, limits)
    return CaseChange(case.name, before, now, changes=changes)


def _new_case(case: CaseResult, report: Report) -> Change:
    if case.passed:
        return Change("new", False, "it is new, and passes")
    if report.allow_inconclusive and case.status == "inconclusive":
        return Change("new", False, "it is new, and is inconclusive")
    return Change("new", True, "it is new, and does not pass")


def _growth(case: CaseResult, before: Figures, now: Figures, limits: Limits) -> Iterator[Change]:
    """Yield each figure that grew past its limit, or that cannot be compared."""
    limit_of: dict[ChangeKind, float | None] = {
        "tokens": limits.max_token_growth,
        "cost_usd": limits.max_cost_growth,
        "latency_ms": limits.max_latency_growth,
    }
    for name, limit in limit_of.items():
        old = getattr(before, name)
        new = getattr(now, name)
        title = FIGURE_TITLES[name].lower()
        if name == "latency_ms" and old is not None and new is None and _has_replays(case):
            if limit is not None:
                why = "a replay has none; drop the limit, or check with no cassette"
                yield Change(name, True, f"{title} has a limit, but {why}")
        elif old is not None and new is None:
            all_crashed = all(verdict.problem == "fail" for verdict in case.results.tally)
            why = "no run ended as it should" if all_crashed else "no longer for every run"
            yield Change(name, True, f"{title}: known in the baseline, but {why}")
        elif limit is None:
            continue
        elif old is not None:
            if excess := _excess(name, old, new, limit):
                yield Change(name, True, f"{title} {excess}")
        elif name == "cost_usd" and before.models and now.models:
            yield from _growth_in_list_price(before.models, now.models, limit)
        else:
            yield Change(name, False, f"{title}: not compared, as unknown in the baseline")


def _has_replays(case: CaseResult) -> bool:
    return bool(case.replays or case.results.stand_ins["replayed_tools"])


def _excess(name: str, old: float, new: float, limit: float) -> str | None:
    """Say how a figure grew, if it is past its limit."""
    if new <= old * (1 + limit) + ROUNDING_ERROR:
        return None
    share = f"{new / old - 1:.0%} more, " if old else ""
    return f"grew {_from_to(name, old, new)}: {share}past the limit of {limit:.0%}"


def _from_to(name: str, old: float, new: float) -> str:
    return f"from {show_figure(name, old)} to {show_figure(name, new)} a run"


def _growth_in_list_price(before: ModelUse, now: ModelUse, limit: float) -> Iterator[Change]:
    """Compare costs at the models' list prices, for runs that do not record their cost.

    This shows what a change of model does to cost. Both sides are priced with today's list, so a
    new price list changes nothing by itself.
    """
    same_models = before.keys() == now.keys()
    if same_models and len(before) == 1:  # the limit on tokens does this job
        return
    what = "cost by list price"
    if not same_models:
        what += f", with {listing(now)} in place of {listing(before)},"
    try:
        old = _list_price(before)
    except NoPriceError as error:
        yield Change("cost_usd", False, f"{what} is not compared: {error}")
        return
    try:
        new = _list_price(now)
    except NoPriceError as error:
        yield Change("cost_usd", True, f"{what} was known in the baseline, and is not now: {error}")
        return
    if excess := _excess("cost_usd", old, new, limit):
        yield Change("cost_usd", True, f"{what} {excess}")
    elif not same_models:
        yield Change("cost_usd", False, f"{what} went {_from_to('cost_usd', old, new)}")


def _list_price(used: ModelUse) -> float:
    """Price a run with no discount for caching, or raise ``NoPriceError``."""
    reading = Usage(input_tokens=_TOKENS_TO_PRICE, output_tokens=0)
    writing = Usage(input_tokens=0, output_tokens=_TOKENS_TO_PRICE)
    return sum(
        tokens.input * _price_per_token(model, reading)
        + tokens.output * _price_per_token(model, writing)
        for model, tokens in used.items()
    )


def _price_per_token(model: str, usage: Usage) -> float:
    try:
        return estimate(Span(id="", kind="llm", name="", model=model), usage, {}) / _TOKENS_TO_PRICE
    except NoPriceError:
        if find_spec("genai_prices") is None:
            raise NoPriceError(f"to price models, {how_to_install('cost')}") from None
        raise NoPriceError(f"no price is known for {quote(model)}") from None
