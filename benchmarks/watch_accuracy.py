"""Simulate the watchdog: its alerts in healthy weeks, and the faults that its first check catches.

Usage: python benchmarks/watch_accuracy.py FIRST_SEED SEEDS [-v]

Each seed is two weeks of seven agents, from an empty store, with a pass every 15 minutes. Each
fault is then planted in the second week, at random moments, in one of the five agents that run
on demand.
"""

import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from heeler_monitor._watchdog.reading import QUIET
from heeler_monitor._watchdog.series import Action
from helpers.simulated_traffic import DAY, FAULTS, MONDAY, healthy
from helpers.simulated_watch import EVERY, InMemory, ended_at, passes

WEEK, TRIALS = 7 * DAY, 20
AGENTS = ("support", "summariser", "mailer", "concierge", "triage")
BANDS = {"1": 1, "2": 2, "3-4": 4, "5-9": 9, "10+": 10**9}


def healthy_weeks(traffic):
    watch = InMemory(traffic)
    for start in (MONDAY, MONDAY + WEEK):
        yield [incident for now in passes(start, start + WEEK) for incident in watch.check(now)]


def planted(traffic, chance):
    """Yield each fault's kind, how many of its calls the first check could see, and the result."""
    for kind, plant in FAULTS.items():
        for _ in range(TRIALS):
            action = Action(chance.choice(AGENTS), "run", False)
            now = chance.choice(passes(MONDAY + WEEK, MONDAY + 2 * WEEK))
            began = now - EVERY * chance.random()
            calls = plant(traffic[action], began)
            seen = [c for c in calls if c.time >= began and ended_at(c) <= now - QUIET]
            is_storm = kind == "repeated_failure"
            count = sum(c.input_hash == "stuck" if is_storm else not c.failed for c in seen)
            if count:
                yield kind, count, kind in [i.kind for i in InMemory({action: calls}).check(now)]


def main(first, count, verbose=None):
    weeks, tried, caught = ([], []), Counter(), Counter()
    for seed in range(int(first), int(first) + int(count)):
        traffic = healthy(seed, 14)
        for counts, alerts in zip(weeks, healthy_weeks(traffic), strict=True):
            counts.append(len(alerts))
            for alert in alerts if verbose else ():
                print(seed, alert.opened_at - MONDAY, *alert.topic[:4], alert.message, flush=True)
        for kind, calls, found in planted(traffic, random.Random(seed)):
            band = next(name for name, most in BANDS.items() if calls <= most)
            tried[kind, band] += 1
            caught[kind, band] += found
    print(f"{sum(map(len, traffic.values())) // 2:,} calls a week, in {len(traffic)} actions")
    for name, counts in zip(("first", "second"), weeks, strict=True):
        tally = ", ".join(f"{n} in {of}" for n, of in sorted(Counter(counts).items()))
        print(f"Alerts in the {name} week: {sum(counts) / len(counts):.2f} on average ({tally})")
    print(f"{'Caught, by faulty calls':24}", *(f"{band:>9}" for band in BANDS))
    for kind in FAULTS:
        print(f"{kind:24}", *(f"{caught[kind, b]}/{tried[kind, b]}".rjust(9) for b in BANDS))
    return max(weeks[1]) > 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
