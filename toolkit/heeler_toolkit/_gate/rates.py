"""Judging drops in rates.

Four sorts of rate are tested: each case's pass rate, each check's in each case, each kind of
check's pooled over all cases, and the mean pass rate of all cases. Without ``alpha``, any drop of
the first two sorts fails the suite, unless it is within the tolerance. With ``alpha``, a drop of
any sort fails it, but only if it is significant.

All are tested as one family, so ``alpha`` bounds the chance that any of them fails the suite by
accident. Which rates are tested depends only on totals over the baseline and the present, and the
tests are conditional on those totals, so they stay exact.

A replay has no noise, since the model's replies are fixed. So a replayed case is left out of the
tests, and any drop in it fails the suite, unless it is within the tolerance.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from heeler_toolkit._gate.checks import Checks, new_critical_failures
from heeler_toolkit._gate.significance import Drop, Rate, Test, exact_test, significance_levels
from heeler_toolkit._reports.gate import CaseChange, Change, ChangeKind, CheckCounts, Figures, Gate
from heeler_toolkit._reports.results import ENDING

ROUNDING_ERROR = 1e-9
_USUAL_ALPHA = 0.05  # without ``alpha``, it decides only whether a message says "noise"


class _Pool(NamedTuple):
    """The checks of one kind, over all cases.

    Checks on the same runs are not independent, so a case's second check of a kind goes into the
    pool with the ``number`` 2, and so on.
    """

    subject: str
    number: int


class _CaseRate(NamedTuple):
    """One rate of one case."""

    case: CaseChange
    kind: ChangeKind
    subject: str
    """What its message counts: good runs for the kind "rate", and bad runs for the other kinds."""
    drop: Drop
    pool: _Pool | None = None
    is_redundant: bool = False
    """Another change of the case would say the same, so this rate counts only in its pool."""


def judge_rates(gate: Gate, checks: Mapping[str, Checks], replayed: Collection[str] = ()) -> None:
    """Add a change for each rate that fell. ``checks`` are those of each case to be compared."""
    pass_rates: list[_CaseRate] = []
    check_rates: list[_CaseRate] = []
    for case in gate.cases:
        if not (case.before and case.now and case.name in checks):
            continue
        pass_rate = _pass_rate(case, case.before, case.now)
        of_checks = _check_rates(
            pass_rate, case.before, case.now, checks[case.name], gate.tolerance
        )
        if case.name in replayed:
            case.changes += _changes_in_replay([pass_rate, *of_checks], gate)
        else:
            pass_rates.append(pass_rate)
            check_rates += of_checks
    if pass_rates:
        _test_rates(gate, pass_rates, check_rates)


def _test_rates(gate: Gate, pass_rates: list[_CaseRate], check_rates: list[_CaseRate]) -> None:
    single_rates = pass_rates + [
        rate for rate in check_rates if rate.drop.varies and not rate.is_redundant
    ]
    case_drops = [rate.drop for rate in pass_rates]
    pools = _pools(check_rates, case_drops)

    single_tests = [exact_test([rate.drop]) for rate in single_rates]
    pool_tests = [exact_test(drops) for drops in pools.values()]
    mean_test = exact_test(case_drops)
    has_mean = len(case_drops) > 1
    levels = significance_levels(
        single_tests + pool_tests, gate.alpha or _USUAL_ALPHA, with_sum=has_mean
    )

    for rate, test in zip(single_rates, single_tests, strict=True):
        if rate.drop.size > ROUNDING_ERROR:
            _add_case_change(rate, test, levels.each, gate)
    gate.p_value = mean_test.p
    if has_mean:
        gate.changes += _mean_change(case_drops, mean_test, levels.sum, gate)
    if gate.alpha:
        for (pool, drops), test in zip(pools.items(), pool_tests, strict=True):
            if test.p <= levels.each:
                gate.changes.append(_pool_change(pool, drops, test, levels.each, gate))
        gate.changes += _lack_of_power(case_drops, gate.alpha, has_checks=bool(check_rates))


def _pass_rate(case: CaseChange, before: Figures, now: Figures) -> _CaseRate:
    if before.passing_runs or now.passing_runs:
        drop = Drop(Rate(before.passing_runs, before.runs), Rate(now.passing_runs, now.runs))
        return _CaseRate(case, "rate", "passing runs", drop)
    # Where no run passes, what can still fall is the share that are merely inconclusive.
    drop = Drop(_not_failing(before), _not_failing(now))
    return _CaseRate(case, "rate", "runs that do not fail", drop)


def _not_failing(figures: Figures) -> Rate:
    return Rate(figures.passing_runs + figures.inconclusive_runs, figures.runs)


def _check_rates(
    pass_rate: _CaseRate, before: Figures, now: Figures, checks: Checks, tolerance: float
) -> Iterator[_CaseRate]:
    """Yield how often each check fails, and how often it does not pass, if that is different.

    How the runs ended counts as one more check.
    """
    case = pass_rate.case
    if before.checks is None or now.checks is None:  # a baseline of version 1
        drop = Drop(_not_failing(before), _not_failing(now))
        yield _CaseRate(case, "check", "runs that fail", drop, is_redundant=drop == pass_rate.drop)
        return
    any_run_passes = bool(before.passing_runs or now.passing_runs)
    already_reported = {check_id for check_id, _ in new_critical_failures(before, now)}
    pool_sizes: Counter[str] = Counter()
    for check_id in (ENDING, *(check_id for check_id in checks if check_id in before.checks)):
        check = checks.get(check_id)
        kind: ChangeKind = "critical" if check and check.critical else "check"
        # No tolerance applies to a critical check, so it may fail where its case's rate does not.
        is_stricter = kind == "critical" and tolerance > 0
        old = before.checks.get(check_id, CheckCounts(before.runs))
        new = now.checks.get(check_id, CheckCounts(now.runs))
        for drop, counts_inconclusive in _drops_of(old, new):
            if check:
                verb = "do not pass" if counts_inconclusive else "fail"
                subject = f"runs that {verb} {check.label}"
                pool = f"runs that {verb} {check.kind}"
            else:
                verb = "are not seen to end well" if counts_inconclusive else "end badly"
                subject = pool = f"runs that {verb}"
            pool_sizes[pool] += 1
            # Where no run passes, the case's own rate does not count inconclusive runs as bad.
            is_comparable = any_run_passes or not counts_inconclusive
            repeats_the_case = is_comparable and drop == pass_rate.drop and not is_stricter
            is_redundant = repeats_the_case or check_id in already_reported
            yield _CaseRate(case, kind, subject, drop, _Pool(pool, pool_sizes[pool]), is_redundant)


def _drops_of(old: CheckCounts, new: CheckCounts) -> Iterator[tuple[Drop, bool]]:
    """Yield a check's drops, each with whether it counts an inconclusive run as a bad one."""

    def drop(bad_before: int, bad_now: int) -> Drop:
        return Drop(Rate(old.runs - bad_before, old.runs), Rate(new.runs - bad_now, new.runs))

    yield drop(old.failed, new.failed), False
    if old.inconclusive or new.inconclusive:
        yield drop(old.unmet, new.unmet), True


def _pools(check_rates: list[_CaseRate], case_drops: list[Drop]) -> dict[_Pool, list[Drop]]:
    """Group the checks' drops by pool, leaving out each pool that would repeat another test.

    A pool with only one varying case repeats that case's test. A pool whose drops are the cases'
    own repeats the test of the mean rate.
    """
    pools: dict[_Pool, list[Drop]] = {}
    for rate in check_rates:
        if rate.pool:
            pools.setdefault(rate.pool, []).append(rate.drop)
    return {
        pool: drops
        for pool, drops in pools.items()
        if len(_varying(drops)) > 1 and _varying(drops) != _varying(case_drops)
    }


def _varying(drops: list[Drop]) -> list[Drop]:
    return [drop for drop in drops if drop.varies]


def _add_case_change(rate: _CaseRate, test: Test, level: float, gate: Gate) -> None:
    change = _change(rate.kind, _described(rate), rate.drop.size, test, level, gate)
    if rate.kind == "rate":
        rate.case.p_value = test.p
        rate.case.changes.insert(0, change)
    else:
        rate.case.changes.append(change)


def _changes_in_replay(rates: list[_CaseRate], gate: Gate) -> Iterator[Change]:
    for rate in rates:
        if rate.drop.size > ROUNDING_ERROR and not rate.is_redundant:
            is_tolerated = _is_tolerated(rate.kind, rate.drop.size, gate)
            why = "within the tolerance" if is_tolerated else "a replay has no noise"
            yield Change(rate.kind, not is_tolerated, f"{_described(rate)}, and {why}")


def _described(rate: _CaseRate) -> str:
    if rate.kind == "rate":
        counts = " to ".join(f"{good:,} of {runs:,}" for good, runs in rate.drop)
        return f"{rate.subject} fell from {counts}"
    counts = " to ".join(f"{runs - good:,} of {runs:,}" for good, runs in rate.drop)
    subject = f"{rate.subject}, a critical check," if rate.kind == "critical" else rate.subject
    return f"{subject} grew from {counts}"


def _is_tolerated(kind: ChangeKind, size: float, gate: Gate) -> bool:
    return kind != "critical" and gate.tolerance > 0 and size <= gate.tolerance + ROUNDING_ERROR


def _mean_change(drops: Sequence[Drop], test: Test, level: float, gate: Gate) -> Iterator[Change]:
    """Yield the drop in the mean rate, if any. Without ``alpha`` it is a note, as cases decide."""
    if test.p <= level or fmean(drop.size for drop in drops) > ROUNDING_ERROR:
        before = fmean(drop.before.share for drop in drops)
        now = fmean(drop.now.share for drop in drops)
        text = f"over all {len(drops):,} cases, the mean rate went from {before:.1%} to {now:.1%}"
        change = _change("rate", text, before - now, test, level, gate)
        yield change if gate.alpha else change._replace(fails=False)


def _pool_change(
    pool: _Pool, drops: Sequence[Drop], test: Test, level: float, gate: Gate
) -> Change:
    before = 1 - fmean(drop.before.share for drop in drops)
    now = 1 - fmean(drop.now.share for drop in drops)
    text = f"over {len(drops):,} cases, {pool.subject} went from {before:.1%} to {now:.1%}"
    return _change("check", text, now - before, test, level, gate)


def _change(
    kind: ChangeKind, text: str, size: float, test: Test, level: float, gate: Gate
) -> Change:
    """Decide whether a drop fails the suite, and say why after its ``text``.

    No tolerance applies to a critical check, but ``alpha`` excuses its noise as it does any other.
    """
    is_significant = test.p <= level
    chance = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.2g}"
    if is_significant:
        text += f": more than noise ({chance})"
    elif test.p <= (gate.alpha or _USUAL_ALPHA):
        text += f": it may be noise, among so many cases and checks ({chance})"
    else:
        text += f": it cannot be told from noise ({chance})"
    if _is_tolerated(kind, size, gate):
        return Change(kind, False, f"{text}, and within the tolerance")
    return Change(kind, is_significant or gate.alpha is None, text)


def _lack_of_power(drops: list[Drop], alpha: float, *, has_checks: bool) -> Iterator[Change]:
    """Yield a change if not even a fall of every case's rate to zero would be significant.

    With too few runs, the gate could never fail, so it fails now. If the runs are enough but too
    few of them passed in the baseline, that is only a note.
    """
    if _collapse_is_significant(drops, alpha):
        return
    from_perfect = [Drop(Rate(before.runs, before.runs), now) for before, now in drops]
    if _collapse_is_significant(from_perfect, alpha):
        what = "drop in a case's rate" if has_checks else "drop"
        yield Change("power", False, f"with so few passing runs, no {what} could be significant")
    else:
        yield Change("power", True, "with so few runs, no drop could be significant; add runs")


def _collapse_is_significant(drops: list[Drop], alpha: float) -> bool:
    collapsed = [Drop(before, Rate(0, now.runs)) for before, now in drops]
    tests = [exact_test([drop]) for drop in collapsed]
    has_mean = len(drops) > 1
    levels = significance_levels(tests, alpha, with_sum=has_mean)
    if has_mean and exact_test(collapsed).p <= levels.sum:
        return True
    return any(test.p <= levels.each for test in tests)
