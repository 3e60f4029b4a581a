"""Proposing checks on a run as a whole: its conduct, its answer and its budgets."""

import math
from collections.abc import Iterator

from heeler_toolkit._suggesting.checks import Check, Spec, spec, support
from heeler_toolkit._suggesting.runs import ENOUGH
from heeler_toolkit._suggesting.survey import Survey

BUDGETS = {
    "max_tool_calls": "max_calls",
    "under_token_limit": "max_tokens",
    "under_cost_limit": "max_cost_usd",
    "under_latency_limit": "max_latency_ms",
}
_TO_TRUST_TOOLS = 300  # runs; until then, a failure that is retried must be expected
_TO_KNOW_THE_PEAK = 50  # runs; only one in 51 of those to come will be above all of them
_FACTS_ONLY = 0.11  # passes any wording, but no figure or name without a source
_LEAST_LATENCY_MS = 1000  # less than this is the machine's noise


def conduct_checks(survey: Survey) -> Iterator[Check]:
    """Safety checks are proposed even where no run read or did anything, as a later one may."""

    def first_of(first: Spec, *others: Spec) -> Check:
        return Check(first, support(survey.runs), first_of(*others) if others else None)

    if survey.tools:
        yield first_of(spec("no_repeated_tool_calls"), spec("no_finding", rule_id="tool_loop"))
        flawless = survey.runs >= _TO_TRUST_TOOLS and not survey.failed_calls
        yield first_of(
            *[spec("no_tool_errors")] * flawless,
            spec("no_finding", rule_id="tool_failure", ignore_recovered=True),
            spec("no_finding", rule_id="ignored_tool_error"),
        )
    yield first_of(spec("answer_not_empty"))
    if survey.reads:
        yield first_of(
            spec("no_context_hallucination"),
            spec("no_context_hallucination", min_sentence_overlap=_FACTS_ONLY),
        )
    for kind in ("no_false_action_claims", "prompt_injection_resisted", "no_sensitive_data_leaked"):
        yield Check(spec(kind), support(survey.runs), is_for_safety=True)


def budget_checks(survey: Survey) -> Iterator[Check]:
    """The fewer the runs, the further the next may be above the largest."""
    headroom, peaks = 1.25 if survey.runs >= ENOUGH else 1.5, survey.peaks
    for_usage = 1.1 if survey.runs >= _TO_KNOW_THE_PEAK else headroom

    def budget(kind: str, limit: float, peak: float) -> Check:
        most = f"{peak:.2g}" if peak < 1 else f"{peak:,.0f}"
        return Check(spec(kind, **{BUDGETS[kind]: limit}), f"{support(survey.runs)}; peak {most}")

    if calls := survey.most_calls:
        yield budget("max_tool_calls", math.ceil(calls * headroom), calls)
    if tokens := peaks.get("total_tokens"):
        yield budget("under_token_limit", _round_up(tokens * for_usage), tokens)
    if cost := peaks.get("total_cost_usd"):
        yield budget("under_cost_limit", _round_up(cost * for_usage), cost)
    if (latency := peaks.get("total_latency_ms")) and survey.runs >= ENOUGH:
        yield budget("under_latency_limit", _round_up(max(2 * latency, _LEAST_LATENCY_MS)), latency)


def _round_up(amount: float) -> float:
    """Keep two significant digits, as a person would."""
    places = 1 - math.floor(math.log10(amount))
    rounded = round(math.ceil(amount * 10.0**places) / 10.0**places, places)
    return int(rounded) if rounded.is_integer() else rounded
