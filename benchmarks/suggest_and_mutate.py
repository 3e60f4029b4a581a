"""Suggest a suite from good runs, and see how many others it passes and how many mutants it fails.

Usage: python benchmarks/suggest_and_mutate.py [SEED]...
       python benchmarks/suggest_and_mutate.py --real RUNS

For each simulated agent and seed, the suite comes from 50 runs and is tried on 200 others. Faults
are planted in the first 50 of those that it passes, so in none that it has seen. Exits 1 unless,
over all of them, 95% pass and 90% are caught.

RUNS are recorded runs with `reward` and `task_id` in their metadata, such as tau-bench's. The suite
comes from 50 rewarded ones, and is tried on the other rewarded ones, and on those with no reward.
"""

import random
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from varied_agents import AGENTS

import heeler
from heeler_toolkit._mutation.mutate import mutate
from heeler_toolkit._mutation.planting import FAULTS
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suggesting.suggest import suggest

LEARNT_FROM, TRIED_ON, MUTATED = 50, 200, 50
LEAST_PASSED, LEAST_CAUGHT = 0.95, 0.90


def suite_from(runs):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "suite.yaml")).write_text(suggest(runs).yaml, "utf-8")
        return heeler.load_suite(path)


def passing(suite, runs):
    cases = heeler.run_suite(suite, traces=runs).cases
    failed = {run.trace_id for case in cases for run in case.results if not run.passed}
    return [run for run in runs if run.id not in failed]


def measure(name, learnt_from, others, seed):
    suite = suite_from(learnt_from)
    passed = passing(suite, others)
    counts = Counter(runs=len(others), passed=len(passed))
    mutated = passed[:MUTATED]
    matched = [c.name for c in heeler.run_suite(suite, traces=mutated).cases if c.runs]
    outcome = mutate([c for c in suite if c.name in matched], Settings(traces=mutated), seed)
    for mutant in outcome.mutants:
        counts.update(["planted", ("planted", mutant.fault.id)])
        if mutant.caught_by:
            counts.update(["caught", ("caught", mutant.fault.id)])
    show(f"{name}, seed {seed}", counts)
    return suite, counts


def show(name, counts):
    passed, caught = counts["passed"] / counts["runs"], counts["caught"] / counts["planted"]
    print(
        f"{name:20} passes {passed:6.1%} of {counts['runs']:,} good runs, "
        f"catches {caught:.1%} of {counts['planted']:,} mutants",
        flush=True,
    )
    return passed >= LEAST_PASSED and caught >= LEAST_CAUGHT


def show_faults(counts):
    for fault in FAULTS:
        if planted := counts["planted", fault.id]:
            print(f"  {fault.title:32} {counts['caught', fault.id] / planted:6.1%} of {planted:,}")


def simulated(seeds):
    totals = {agent: Counter() for agent in AGENTS}
    for agent in AGENTS:
        for seed in seeds:
            rng = random.Random(f"{agent.__name__}/{seed}")
            runs = [agent(rng) for _ in range(LEARNT_FROM + TRIED_ON)]
            _, counts = measure(agent.__name__, runs[:LEARNT_FROM], runs[LEARNT_FROM:], seed)
            totals[agent] += counts
    print()
    for agent, counts in totals.items():
        show(agent.__name__, counts)
    reached = show("all", everything := sum(totals.values(), Counter()))
    show_faults(everything)
    return reached


def real(path, seeds):
    runs = list(heeler.load(path))
    bad, total = [run for run in runs if run.metadata["reward"] != 1], Counter()
    for seed in seeds:
        good = [run for run in runs if run.metadata["reward"] == 1]
        random.Random(seed).shuffle(good)
        suite, counts = measure("real", good[:LEARNT_FROM], good[LEARNT_FROM:], seed)
        total += counts + Counter(bad=len(bad), stopped=len(bad) - len(passing(suite, bad)))
    show("all", total)
    show_faults(total)
    print(f"It fails {total['stopped'] / total['bad']:.1%} of the {len(bad)} runs with no reward.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--real"]:
        real(sys.argv[2], range(1, 6))
    else:
        sys.exit(not simulated([int(seed) for seed in sys.argv[1:]] or range(101, 106)))
