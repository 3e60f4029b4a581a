"""Simulate `heeler check`: how often it fails an unchanged agent, and how often it sees a drop.

Usage: python benchmarks/gate_power.py RUNS

RUNS are recorded runs with `task_id` and `reward` in their metadata, such as tau-bench's. Each
task's share of rewarded runs is taken as its true pass rate. Which checks its failing runs fail is
made up: of four, three fail at random, and in a swap the fourth takes the place of one of them.
"""

import random
import sys
from collections import Counter, defaultdict
from statistics import mean

import heeler
from heeler_toolkit._gate.rates import judge_rates
from heeler_toolkit._reports.gate import CaseChange, CheckCounts, Figures, Gate
from heeler_toolkit._reports.results import CheckFacts

TRIALS, ALPHA, DROP = 2000, 0.05, 0.15
CHECKS = {id: CheckFacts(id, None, None, id, False, False, "pass", True) for id in "abcd"}
USUAL, SWAPPED = "abc", "abd"
BOTH = 0.3  # the share of failing runs that fail two checks


def rates_in(path):
    rewards = defaultdict(list)
    for trace in heeler.load(path):
        rewards[trace.metadata["task_id"]].append(trace.metadata["reward"] == 1)
    return [mean(task) for task in rewards.values()]


def draw(chance, rate, runs, usual):
    """Return one case's figures. A failing run fails one of the ``usual`` checks, or two."""
    failing = sum(chance.random() >= rate for _ in range(runs))
    failed = Counter()
    for _ in range(failing):
        failed.update(chance.sample(usual, 2 if chance.random() < BOTH else 1))
    return Figures(
        runs, runs - failing, checks={id: CheckCounts(runs, failed[id]) for id in CHECKS}
    )


def share_failed(before, now, runs, alpha, usual_now=USUAL):
    chance, failed = random.Random(0), 0
    for _ in range(TRIALS):
        cases = [
            CaseChange("", draw(chance, old, runs, USUAL), draw(chance, new, runs, usual_now))
            for old, new in zip(before, now, strict=True)
        ]
        judge_rates(gate := Gate("", cases, [], None, 0, alpha), {"": CHECKS})
        failed += not gate.passed
    return failed / TRIALS


def main(path):
    rates = rates_in(path)
    # Every task keeps the same share of its rate, since one that never passes cannot lose points.
    worse = [rate * (1 - DROP / mean(rates)) for rate in rates]
    print(f"{len(rates)} tasks; the mean rate falls from {mean(rates):.0%} to {mean(worse):.0%}")
    print("runs  unchanged, no alpha  unchanged  dropped  swapped")
    worst = 0
    for runs in (1, 2, 4, 8):
        strict, alarms = (share_failed(rates, rates, runs, alpha) for alpha in (None, ALPHA))
        caught = share_failed(rates, worse, runs, ALPHA)
        swapped = share_failed(rates, rates, runs, ALPHA, SWAPPED)
        print(f"{runs:4}  {strict:19.1%}  {alarms:9.1%}  {caught:7.1%}  {swapped:7.1%}")
        worst = max(worst, alarms)
    return worst > ALPHA


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
