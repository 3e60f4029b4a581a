"""Simulate `heeler check`: how often it fails an unchanged agent, and how often it sees a drop.

Usage: python benchmarks/gate_power.py RUNS

RUNS are recorded runs with `task_id` and `reward` in their metadata, such as tau-bench's. Each
task's share of rewarded runs is taken as its true pass rate.
"""

import random
import sys
from collections import defaultdict
from statistics import mean

import heeler
from heeler._gate.compare import judge_rates
from heeler._reports.gate import CaseChange, Figures, Gate

TRIALS, ALPHA, DROP = 2000, 0.05, 0.15


def rates_in(path):
    rewards = defaultdict(list)
    for trace in heeler.load(path):
        rewards[trace.metadata["task_id"]].append(trace.metadata["reward"] == 1)
    return [mean(task) for task in rewards.values()]


def share_failed(before, now, runs, alpha):
    chance, failed = random.Random(0), 0

    def draw(rate):
        return Figures(runs, sum(chance.random() < rate for _ in range(runs)))

    for _ in range(TRIALS):
        cases = [CaseChange("", draw(old), draw(new)) for old, new in zip(before, now, strict=True)]
        judge_rates(gate := Gate("", cases, [], None, 0, alpha))
        failed += not gate.passed
    return failed / TRIALS


def main(path):
    rates = rates_in(path)
    # Every task keeps the same share of its rate, since one that never passes cannot lose points.
    worse = [rate * (1 - DROP / mean(rates)) for rate in rates]
    print(f"{len(rates)} tasks; the mean rate falls from {mean(rates):.0%} to {mean(worse):.0%}")
    print("runs  unchanged, no alpha  unchanged  dropped")
    worst = 0
    for runs in (1, 2, 4, 8):
        strict, alarms = (share_failed(rates, rates, runs, alpha) for alpha in (None, ALPHA))
        caught = share_failed(rates, worse, runs, ALPHA)
        print(f"{runs:4}  {strict:19.1%}  {alarms:9.1%}  {caught:7.1%}")
        worst = max(worst, alarms)
    return worst > ALPHA


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
