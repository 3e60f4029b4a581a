"""Judging drops in rates: each case's, each check's, and those of many cases together.

All are tested as one family, so ``alpha`` bounds the chance that any of them closes the gate by
accident. Which rates are tested depends only on totals over the baseline and the present, and the
tests are conditional on those totals, so they stay exact.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from heeler_toolkit._gate.checks import Checks, newly_critical
from heeler_toolkit._gate.significance import Drop, Rate, Test, exact_test, significant
from heeler_toolkit._reports.gate import CaseChange, Change, CheckCounts, Figures, Gate, Kind
from heeler_toolkit._reports.results import ENDING

SLACK = 1e-9
_USUAL_ALPHA = 0.05


class _Watched(NamedTuple):
    """One rate of a case. ``runs`` names those that it counts: good ones for the kind "rate"."""

    case: CaseChange
    kind: Kind
    runs: str
    drop: Drop
    pool: tuple[str, int] | None = None
    """Checks of one kind are also tested over all cases. A case's second has a pool of its own,
    since checks on the same runs are not independent."""
    is_covered: bool = False
    """Another change would say the same, so this rate counts only in its pool."""


def judge_rates(gate: Gate, checks: Mapping[str, Checks]) -> None:
    """Add a change for each rate that fell. ``checks`` are each case's, by its name."""
    cases: list[_Watched] = []
    parts: list[_Watched] = []
    for case in gate.cases:
        if case.before and case.now:
            cases.append(whole := _case_rate(case, case.before, case.now))
            parts += _check_rates(whole, case.before, case.now, checks[case.name], gate.tolerance)
    if not cases:
        return
    singles = [*cases, *(part for part in parts if part.drop.varies and not part.is_covered)]
    drops = [case.drop for case in cases]
    pools = _pools(parts, drops)
    tests = [exact_test([one.drop]) for one in singles]
    pooled = [exact_test(pool) for pool in pools.values()]
    together = exact_test(drops)
    alpha = gate.alpha or _USUAL_ALPHA
    level, is_real = significant([*tests, *pooled], together if len(cases) > 1 else None, alpha)

    for one, test in zip(singles, tests, strict=True):
        if one.drop.size > SLACK:
            _report(one, test, test.p <= level, gate)
    gate.p_value = together.p
    if len(cases) > 1 and (is_real or fmean(drop.size for drop in drops) > SLACK):
        then, now = (fmean(drop[side].share for drop in drops) for side in (0, 1))
        text = f"over all {len(drops):,} cases, the mean rate went from {then:.1%} to {now:.1%}"
        change = _change("rate", text, then - now, together, is_real, gate)
        gate.changes.append(change if gate.alpha else change._replace(fails=False))
    if gate.alpha:
        for ((runs, _), pool), test in zip(pools.items(), pooled, strict=True):
            if test.p <= level:
                gate.changes.append(_pool_change(runs, pool, test, gate))
        gate.changes += _lack_of_power(drops, [part.drop for part in parts], alpha)


def _case_rate(case: CaseChange, before: Figures, now: Figures) -> _Watched:
    """Where no run passes, what can still fall is the share that are merely inconclusive."""
    if before.passing_runs or now.passing_runs:
        drop = Drop(Rate(before.passing_runs, before.runs), Rate(now.passing_runs, now.runs))
        return _Watched(case, "rate", "passing runs", drop)
    return _Watched(case, "rate", "runs that do not fail", _not_failing(before, now))


def _not_failing(before: Figures, now: Figures) -> Drop:
    return Drop(*(Rate(f.passing_runs + f.inconclusive_runs, f.runs) for f in (before, now)))


def _check_rates(
    whole: _Watched, before: Figures, now: Figures, checks: Checks, tolerance: float
) -> Iterator[_Watched]:
    """Yield how often each check fails, and how often it does not pass, if that is different."""
    case = whole.case
    if before.checks is None or now.checks is None:
        drop = _not_failing(before, now)
        yield _Watched(case, "check", "runs that fail", drop, is_covered=drop == whole.drop)
        return
    any_passes = bool(before.passing_runs or now.passing_runs)
    newly = dict(newly_critical(before, now))
    places: Counter[str] = Counter()
    for id in (ENDING, *(id for id in checks if id in before.checks)):
        old = before.checks.get(id, CheckCounts(before.runs))
        new = now.checks.get(id, CheckCounts(now.runs))
        check = checks.get(id)
        kind: Kind = "critical" if check and check.critical else "check"
        failed = Drop(*(Rate(counts.runs - counts.failed, counts.runs) for counts in (old, new)))
        unmet = Drop(*(Rate(counts.runs - counts.unmet, counts.runs) for counts in (old, new)))
        measures = [("fail", "end badly", failed, True)]
        if unmet != failed:
            measures.append(("do not pass", "are not seen to end well", unmet, any_passes))
        for verb, ending, drop, is_part_of_whole in measures:
            runs = f"runs that {verb} {check.label}" if check else f"runs that {ending}"
            pool = f"runs that {verb} {check.kind}" if check else runs
            places[pool] += 1
            is_stricter = kind == "critical" and tolerance > 0
            is_the_same = is_part_of_whole and drop == whole.drop and not is_stricter
            is_covered = id in newly or is_the_same
            yield _Watched(case, kind, runs, drop, (pool, places[pool]), is_covered)


def _pools(parts: Sequence[_Watched], cases: Sequence[Drop]) -> dict[tuple[str, int], list[Drop]]:
    """Return the pools that say something which neither one case nor the mean rate does."""
    pools: dict[tuple[str, int], list[Drop]] = {}
    for part in parts:
        if part.pool:
            pools.setdefault(part.pool, []).append(part.drop)
    of_cases = [drop for drop in cases if drop.varies]
    varying = {key: [drop for drop in pool if drop.varies] for key, pool in pools.items()}
    return {key: pools[key] for key, some in varying.items() if len(some) > 1 and some != of_cases}


def _report(one: _Watched, test: Test, is_real: bool, gate: Gate) -> None:
    if one.kind == "rate":
        counts = " to ".join(f"{rate.good:,} of {rate.runs:,}" for rate in one.drop)
        text = f"{one.runs} fell from {counts}"
        one.case.p_value = test.p
        one.case.changes.insert(0, _change("rate", text, one.drop.size, test, is_real, gate))
    else:
        counts = " to ".join(f"{rate.runs - rate.good:,} of {rate.runs:,}" for rate in one.drop)
        text = f"{one.runs}{', a critical check,' * (one.kind == 'critical')} grew from {counts}"
        one.case.changes.append(_change(one.kind, text, one.drop.size, test, is_real, gate))


def _pool_change(runs: str, pool: Sequence[Drop], test: Test, gate: Gate) -> Change:
    then, now = (1 - fmean(drop[side].share for drop in pool) for side in (0, 1))
    text = f"over {len(pool):,} cases, {runs} went from {then:.1%} to {now:.1%}"
    return _change("check", text, now - then, test, True, gate)


def _change(kind: Kind, text: str, size: float, test: Test, is_real: bool, gate: Gate) -> Change:
    """No tolerance applies to a critical check, but growth that may be noise is still excused."""
    chance = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.2g}"
    if is_real:
        text += f": more than noise ({chance})"
    elif test.p <= (gate.alpha or _USUAL_ALPHA):
        text += f": it may be noise, among so many cases and checks ({chance})"
    else:
        text += f": it cannot be told from noise ({chance})"
    tolerated = kind != "critical" and gate.tolerance > 0 and size <= gate.tolerance + SLACK
    if tolerated:
        text += ", and within the tolerance"
    return Change(kind, not tolerated and (is_real or gate.alpha is None), text)


def _lack_of_power(cases: list[Drop], checks: list[Drop], alpha: float) -> Iterator[Change]:
    """Fail if the runs are too few whatever the agent does or did, and note if too few pass."""
    if _could_be_significant(cases, alpha):
        return
    perfect = [Drop(Rate(before.runs, before.runs), now) for before, now in cases]
    if not _could_be_significant(perfect, alpha):
        yield Change("power", True, "with so few runs, no drop could be significant; add runs")
        return
    what = "drop in a case's rate" if checks else "drop"
    yield Change("power", False, f"with so few passing runs, no {what} could be significant")


def _could_be_significant(drops: list[Drop], alpha: float) -> bool:
    collapsed = [Drop(before, Rate(0, now.runs)) for before, now in drops]
    tests = [exact_test([drop]) for drop in collapsed]
    level, together = significant(tests, exact_test(collapsed) if len(drops) > 1 else None, alpha)
    return together or any(test.p <= level for test in tests)
